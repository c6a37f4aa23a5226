"""The terms that a memo uses, each in a sentence. docs/glossary.md has the longer definitions."""

import re

from onrecord.render.report import Facts, Report
from onrecord.render.terminal import terminal

# Each term's name, the pattern by which its use is found, and its meaning.
_TERMS = (
    ("Arm", "arms?", "One of the systems compared. The baseline is the one in use; a challenger might replace it."),
    ("Candidate", "candidates?", "One exact version of a challenger. Its trial is all the evidence on it."),
    ("Entry", "entry", "A numbered line of the ledger, which is the signed record of everything that happened."),
    ("Primary", "primary", "The one measure on which the decision was set to turn."),
    ("Bar", "bars?", "The limit that the plan set for a measure."),
    ("Guardrail", "guardrails?", "A further limit, which a challenger must keep whatever it gains."),
    ("Zero tolerance", "zero.tolerance", "One bad case breaches the guardrail, and the breach stays with the system."),
    ("Tolerance", "(?<!zero.)tolerances?", "A limit on a flaw in the measurement itself, such as cut-off answers."),
    ("Interval", "intervals?", "The range in which the true figure likely lies. Fewer cases make it wider."),
    ("Estimate", "estimate", "What is compared with the bar: a change, a ratio, or the challenger's own figure."),
    ("Ratio", "(?<!sample )ratio", "The challenger's figure divided by the baseline's: 0.99 is 99% of it."),
    ("Percentile", r"p\d\d[\d.]*(?= of)", "For p95, the value that 95% of the cases do not exceed."),
    ("Points", "points", "The difference between two percentages: from 70% to 75% is 5 points."),
    ("Error rate", "error rate|alpha", "How often an interval may miss the true figure. The plan calls it alpha."),
    ("p", "p(?= =|:)", "How often chance alone would give so large a gap. A small p speaks against chance."),
    ("McNemar", "McNemar", "A test of whether more cases rose than fell, or the reverse, beyond chance."),
    ("Confirmatory", "confirmatory", "A plan that can clear a release. No other kind of plan can."),
    ("Diagnostic", "diagnostic", "A cheap test of whether a dearer experiment is worth running."),
    ("Screening", "screening", "A small test that only puts systems in order."),
    ("Paired", "paired", "Every system was run on the same cases."),
    ("Randomized", "randomized", "Each unit, such as a user, was given one of the systems by chance."),
    ("Sample ratio", "srm|sample ratio", "Whether units were split as planned. The check of that is called srm."),
    ("Horizon", "horizon", "The size, or the date, at which the test was planned to end."),
    ("Exposure", "exposure", "A period of use, such as a user's first week. A gain that fades may be mere novelty."),
    ("Confound", "confounds?", "Something besides the change that could explain the result."),
    ("Override", "overrides?", "A signed decision by the owner that takes the place of the rule's."),
    ("Disposition", "disposition", "The action that the rule gives for a result."),
    ("Binding", "binding|binds?", "A verdict binds, or counts, if its rule was fixed before its results were seen."),
    ("Gate", "gate", "What a deployment asks before it goes ahead. Only an open gate lets it."),
    ("Try", r"try \d+", "One chance to pass. Later tries get wider intervals, so that retrying cannot win by luck."),
    ("Top-up", "top-ups?|rests on runs", "More results for an undecided candidate, judged with its earlier ones."),
    ("Line", "on line", "A line of work, such as a pull request, which counts its own tries."),
    ("Watch", "a watch", "A further run of a candidate that has passed. It can only bring bad news."),
    ("Look", r"look \d+|looks at", "A reading of the results at a point that the plan allows, before all are in."),
    ("Batch", "batch(?:es)?", "A part of the cases, in a random order. The trial stops once the answer is clear."),
    ("Judge", "the judge", "An automatic scorer. Trusted labels on some of the cases correct its errors."),
    ("Promoted", "promot\\w+", "An adopted candidate whose stored results became the baseline."),
    ("Anchor", "anchor", "An earlier baseline that stays as a second bar, so that small losses cannot add up."),
    ("Segment", "segments?", "A named group of cases, such as one language."),
    ("Cluster", "clusters?", "Cases that are alike, such as questions on one document, and so count for less."),
    ("Effective n", "effective n", "How many independent cases these are worth: their number over the design effect."),
    (
        "Design effect",
        "design effect",
        "How many of these cases one independent case is worth. It is 1 if none is alike.",
    ),
    ("Ablation", "ablations?", "The challenger with one of its changes taken out."),
    ("MDE", "MDE", "The minimum detectable effect: the smallest that so many cases would likely detect."),
    ("Lift", "lift(?= )(?! that)", "The challenger's gain over the baseline, as a difference or as a share of it."),
    ("Packet", "packet", "The stored figures of a verdict. The chain of entries keeps only the main ones."),
)


def terms_in(report: Report) -> Facts:
    text = terminal(report)
    return Facts({name: meaning for name, use, meaning in _TERMS if re.search(rf"\b(?:{use})\b", text, re.I)})
