"""The registers: negative results, offline against online, the intervention ladder, predictions and members."""

from collections.abc import Iterable, Iterator, Sequence

from onrecord.render.parts.addresses import experiment_link
from onrecord.render.report import Code, Facts, Section, Table, Tag, Text
from onrecord.render.wording import beside, estimated, exact, tag
from onrecord_schemas.views import KeyView, LinkView, NegativeResult, Prediction, RungView, Side
from onrecord_schemas.words import count, number

_AGREEMENT = {True: Tag("they disagree", "bad"), False: Tag("they agree"), None: Tag("waiting for both verdicts")}


def negatives_table(results: Iterable[NegativeResult]) -> Table:
    rows = [
        (
            str(item.seq),
            experiment_link(item.experiment, item.seq),
            f"{item.time:%Y-%m-%d}",
            str(item.candidate),
            str(item.baseline),
            tag(item.finding.outcome),
            estimated(item.finding),
            "yes" if item.binding else "no",
            ", ".join(item.segments),
        )
        for item in results
    ]
    header = (
        "Entry",
        "Experiment",
        "Date",
        "Candidate",
        "Baseline",
        "Outcome",
        "Estimate",
        "Binding",
        "Harmed segments",
    )
    return Table("Newest first", header, rows, unbroken=("Experiment", "Date"))


def link_sections(links: Iterable[LinkView]) -> list[Section]:
    return [Section(link.change, _link(link)) for link in links]


def _link(link: LinkView) -> Iterator[Facts]:
    yield Facts({"Offline": _side(link.offline), "Online": _side(link.online), "Agreement": _AGREEMENT[link.disagree]})
    for why in link.explanations:
        gap = None if why.reweighted_gap is None else number(why.reweighted_gap)
        yield Facts({"Cause": f"{why.cause} ({why.by}, entry {why.seq})", "Reweighted gap": gap})
        yield from (Facts({"Action": action}) for action in why.actions)
    if link.disagree and not link.explanations:
        yield Facts({"Unexplained": Code(f"onrecord explain {link.offline.experiment} {link.online.experiment}")})


def _side(side: Side) -> Text:
    result = (tag(side.finding.outcome), f" {estimated(side.finding)}") if side.finding else ("no binding verdict",)
    return experiment_link(side.experiment), ", ", *result


def ladder_table(rungs: Iterable[RungView]) -> Table:
    rows = [
        (
            item.gap,
            f"{item.rung} {item.name}",
            item.finding,
            str(item.seq),
            count(len(item.verdicts), "verdict"),
            item.evidence,
            item.data,
            item.economics,
        )
        for item in sorted(rungs, key=lambda item: (item.gap, item.rung))
    ]
    header = ("Gap", "Rung", "Finding", "Entry", "Cites", "Evidence", "Data", "Economics")
    return Table("By gap and rung", header, rows).without_empty_columns()


def predictions_table(scored: Sequence[Prediction]) -> Table:
    rows = [
        (
            str(item.seq),
            experiment_link(item.experiment, item.seq),
            f"[{', '.join(map(exact, item.predicted))}]",
            beside(item.estimate, item.predicted),
            tag("hit" if item.hit else "miss"),
            number(item.score),
        )
        for item in scored
    ]
    header = ("Entry", "Experiment", "Predicted", "Observed", "Result", "Interval score")
    caption = f"{sum(item.hit for item in scored)} of {len(scored)} held"
    return Table(caption, header, rows, ("Predicted", "Observed", "Interval score"))


def members_table(keys: Iterable[KeyView]) -> Table:
    rows = [
        (
            key.name,
            key.credential,
            ", ".join(key.roles),
            f"{key.expires:%Y-%m-%d}" if key.expires else "never",
            Code(key.key),
        )
        for key in keys
    ]
    return Table("Oldest first", ("Name", "Kind", "Roles", "Expires", "Public key"), rows, unbroken=("Name", "Expires"))
