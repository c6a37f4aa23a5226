"""The intervention ladder: cheap explanations of a gap are ruled out before dear ones are paid for."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import ChallengerVerdict, Ladder
from onrecord_ledger.projections.state import Effect, Index, State
from onrecord_ledger.rules.context import CommandContext, require_text
from onrecord_ledger.rules.trials import verdict_lapse
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.commands import LogRung
from onrecord_schemas.record.events import RungLogged
from onrecord_schemas.views import RUNGS

# The first finding on each gap.
LADDERS = Index("ladders")
FINE_TUNING = 7


def _ladder(state: State, gap: str) -> Ladder:
    return state.get(Ladder, gap) or Ladder(gap)


def _waits_for(ladder: Ladder, rung: int) -> list[int]:
    """Rung 0 comes first; 1 to 6 may then go in any order; from 7 on, every rung above must be cleared."""
    return [above for above in range(rung if rung >= FINE_TUNING else min(rung, 1)) if above not in ladder.cleared]


def next_rungs(ladder: Ladder) -> tuple[int, ...]:
    """Those that are not cleared, and wait for no other."""
    return tuple(rung for rung in range(len(RUNGS)) if rung not in ladder.cleared and not _waits_for(ladder, rung))


def require_descent(state: State, gap: str, rung: int, *, entered: bool) -> None:
    ladder = _ladder(state, gap)
    if unsettled := [f"{number} ({RUNGS[number]})" for number in _waits_for(ladder, rung)]:
        raise Refused(f"rung {rung} of {gap} waits for exit evidence or inapplicability at rung {', '.join(unsettled)}")
    if entered and rung and rung not in ladder.entered:
        raise Refused(f"rung {rung} of {gap} has no entry evidence; log it with `onrecord rung {gap} {rung} entry`")


def log(state: State, context: CommandContext, command: LogRung) -> RungLogged:
    require_text(command.evidence, "the evidence for this finding")
    cited = [state.need(ChallengerVerdict, verdict) for verdict in command.verdicts]
    if command.finding == "inapplicable":
        if command.rung == 0:
            raise Refused("rung 0 always applies: the instrument must be checked first")
        require_descent(state, command.gap, 1, entered=False)
        return RungLogged(context.by)
    require_descent(state, command.gap, command.rung, entered=command.finding == "exit")
    if command.finding == "exit":
        _require_decisive(state, command.rung, cited)
    elif command.rung == FINE_TUNING:
        require_text(command.data, "--data: evidence that the training data holds the skill")
        require_text(command.economics, "--economics: why the training pays for itself")
    return RungLogged(context.by)


def _require_decisive(state: State, rung: int, cited: list[ChallengerVerdict]) -> None:
    decisive = ("CONFIRMED", "REFUTED") if rung >= FINE_TUNING else ("CONFIRMED", "REFUTED", "GO", "DROP", "RE-SCOPE")
    if rung >= FINE_TUNING and not cited:
        raise Refused(f"rung {rung} is exhausted only by a CONFIRMED or REFUTED verdict; cite one")
    for verdict in cited:
        lapsed = verdict_lapse(state, verdict)
        if fault := lapsed or (verdict.finding.outcome if verdict.finding.outcome not in decisive else None):
            raise Refused(f"the verdict at entry {verdict.seq} is {fault}, which exhausts nothing")
        if not verdict.binding:
            raise Refused(f"the verdict at entry {verdict.seq} does not bind, so it exhausts nothing")


def logged(state: State, record: Record, command: LogRung, event: RungLogged) -> Iterator[Effect]:
    ladder = _ladder(state, command.gap)
    if not ladder.finding_seqs:
        yield LADDERS
    ladder = replace(ladder, finding_seqs=(*ladder.finding_seqs, record.seq))
    if command.finding == "entry":
        cleared = tuple(rung for rung in ladder.cleared if rung != command.rung)
        yield replace(ladder, entered=tuple(sorted({*ladder.entered, command.rung})), cleared=cleared)
    else:
        yield replace(ladder, cleared=tuple(sorted({*ladder.cleared, command.rung})))
