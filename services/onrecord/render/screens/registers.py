"""The registers."""

from collections.abc import Iterator, Sequence

from onrecord.render.terminal import plain, table
from onrecord.render.wording import interval, number
from onrecord_schemas.views import LinkView, NegativeResult, Prediction, RungView, Side

AGREEMENT = {True: "they disagree", False: "they agree", None: "waiting for both verdicts"}


def links_screen(links: Sequence[LinkView]) -> str:
    return "\n\n".join("\n".join(map(plain, _link(link))) for link in links) or "No experiments are linked."


def _link(link: LinkView) -> Iterator[str]:
    yield f"{link.change}: {AGREEMENT[link.disagree]}"
    yield f"  offline {_side(link.offline)}"
    yield f"  online  {_side(link.online)}"
    for explanation in link.explanations:
        yield f"  cause: {explanation.cause} (reweighted gap {number(explanation.reweighted_gap)})"
        yield from (f"  action: {action}" for action in explanation.actions)
    if link.disagree and not link.explanations:
        yield f"  unexplained: onrecord explain {link.offline.experiment} {link.online.experiment}"


def _side(side: Side) -> str:
    if (found := side.finding) is None:
        return f"{side.experiment}: no binding verdict"
    return f"{side.experiment}: {found.outcome}, {number(found.estimate)} {interval(found.low, found.high)}"


def ladder_screen(rungs: Sequence[RungView]) -> str:
    ordered = sorted(rungs, key=lambda item: (item.gap, item.rung))
    rows = ((r.gap, f"{r.rung} {r.name}", r.finding, r.seq, len(r.verdicts), r.evidence) for r in ordered)
    return table(("gap", "rung", "finding", "entry", "verdicts", "evidence"), rows) if rungs else "No findings."


def predictions_screen(scored: Sequence[Prediction]) -> str:
    if not scored:
        return "No prediction has met its result."
    rows = (
        (p.seq, p.experiment, interval(*p.predicted), number(p.estimate), "hit" if p.hit else "miss", number(p.score))
        for p in scored
    )
    header = ("entry", "experiment", "predicted", "observed", "result", "interval score")
    return f"{table(header, rows)}\n{sum(p.hit for p in scored)} of {len(scored)} held."


def negatives_screen(found: Sequence[NegativeResult]) -> str:
    rows = (
        (r.seq, r.experiment, r.candidate, r.finding.outcome, number(r.finding.estimate), ", ".join(r.segments))
        for r in found
    )
    header = ("entry", "experiment", "candidate", "outcome", "estimate", "harmed segments")
    return table(header, rows) if found else "No negative results."
