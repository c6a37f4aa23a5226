"""Large inputs are shared between threads, which must change no result and no refusal."""

import random

import pytest
from blake3 import blake3

from onrecord.inputs import gather
from onrecord_schemas.errors import Refused
from onrecord_workers.evidence import decode, encode
from onrecord_workers.evidence.profile import profile_of
from onrecord_workers.threads import MANY_BYTES, MANY_ROWS
from tests.services.inputs.support import both, plan, rows, upload

IDS = {
    "short": str,
    "alike at first": lambda number: f"{'ab'[number % 2]}/a-long-task/{number}",
    "alike only late": lambda number: f"{number:07}" if number < 3000 else f"9/a-long-task/{number}",
}


def table(scores):
    return upload("id,score,padding\n" + "".join(f"{id},{score},{'x' * 40}\n" for id, score in scores))


@pytest.mark.parametrize("id_of", IDS.values(), ids=IDS)
def test_each_case_keeps_its_score(id_of):
    old = [(id_of(number), number / 8) for number in range(MANY_ROWS + 1)]
    new = [(id, -score) for id, score in random.Random(1).sample(old, MANY_ROWS)]
    files = {"baseline": table(old), "challenger": table(new)}
    assert len(files["challenger"].data) > MANY_BYTES
    gathered = gather(plan(), arms=files)
    assert (rows(gathered), rows(gathered, "challenger")) == (sorted(old), sorted(new))
    assert [source.digest for source in gathered.sources] == [blake3(one.data).hexdigest() for one in files.values()]
    swapped = gather(plan(), arms=dict(zip(files, reversed(files.values()), strict=True)))
    ours, theirs = (profile_of(decode(encode(one.evidence))).fingerprints for one in (gathered, swapped))
    assert ours["baseline"] == theirs["challenger"] != ours["challenger"] == theirs["baseline"]


def test_a_bad_value_is_placed_while_the_ids_are_being_sorted():
    with pytest.raises(Refused, match=f"line {MANY_ROWS + 2}, column 'score': 'oops'"):
        both(table([*enumerate([1] * MANY_ROWS), ("last", "oops")]))
