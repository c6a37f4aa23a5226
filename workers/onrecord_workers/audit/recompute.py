"""The checks that need no other entry, and so can run on any core: signatures and verdicts."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from onrecord_ledger.log.chain import parse_entry, signatures_hold, signed_request
from onrecord_ledger.queries.runs import RunToJudge
from onrecord_schemas.packet import Packet
from onrecord_schemas.record.commands import RecordVerdict, TrialReport
from onrecord_schemas.views import Fault

if TYPE_CHECKING:
    from onrecord_workers.evidence import Evidence

# Libraries and processors differ in their last digits. Decisions, counts and hashes must match exactly.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-6, 1e-9
# Wording may improve from one release to the next.
PROSE = frozenset({"reason", "detail", "caveats"})


class Claim(msgspec.Struct, frozen=True):
    """A verdict, with everything that it was computed from.

    `others` is the earlier evidence that it read, without the arms where it read only the ids.
    """

    seq: int
    command: RecordVerdict
    run: RunToJudge
    evidence: bytes
    packet: bytes | None
    others: dict[str, bytes]


def check(lines: dict[int, bytes], claims: list[Claim]) -> list[Fault]:
    faults = [
        Fault("signature", seq, "the signature does not match the request")
        for seq, line in lines.items()
        if not signatures_hold(signed_request(line), parse_entry(line).entry.request)
    ]
    return faults + [Fault("verdict", claim.seq, detail) for claim in claims for detail in _disputes(claim)]


def _disputes(claim: Claim) -> Iterator[str]:
    from onrecord_workers.evidence import decode
    from onrecord_workers.evidence.profile import checked_evidence, overlaps_of
    from onrecord_workers.methods.results import result_of

    try:
        evidence = checked_evidence(claim.evidence, claim.run.profile)
        counted = claim.command.overlaps.keys() & claim.others.keys()
        overlaps = overlaps_of(evidence, {hash: decode(claim.others[hash]) for hash in counted})
        packet, reports = _recomputed(claim, evidence)
        stored = None
        if claim.packet is not None and claim.packet != msgspec.json.encode(packet):
            stored = msgspec.json.decode(claim.packet, type=Packet)
    except (ImportError, MemoryError):
        # These say nothing about the ledger.
        raise
    except Exception as error:
        # An altered plan reaches the evaluator unchecked.
        yield f"it cannot be recomputed: {error!s:.200}"
        return
    # To name no such metric claims nothing.
    silent = reports.keys() - {arm for arm, report in claim.command.trials.items() if report.pass_fail}
    reports |= {arm: msgspec.structs.replace(reports[arm], pass_fail=()) for arm in silent}
    difference = _departure(claim.command.result, result_of(packet), "result")
    difference = difference or _departure(claim.command.trials, reports, "trials")
    if difference is None and stored is not None:
        difference = _departure(stored, packet, "packet")
    if difference:
        yield difference
    if any(claim.command.overlaps[hash] not in (count, None) for hash, count in overlaps.items()):
        yield "it misstates how many cases it shares with an earlier run"


def _recomputed(claim: Claim, own: "Evidence") -> tuple[Packet, dict[str, TrialReport]]:
    from onrecord_workers.methods import method
    from onrecord_workers.trials.judging import evidence_loader, find_clashes, judge_trials

    run, load = claim.run, evidence_loader(claim.others.__getitem__)
    if claim.command.task is None:
        # Rules 1 judged each run by itself.
        return method(run.method).evaluate(run.plan, own, run.evidence, {}), {}
    compared = {one.evidence for task in run.tasks.values() for one in task.comparisons if one.evidence}
    # Where what it was compared with is erased or lost, the worker's word is all that is left.
    recorded = {arm: report.clash for arm, report in claim.command.trials.items()}
    found = find_clashes(run, own, load, load) if compared <= claim.others.keys() else recorded
    return judge_trials(run, own, load, found)


def _departure(recorded: object, computed: object, path: str) -> str | None:
    first, second = msgspec.json.encode(recorded), msgspec.json.encode(computed)
    return None if first == second else _difference(msgspec.json.decode(first), msgspec.json.decode(second), path)


def _difference(recorded: Any, computed: Any, path: str) -> str | None:
    """The first place where the record departs from the recomputation."""
    if recorded == computed:
        return None
    if isinstance(recorded, dict) and isinstance(computed, dict):
        pairs = [(key, recorded.get(key), computed.get(key)) for key in recorded | computed]
    elif isinstance(recorded, list) and isinstance(computed, list) and len(recorded) == len(computed):
        pairs = [(str(index), *pair) for index, pair in enumerate(zip(recorded, computed, strict=True))]
    elif isinstance(recorded, float) and isinstance(computed, float):
        close = math.isclose(recorded, computed, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
        return None if close else f"{path} is recorded as {recorded}, but recomputes as {computed}"
    else:
        return f"{path} is recorded as {recorded!r:.80}, but recomputes as {computed!r:.80}"
    # A metric may be called "reason"; what is prose is text.
    figures = ((key, a, b) for key, a, b in pairs if not (key in PROSE and isinstance(b, str | list)))
    return next(filter(None, (_difference(a, b, f"{path}.{key}") for key, a, b in figures)), None)
