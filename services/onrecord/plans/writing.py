"""Writes a plan as TOML, with the comments that a first-time author needs."""

import keyword
from collections.abc import Mapping
from typing import Any

from onrecord_ledger.log.hashing import stated
from onrecord_schemas.plan import BASELINE, CHALLENGER, Arm, EvidenceSpec, Metric, Plan, Primary
from onrecord_schemas.plan.expression import parse

_OPENING = """\
Edit this, then fix it on the record before the challenger runs: onrecord preregister FILE
Every key is described in docs/plan.md."""

_REMARKS = {
    "design": "randomized: each unit was assigned to one arm; preference: each row says which arm won",
    "n_min": "with fewer cases than this, nothing is confirmed",
    "arms.preexisting": "its results already exist; remove this if you will run it afresh",
    "arms.identity": "checked against the model that a log records",
    "evidence.id": "the column that names each case",
    "evidence.arm": "the column that holds the arms' names",
    "evidence.manifest": "the frozen case list: a missing or extra case makes a run invalid",
    "evidence.count": "a run with more or fewer cases is invalid",
    "metrics.repeats": "how the repeats of one case combine",
    "metrics.per": "the metric is the sum of its value over the sum of this",
    "metrics.range": "the least and the most that a row can score",
    "metrics.value": 'a column, or an expression such as "score >= 0.7"',
    "primary.at_least": "adopt only if the whole interval of challenger minus baseline is above this",
    "primary.at_most": "adopt only if the whole interval of challenger minus baseline is below this",
}
_OPTIONS = {
    "arms": {"identity": '{model = "lab/name"}  # without it, a harness\'s log of any model can pass for this arm'},
    "evidence": {
        "segment": '"category"  # report each segment by itself; or a part of the id, as in "id before last -"',
        "cluster": '"document"  # name it if cases come in related groups, or the interval is too narrow',
        "repeat": '"epoch"  # tells apart several rows of one case',
        "where": "\"split == 'test'\"  # read only these rows",
        "count": "500  # the number of cases, so that a run that stopped early is invalid",
        "manifest": '"cases.txt"  # freeze the case list with: onrecord manifest FILE --output cases.txt',
    },
    "metrics": {
        "missing": "0  # score a blank, or the system's own error, as 0; by default it makes the run invalid",
        "repeats": '"pass@3"  # or "all-of-3", "at-least-2-of-3", "max", "median" or "mode"; by default their mean',
        "range": "[0, 1]  # the least and the most that a row can score; set it if a rare extreme would matter",
        "cap": "100  # count any larger value as this, so that a few outliers cannot decide",
    },
}
_CLOSING = """\
A guardrail can reject a challenger that wins on the primary metric:
[metrics.unsafe]
value = "label == 'unsafe'"
summary = "sum"
[guardrails.nothing-unsafe]
metric = "unsafe"
compare = "challenger"
at_most = 0"""


def column_expression(column: str) -> str:
    words = column.split(".")
    plain = all(word.isascii() and word.isidentifier() and not keyword.iskeyword(word) for word in words)
    return column if plain and words[0] not in ("baseline", "true", "false") else f"col({column!r})"


def starter_plan(arms: dict[str, Arm], evidence: EvidenceSpec, measured: Metric, lower_is_better: bool) -> Plan:
    """Adopts the challenger if it is better at all on one metric."""
    value = parse(measured.value)
    metric = str(value.value) if value.is_column else "score"
    baseline, challenger = arms[BASELINE].name, arms[CHALLENGER].name
    return Plan(
        id="my-experiment",
        decision=f"Adopt {challenger}, or keep {baseline}?",
        hypothesis=f"{metric} is {'lower' if lower_is_better else 'higher'} with {challenger} than with {baseline}.",
        arms=arms,
        metrics={metric: measured},
        primary=Primary(metric, at_most=0.0) if lower_is_better else Primary(metric, at_least=0.0),
        evidence=evidence,
    )


def render_plan(plan: Plan) -> str:
    import tomlkit

    def section(path: list[str], fields: Mapping[str, Any]) -> str:
        lines = [f"[{'.'.join(tomlkit.key(part).as_string() for part in path)}]"] if path else []
        for key, value in fields.items():
            inline = tomlkit.inline_table()
            inline.update(value if isinstance(value, dict) else {})
            line = tomlkit.dumps({key: inline or value}).strip()
            remark = _REMARKS.get(".".join([*path[:1], key]))
            fits = remark and (path != ["primary"] or plan.primary.compare == "difference")
            lines.append(f"{line}  # {remark}" if fits else line)
        options = _OPTIONS.get(path[0], {}) if path else {}
        if plan.design == "preference" and path[:1] == ["metrics"]:
            options = {"missing": "0  # count a failed judgement as a loss; by default it makes the run invalid"}
        return "\n".join([*lines, *(f"# {key} = {text}" for key, text in options.items() if key not in fields)])

    fields = stated(plan)
    fields["evidence"] = {"id": plan.evidence.id} | fields.get("evidence", {})
    top = {key: value for key, value in fields.items() if not isinstance(value, dict)}
    sections = [_commented(_OPENING), section([], top)]
    for key in dict.fromkeys(["arms", "evidence", *(key for key in fields if key not in top)]):
        if all(isinstance(item, dict) for item in fields[key].values()):
            sections += [section([key, name], item) for name, item in fields[key].items()]
        else:
            sections.append(section([key], fields[key]))
    return "\n\n".join(sections + ([] if plan.guardrails else [_commented(_CLOSING)])) + "\n"


def _commented(text: str) -> str:
    return "\n".join(f"# {line}" for line in text.splitlines())
