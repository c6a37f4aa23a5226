"""What the ledger's rules need to know of evidence, without any case id (docs/format.md)."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from onrecord_ledger.log.hashing import digest
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE
from onrecord_schemas.record.commands import Profile
from onrecord_workers.evidence import (
    CLUSTER,
    ORDER,
    REPEAT,
    SEGMENT,
    UNMEASURED,
    Column,
    Evidence,
    Labels,
    Rows,
    Text,
    decode_canonical,
    each_arm,
    encode_column,
    in_order,
)


def case_ids(evidence: Evidence) -> Labels:
    """A frozen case list is the case set, whatever stray rows a run holds."""
    return evidence.ids if evidence.listed is None else evidence.ids.select(evidence.listed)


def profile_of(evidence: Evidence) -> Profile:
    fingerprints, constant, counts = {}, {}, {}
    for key, (count, by_column, unchanging) in each_arm(evidence, partial(_arm_profile, evidence.ids)).items():
        counts[key], fingerprints[key] = count, by_column
        if unchanging:
            constant[key] = unchanging
    ids = case_ids(evidence)
    return Profile(digest(ids.data), len(ids), counts.get(BASELINE, 0), fingerprints, constant)


def _arm_profile(ids: Labels, rows: Rows) -> tuple[int, dict[str, str], tuple[str, ...]]:
    """The number of cases, each result's fingerprint, and the results that are constant."""
    repeats = np.bincount(rows.case, minlength=len(ids))
    present = repeats > 0
    cases = digest(ids.select(present).data) + digest(repeats[present].astype("<u4").tobytes())
    columns = sorted(rows.columns.items())
    results = [(name, column) for name, column in columns if name not in (SEGMENT, CLUSTER, REPEAT, ORDER, UNMEASURED)]
    fingerprints = {name: _fingerprint(cases, Rows(rows.case, {name: column})) for name, column in results}
    return int(present.sum()), fingerprints, tuple(name for name, column in results if _is_constant(column))


def _fingerprint(cases: str, rows: Rows) -> str:
    """Sorting a case's repeats by value makes it blind to how they were numbered."""
    [column] = in_order(rows).columns.values()
    header, *sections = encode_column(column)
    return digest(f"{cases}{header.type}{digest(b''.join(sections))}".encode())


def _is_constant(column: Column) -> bool:
    values = column.codes if isinstance(column, Text) else column
    return bool(np.all(values == values[:1]))


def id_list(evidence: Evidence) -> list[bytes]:
    return case_ids(evidence).data.split(b"\0")[:-1]


def overlaps_of(evidence: Evidence, others: Mapping[str, Evidence]) -> dict[str, int]:
    """How many cases this evidence shares with each other one."""
    own = set(id_list(evidence) if others else ())
    return {hash: case_ids(other).count_among(own) for hash, other in others.items()}


def checked_evidence(data: bytes, profile: Profile) -> Evidence:
    """The submitter's word is not taken for the fingerprints on which binding depends."""
    evidence = decode_canonical(data)
    if profile_of(evidence) != profile:
        raise Refused("the run's fingerprints are not those of its evidence")
    return evidence
