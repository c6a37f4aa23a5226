"""A segment or cluster that is part of the case id."""

import pytest

from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, plan, rows, upload

TABLE = upload("id,score\nacme__web-kit-12,1\nzeta__db-7,0\n")


@pytest.mark.parametrize("role", ["segment", "cluster"])
@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ("id before last '-'", ["acme__web-kit", "zeta__db"]),
        ("id before first -", ["acme__web", "zeta__db"]),
        ('id after first "__"', ["web-kit-12", "db-7"]),
        ("id after last -", ["12", "7"]),
    ],
)
def test_the_part_is_stored(role, words, parts):
    assert [row[1] for row in rows(both(TABLE, plan(**{role: words})))] == parts


def test_an_id_without_the_separator_is_refused():
    with pytest.raises(Refused, match=r"'zeta__db-7' has no '-kit'"):
        both(TABLE, plan(cluster="id before last -kit"))


def test_a_column_of_that_name_comes_first():
    table = upload("id,score,id before last -\na-1,1,own\n")
    assert rows(both(table, plan(segment="id before last -"))) == [("a-1", "own", 1)]
