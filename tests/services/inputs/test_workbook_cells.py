"""Cells of a workbook that hold no value, and must not pass for blanks."""

import io
import zipfile

import openpyxl
import pytest

from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, plan, rows, upload


def workbook(cell, *, recalculate=False):
    """One case, whose `problem` is this XML."""
    book, saved, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.calculation.fullCalcOnLoad = recalculate
    book.active.append(["id", "score", "problem"])
    book.active.append(["a", 1, 77])
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(edited, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="C2" t="n"><v>77</v></c>', cell.encode()))
    return upload(edited.getvalue(), "results.xlsx")


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"])
@pytest.mark.parametrize("value", ["problem != ''", "problem == 'leak'"])
def test_error_is_no_text(error, value):
    with pytest.raises(Refused, match="row 2, column 'problem': it holds the error"):
        both(workbook(f'<c r="C2" t="e"><f>X()</f><v>{error}</v></c>'), plan(value))


def test_failed_lookup_is_a_missing_number():
    assert rows(both(workbook('<c r="C2" t="e"><v>#N/A</v></c>'), plan("problem"))) == [("a", None)]


@pytest.mark.parametrize("error", ["#VALUE!", "#SPILL!"])
def test_error_is_no_number(error):
    with pytest.raises(Refused, match=error):
        both(workbook(f'<c r="C2" t="e"><v>{error}</v></c>'), plan("problem"))


@pytest.mark.parametrize(
    "cell",
    [
        '<c r="C2"><f>1+1</f><v></v></c>',
        '<c r="C2"><f>1+1</f><v /></c>',
        '<c r="C2" t="str"><f t="shared" si="0"/></c>',
        '<c r="C2"><f>1+1</f><v>0</v></c>',
    ],
)
def test_formula_that_was_never_computed_is_refused_where_it_is_used(cell):
    book = workbook(cell, recalculate=True)
    assert rows(both(book)) == [("a", 1)]
    with pytest.raises(Refused, match="row 2, column 'problem': its formula"):
        both(book, plan("problem != ''"))


def test_computed_formula_may_be_zero_or_empty():
    assert rows(both(workbook('<c r="C2"><f>1-1</f><v>0</v></c>'), plan("problem"))) == [("a", 0)]
    assert rows(both(workbook('<c r="C2" t="str"><f>""</f><v></v></c>'), plan("problem != ''"))) == [("a", None)]
