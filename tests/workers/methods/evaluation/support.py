"""Builds plans and evidence from plain Python, with no file in between."""

import numpy as np

from onrecord.plans import load_plan
from onrecord_ledger.log.hashing import digest
from onrecord_workers.evidence import Evidence, Labels, Rows, Text, decode, encode
from onrecord_workers.methods.evaluation import evaluate

WIN = {"both": 50, "losses": 2, "gains": 30, "neither": 18}
ROLES = {"segment": "@segment", "cluster": "@cluster", "repeat": "@repeat"}
LEAKS = {
    "metrics": {"leaks": {"value": "leak", "summary": "sum"}},
    "guardrails": {"no-leak": {"metric": "leaks", "compare": "challenger", "at_most": 0}},
}


def plan(*, score=None, metrics=None, arms=None, primary=None, **fields):
    """A plan whose primary is a gain in the metric `score`, unless told otherwise."""
    return load_plan(
        {
            "id": "trial",
            "decision": "Adopt it?",
            "hypothesis": "It is better.",
            "arms": {"baseline": {"name": "old"}, "challenger": {"name": "new"}} | (arms or {}),
            "metrics": {"score": {"value": "score"} | (score or {})} | (metrics or {}),
            "primary": {"metric": "score"} | (primary or {"at_least": 0}),
        }
        | fields
    )


def column(cells):
    """Text if any cell is; None and the empty string are missing."""
    if not any(isinstance(cell, str) for cell in cells):
        return np.array(cells, float)
    labels = sorted({cell for cell in cells if cell})
    codes = {label: code for code, label in enumerate(labels)}
    return Text(Labels.of(labels), np.array([codes.get(cell, -1) for cell in cells]))


def evidence(baseline, challenger, *, listed=None, drift=None, **others):
    arms = {"baseline": baseline, "challenger": challenger} | others
    ids = sorted({row["id"] for rows in arms.values() for row in rows} | set(listed or ()))
    place = {name: code for code, name in enumerate(ids)}
    tables = {
        key: Rows(
            np.array([place[row["id"]] for row in rows], np.intp),
            {
                ROLES.get(name, name): column([row.get(name) for row in rows])
                for name in {name for row in rows for name in row} - {"id"}
            },
        )
        for key, rows in arms.items()
    }
    return Evidence(Labels.of(ids), tables, None if listed is None else np.isin(ids, listed), drift or {})


def run(plan, *arms, **more):
    data = encode(evidence(*arms, **more))
    return evaluate(plan, decode(data), digest(data))


def table(scores, prefix="c", **columns):
    """One arm's rows. A list gives a column cell by cell; anything else fills it."""
    return [
        {"id": f"{prefix}{i:05}", "score": score}
        | {name: cells[i] if isinstance(cells, list) else cells for name, cells in columns.items()}
        for i, score in enumerate(scores)
    ]


def pairs(both=0, losses=0, gains=0, neither=0, prefix="c", **columns):
    baseline = [1] * (both + losses) + [0] * (gains + neither)
    challenger = [1] * both + [0] * losses + [1] * gains + [0] * neither
    return table(baseline, prefix, **columns), table(challenger, prefix, **columns)


def joined(*groups):
    return tuple([row for group in groups for row in group[arm]] for arm in (0, 1))


def verdict(packet):
    return packet.outcome, packet.disposition


def failures(packet):
    """Each failed check, with the cases that it names."""
    return {name: list(check.cases) for name, check in packet.checks.items() if not check.passed}
