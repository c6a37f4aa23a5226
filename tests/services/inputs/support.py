"""Plans and files for the readers' tests. All data is synthetic."""

import json
import math

from onrecord.inputs import Upload, gather
from onrecord.plans import load_plan
from onrecord_workers.evidence import Text, decode, encode


def plan(value="score", names=("old", "new"), *, arms=({}, {}), top=None, **evidence):
    keys = ("baseline", "challenger")
    return load_plan(
        {
            "id": "trial",
            "decision": "Adopt it?",
            "hypothesis": "It is better.",
            "arms": {key: {"name": name, **more} for key, name, more in zip(keys, names, arms, strict=True)},
            "evidence": evidence,
            "metrics": {"score": {"value": value}},
            "primary": {"metric": "score", "at_least": 0},
            **(top or {}),
        }
    )


def upload(content, name="results"):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    return Upload(name, content.encode() if isinstance(content, str) else content)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def both(table, of=None, **options):
    """The same table as both arms."""
    return gather(of or plan(), arms={"baseline": table, "challenger": table}, **options)


def rows(gathered, arm="baseline"):
    """An arm as it is stored: (id, *values), in order of case and then of column name, with None where missing."""
    evidence = decode(encode(gathered.evidence))
    own = evidence.arms[arm]
    columns = [
        [column.labels[code] if code >= 0 else None for code in column.codes]
        if isinstance(column, Text)
        else [None if math.isnan(number) else number for number in column]
        for column in own.columns.values()
    ]
    return list(zip([evidence.ids[case] for case in own.case], *columns, strict=True))
