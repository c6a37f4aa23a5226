"""Experiments and their history."""

from collections.abc import Iterator, Sequence

from onrecord.render.parts.record import attempts_table, log_table
from onrecord.render.report import Block, Commands, Paragraph, Report, Table
from onrecord.render.terminal import compact, screen
from onrecord.render.wording import gate_line
from onrecord_schemas.history import History
from onrecord_schemas.views import Dossier, Logged, Summary
from onrecord_schemas.words import called, count, shortened

WIDEST_ID = 28


def list_screen(experiments: Sequence[Summary], limit: int) -> Report:
    if not experiments:
        return screen([Paragraph("No experiments.")])
    header = ("experiment", "kind", "stage", "computed", "effective", "runs", "owner")
    rows = [
        (shortened(e.id, WIDEST_ID), e.kind, e.stage, e.computed or "-", e.effective or "-", str(e.attempts), e.owner)
        for e in experiments
    ]
    more = [Paragraph(f"For older ones, add --before {experiments[-1].seq}")] if len(experiments) == limit else []
    whole = [e.id for e in experiments if len(e.id) > WIDEST_ID]
    ids: list[Block] = [Paragraph("The long ids in full:"), Commands(whole)] if whole else []
    return screen([Table("", header, rows), *more], ids, [block for item in experiments for block in _requests(item)])


def _requests(item: Summary) -> Iterator[Block]:
    for request in item.requests:
        what = f"{request.by} proposes {request.disposition} for {called(request.candidate)}"
        yield Paragraph(f"{what}, and waits for {', '.join(request.awaiting)}. To read the verdict, sign or decline:")
        cosign = f"onrecord cosign {item.id} {request.hash}"
        report = f"onrecord report {item.id} --verdict {request.verdict} --arm {request.arm}"
        yield Commands([report, cosign, f"{cosign} --decline --reason TEXT"])


def log_screen(entries: Sequence[Logged]) -> Report:
    return screen([compact(log_table(entries).without("Hash")) if entries else Paragraph("No entries.")])


def dossier_screen(dossier: Dossier) -> Report:
    timeline = log_table(dossier.timeline).without("Experiment", "Hash")
    standing = [*map(Paragraph, _standing(dossier)), *_requests(dossier)]
    return screen(standing, _attempts(dossier), [compact(timeline)])


def history_screen(history: History) -> Report:
    from onrecord.render.parts.commits import history_sections

    return screen(*history_sections(history, charts=False))


def _standing(dossier: Dossier) -> Iterator[str]:
    yield f"{dossier.id}: {dossier.decision}"
    yield f"{dossier.kind}, {dossier.stage}, owner {dossier.owner}"
    yield f"Computed: {dossier.computed or 'nothing yet'}. Effective: {dossier.effective or 'nothing stands'}."
    yield f"Gate: {gate_line(dossier.gate)}"
    yield from (
        f"Baseline: {one.candidate}, promoted at entry {one.seq}." for one in dossier.promotions if one.in_force
    )
    yield from dossier.baseline_notes
    if dossier.verdicts and dossier.plans and dossier.plans[-1].plan.is_standing:
        yield f"For its readings by commit and its flaky cases: onrecord show {dossier.id} --history"
    yield from dossier.lost
    for override in {str(one.candidate): one for one in dossier.overrides}.values():
        if (refusal := override.declined) and refusal.seq >= (dossier.complete_from or 0):
            yield f"{refusal.by} declined to cosign the override at entry {override.seq}: {refusal.reason}"
            yield f"That override, for {called(override.candidate)}, will never take effect."
    if start := dossier.complete_from:
        command = f"onrecord log {dossier.id} --before {start}"
        yield f"Most runs and notes before entry {start} are left out. For those: {command}"


def _attempts(dossier: Dossier) -> Iterator[Block]:
    looks = any(view.plan.has_looks for view in dossier.plans)
    yield compact(attempts_table(dossier, dossier.runs, looks=looks).without("Submitted"))
    if dossier.verdicts:
        use = f"{count(dossier.runs_on_cases, 'run')} of {count(dossier.candidates_tried, 'candidate')}"
        yield Paragraph(f"Across the ledger, the latest cases have been used by {use}.")
