"""Experiments, their history and their gate."""

from collections.abc import Iterator, Sequence

from onrecord.render.terminal import plain, table
from onrecord.render.wording import count, interval, number
from onrecord_schemas.views import OPEN, SHUT, UNDECIDED, Dossier, Logged, Ruling, RunView, Summary, VerdictView

GATE_WORDS = {OPEN: "OPEN", SHUT: "SHUT", UNDECIDED: "UNDECIDED"}


def gate_line(ruling: Ruling) -> str:
    disposition = f" ({ruling.disposition})" if ruling.disposition else ""
    return plain(f"{GATE_WORDS[ruling.exit_status]}{disposition} for {ruling.candidate}. {ruling.reason}")


def list_screen(found: Sequence[Summary], limit: int) -> str:
    if not found:
        return "No experiments."
    rows = ((s.id, s.kind, s.stage, s.computed or "-", s.effective or "-", s.attempts, s.owner) for s in found)
    more = f"\nFor older ones, add --before {found[-1].seq}" if len(found) == limit else ""
    return table(("experiment", "kind", "stage", "computed", "effective", "runs", "owner"), rows) + more


def log_screen(entries: Sequence[Logged]) -> str:
    rows = ((e.seq, f"{e.time:%Y-%m-%d %H:%M:%S}", e.by, e.experiment or "-", e.summary) for e in entries)
    return table(("entry", "time (UTC)", "by", "experiment", "what"), rows) if entries else "No entries."


def dossier_screen(dossier: Dossier) -> str:
    return "\n".join(_dossier(dossier))


def _dossier(dossier: Dossier) -> Iterator[str]:
    yield plain(f"{dossier.id}: {dossier.decision}")
    yield f"{dossier.kind}, {dossier.stage}, owner {dossier.owner}"
    yield f"Computed: {dossier.computed or 'nothing yet'}. Effective: {dossier.effective or 'nothing stands'}."
    yield f"Gate: {gate_line(dossier.gate)}"
    for override in dossier.overrides:
        if override.awaiting and override.awaiting == dossier.waiting_on:
            yield f"An override waits for {', '.join(override.awaiting)}: onrecord cosign {dossier.id} {override.hash}"
    if dossier.runs:
        verdicts = {verdict.run: verdict for verdict in dossier.verdicts}
        rows = (
            (run.seq, run.candidate, f"{run.cases:,}", *_attempt(run, verdicts.get(run.seq))) for run in dossier.runs
        )
        yield "\n" + table(("run", "candidate", "cases", "outcome", "estimate", "binding"), rows)
    if dossier.verdicts:
        use = f"{count(dossier.runs_on_cases, 'run')} of {count(dossier.candidates_tried, 'candidate')}"
        yield f"Across the ledger, the latest cases have been used by {use}."
    history = ((e.seq, f"{e.time:%Y-%m-%d %H:%M}", e.by, e.summary) for e in dossier.timeline)
    yield "\n" + table(("entry", "time (UTC)", "by", "what"), history)


def _attempt(run: RunView, verdict: VerdictView | None) -> tuple[str, str, str]:
    if verdict is None:
        return run.status, "", ""
    found = verdict.findings[verdict.arm]
    flags = "".join(f", {word}" for word, on in (("affected", run.affected), ("erased", run.erased)) if on)
    figures = "" if found.estimate is None else f"{number(found.estimate)} {interval(found.low, found.high)}"
    return verdict.outcome, figures, ("yes" if verdict.binding else f"no: {verdict.not_binding}") + flags
