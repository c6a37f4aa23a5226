"""The registers, a stretch of each at a time."""

from collections.abc import Iterator

from litestar import Response, get
from litestar.params import FromPath, FromQuery

from onrecord.render.blocks import Block, Code, Facts, Paragraph, Section, Table, Tag, Text
from onrecord.render.phrases import tag
from onrecord.render.screens.registers import AGREEMENT
from onrecord.render.wording import count, interval, number
from onrecord.server.pages.listing import experiment_link
from onrecord.server.pages.site import Entry, Visiting
from onrecord_ledger.queries import registers
from onrecord_ledger.queries.window import WIDTH, Window
from onrecord_schemas.errors import NotFound
from onrecord_schemas.record.commands import Finding
from onrecord_schemas.views import Side

# For each register: its name, and what puts something in it.
REGISTERS = {
    "negatives": ("Negative results", "A verdict is listed when it did not confirm, or when it harmed a segment."),
    "links": ("Offline against online", "Two experiments on one change are listed once an owner links them."),
    "ladder": ("Intervention ladder", "A finding is listed when it is logged for a rung of a named gap."),
    "predictions": ("Predictions", "A verdict is listed when its plan predicted an interval. A lower score is better."),
    "members": ("Members", "Every key, token and invitation that can still be used."),
}


@get("/registers/{name:str}", sync_to_thread=True)
def register(
    visit: Visiting,
    name: FromPath[str],
    system: FromQuery[str] = "",
    segment: FromQuery[str] = "",
    before: Entry = None,
) -> Response[str]:
    if name not in REGISTERS:
        raise NotFound("there is no such register")
    window, (title, purpose) = Window(visit.reader, before), REGISTERS[name]
    tables = {"ladder": _ladder, "predictions": _predictions, "members": _members}
    if name == "links":
        found = list(_links(window))
    else:
        found = [Section("", [tables[name](window) if name in tables else _negatives(window, system, segment)])]
    if not any(section.blocks for section in found):
        found = [Section("", [Paragraph(f"Nothing is listed{' in this stretch' * bool(window.older or before)}.")])]
    return visit.page(
        "register.html",
        title,
        live=True,
        name=name,
        registers=REGISTERS,
        purpose=purpose,
        search={"system": system, "segment": segment} if name == "negatives" else {},
        sections=found,
        older=window.older,
    )


def _finding(found: Finding) -> tuple[Tag, str]:
    figures = "" if found.estimate is None else f" {number(found.estimate)} {interval(found.low, found.high)}"
    return tag(found.outcome), figures


def _negatives(window: Window, system: str, segment: str) -> Block:
    rows = [
        (
            experiment_link(item.experiment, item.seq),
            f"{item.time:%Y-%m-%d}",
            f"{item.candidate} against {item.baseline}",
            *_finding(item.finding),
            "yes" if item.binding else "no",
            ", ".join(item.segments),
        )
        # The window is the limit.
        for item in registers.negative_results(window, system=system, segment=segment, limit=WIDTH**2)
    ]
    header = ("Experiment", "Date", "Systems", "Outcome", "Estimate", "Binding", "Harmed segments")
    return Table("Newest first", header, rows, unbroken=("Experiment", "Date", "Estimate"))


def _links(window: Window) -> Iterator[Section]:
    def side(own: Side) -> Text:
        result = _finding(own.finding) if own.finding else ("no binding verdict",)
        return experiment_link(own.experiment), " ", *result

    for link in registers.links(window):
        agreement = Tag(AGREEMENT[link.disagree], "bad" if link.disagree else "plain")
        blocks = [Facts({"Offline": side(link.offline), "Online": side(link.online), "Agreement": agreement})]
        for why in link.explanations:
            gap = None if why.reweighted_gap is None else number(why.reweighted_gap)
            cause = f"{why.cause} ({why.by}, entry {why.seq})"
            blocks.append(Facts({"Cause": cause, "Reweighted gap": gap, "Actions": "\n".join(why.actions)}))
        yield Section(link.change, blocks)


def _ladder(window: Window) -> Block:
    rows = [
        (
            item.gap,
            f"{item.rung} {item.name}",
            item.finding,
            "\n".join(filter(None, (item.evidence, item.data, item.economics))),
            count(len(item.verdicts), "verdict"),
            str(item.seq),
        )
        for item in sorted(registers.ladder(window), key=lambda item: (item.gap, item.rung))
    ]
    return Table("By gap and rung", ("Gap", "Rung", "Finding", "Evidence", "Cites", "Entry"), rows)


def _predictions(window: Window) -> Block:
    scored = registers.predictions(window, WIDTH)
    rows = [
        (
            experiment_link(item.experiment, item.seq),
            interval(*item.predicted),
            number(item.estimate),
            number(item.score),
            tag("hit" if item.hit else "miss"),
        )
        for item in scored
    ]
    header = ("Experiment", "Predicted", "Observed", "Score", "Result")
    return Table(f"{sum(item.hit for item in scored)} of {len(scored)} held", header, rows, header[1:4])


def _members(window: Window) -> Block:
    rows = [
        (
            own.name,
            own.credential,
            ", ".join(own.roles),
            str(own.expires.date() if own.expires else "never"),
            Code(own.key),
        )
        for own in registers.members(window)
    ]
    return Table("Oldest first", ("Name", "Kind", "Roles", "Expires", "Public key"), rows, unbroken=("Name", "Expires"))


ROUTES = (register,)
