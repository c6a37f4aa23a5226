"""What a spreadsheet leaves among its results: the text of a formula's error, and a row of totals."""

import math
from collections.abc import Collection

import numpy as np

from onrecord.inputs.cells import Cells
from onrecord_workers.evidence import Column, Numbers, Text

ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
# A case can equal the sum of fewer others by chance.
FEWEST_SUMMED = 5


def check_leftovers(cells: Cells, column: Column, sources: Collection[str]) -> None:
    """`sources` are the expressions that read the column. One that names an error means to count it."""
    if not cells.sheet.hand_edited:
        return
    if not isinstance(column, Text):
        _check_totals(cells, column)
    elif b"#" in column.labels.data:
        for code, label in enumerate(column.labels.tolist()):
            # As text it would differ from every label, and so pass a guardrail.
            if label in ERRORS and not any(label in one for one in sources) and (rows := column.codes == code).any():
                cure = "correct the cell, or if that is its real text, save the results as JSON Lines"
                cells.refuse(int(rows.argmax()), f"it holds a spreadsheet's error, {label}; {cure}")


def _check_totals(cells: Cells, values: Numbers) -> None:
    if len(values) <= FEWEST_SUMMED:
        return
    whole = total if math.isfinite(total := values.sum()) else values[np.isfinite(values)].sum()
    for at in (len(values) - 1, 0):
        is_sum = math.isclose(2 * values[at], whole, rel_tol=1e-3)
        if is_sum and max((values > 0).sum(), (values < 0).sum()) == (np.abs(values) > 0).sum() > FEWEST_SUMMED:
            cells.refuse(at, "it is the sum of the other rows; remove this row, or if it is a case move it among them")
