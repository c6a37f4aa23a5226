"""Tables of what is on record: entries, attempts, and what an amendment changed."""

from collections.abc import Iterable

import msgspec

from onrecord.render.parts.addresses import address, experiment_link
from onrecord.render.report import Code, Hyperlink, Table, Tag, Text
from onrecord.render.terminal import WIDEST_COLUMN
from onrecord.render.units import Unit, unit_of
from onrecord.render.wording import estimated, moment, tag
from onrecord_schemas.plan import Plan
from onrecord_schemas.rates import rates_of
from onrecord_schemas.views import Dossier, Logged, PlanView, RunView, VerdictView
from onrecord_schemas.words import shortened

_EASIER = {True: "easier", False: "no easier", None: "cannot tell"}
_PAGES = {"verdict-recorded": "?verdict=", "plan-registered": "/plan?version=", "plan-amended": "/plan?version="}


def entry_link(seq: int) -> Hyperlink:
    return Hyperlink(str(seq), f"/entries/{seq}")


def deed(entry: Logged) -> Text:
    """What it did, leading to the verdict or the plan that it holds."""
    if entry.experiment and entry.type in _PAGES:
        return Hyperlink(entry.summary, f"{address(entry.experiment)}{_PAGES[entry.type]}{entry.seq}")
    return entry.summary


def log_table(entries: Iterable[Logged | tuple[int, str]], caption: str = "") -> Table:
    """An entry that cannot be told is given as its number and the cause."""

    def row(entry: Logged | tuple[int, str]) -> tuple[Text, ...]:
        if not isinstance(entry, Logged):
            return entry_link(entry[0]), "", "", "", (Tag("damaged", "bad"), f" {entry[1]}"), ""
        about = experiment_link(entry.experiment) if entry.experiment else "-"
        time = f"{entry.time:%Y-%m-%d %H:%M:%S}"
        return entry_link(entry.seq), time, entry.by, about, deed(entry), Code(entry.hash[:8])

    header = ("Entry", "Time (UTC)", "By", "Experiment", "What", "Hash")
    return Table(caption, header, list(map(row, entries)), unbroken=("Time (UTC)", "By", "Experiment", "Hash"))


def _estimate(plan: Plan | None, verdict: VerdictView) -> str:
    unit = unit_of(plan.primary, rates_of(plan, pass_fail=verdict.pass_fail)) if plan else Unit()
    is_change = plan is not None and plan.primary.compare == "difference"
    return unit.marked(estimated(unit.reading(verdict.findings[verdict.arm]), signed=is_change))


def attempts_table(
    dossier: Dossier, runs: Iterable[RunView], *, looks: bool, this_run: int | None = None, page: str | None = None
) -> Table:
    """`looks` says whether the plan has several. With the address of a `page`, each run links to its verdict."""
    verdicts = {verdict.run: verdict for verdict in dossier.verdicts}
    plans = {view.seq: view.plan for view in dossier.plans}
    in_batches = any(view.plan.runs_in_batches for view in dossier.plans)

    def row(run: RunView) -> tuple[Text, ...]:
        submitted = moment(run.time), shortened(str(run.candidate), WIDEST_COLUMN), f"{run.cases:,}"
        if (verdict := verdicts.get(run.seq)) is None:
            return str(run.seq), *submitted, Tag(run.status), "", ""
        if in_batches and verdict.outcome != "INVALID":
            submitted = *submitted[:2], f"{verdict.findings[verdict.arm].n:,}"
        name = f"{run.seq} (this one)" if run.seq == this_run else str(run.seq)
        flags = {f"look {verdict.look}": looks, "affected": run.affected, "erased": run.erased, "lost": run.lost}
        binding = "yes" if verdict.binding else f"no: {verdict.not_binding}"
        binding = "a watch" if verdict.watch else binding
        return (
            Hyperlink(name, f"{page}?verdict={verdict.seq}") if page else name,
            *submitted,
            tag(verdict.outcome) if verdict.binding else Tag(verdict.outcome),
            _estimate(plans.get(run.plan), verdict),
            ", ".join([binding, *(flag for flag, applies in flags.items() if applies)]),
        )

    header = ("Run", "Submitted", "Candidate", "Cases", "Outcome", "Estimate", "Binding")
    return Table("Every attempt", header, list(map(row, runs)), ["Cases"])


def changes_table(view: PlanView, caption: str = "") -> Table:
    def value(item: object) -> Text:
        return "not set" if item is None else Code(msgspec.json.encode(item).decode())

    rows = [(Code(one.path), value(one.before), value(one.after), tag(_EASIER[one.easier])) for one in view.changes]
    return Table(caption, ("Field", "From", "To", "To pass"), rows)
