"""promptfoo's output, versions 1 to 3, and its JSON Lines. An arm is one provider with one prompt."""

import re
from collections.abc import Mapping
from itertools import chain

import pyarrow as pa

from onrecord.inputs import jsontext
from onrecord.inputs.facts import ColumnFacts, LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.formats.promptfoo.document import Document
from onrecord.inputs.formats.promptfoo.names import Arm, arm_names, case_ids, names_of, quotes, redacted
from onrecord.inputs.formats.promptfoo.rows import GRADER, PROVIDER, RESULTS, SPENDING, TIMED_CACHE, Rows
from onrecord.inputs.records import from_records, to_array, wanted_batches
from onrecord.inputs.sheet import ARM, ID, REPEAT, Confidence, Sheet, WantedColumns

DERIVED = ColumnFacts(refusal="promptfoo derives it from the totals of the whole run, so no test has a value for it")


def recognise(file: File) -> Confidence:
    if file.opening.startswith("["):
        return Confidence.HARNESS if '"testIdx"' in file.opening and '"success"' in file.opening else Confidence.NONE
    if not file.opening.startswith("{") or not ('"results"' in file.opening or '"prompt' in file.opening):
        return Confidence.NONE
    if jsontext.is_lines(file):
        fields = jsontext.first_line(file).keys()
        return (
            Confidence.HARNESS
            if {"success", "prompt"} <= fields and fields & {"testIdx", "namedScores"}
            else Confidence.NONE
        )
    versioned = re.search(r'"version"\s*:\s*[123]\b', file.opening) and all(
        key in file.opening for key in ('"raw"', '"vars"')
    )
    return (
        Confidence.HARNESS
        if '"results"' in file.opening and ('"evalId"' in file.opening or versioned)
        else Confidence.NONE
    )


def read(file: File, wanted: WantedColumns) -> Sheet:
    document, rows = Document(), Rows(wanted)
    results = chain.from_iterable(jsontext.line_batches(file)) if jsontext.is_lines(file) else document.rows(file)
    wanted = wanted.also_under("metadata", "vars")
    sheet = from_records("promptfoo", wanted_batches(map(rows.record, results), wanted), wanted)
    names, ids = arm_names(rows.arms), case_ids(rows.cases)
    cases, arms = to_array([ids[case] for case in rows.cases]), to_array([names[arm] for arm in rows.arms])
    questions = to_array([case.question for case in rows.cases])
    sheet.add({ID: cases, "id": cases, ARM: arms, REPEAT: to_array(rows.repeats()), "vars_hash": questions})
    sheet.add({"assertions_hash": to_array(rows.checks())})
    derived = [name for name in document.derived_metrics if wanted.asks_for(name) and name not in sheet.columns]
    sheet.add({name: pa.nulls(sheet.rows) for name in derived})
    sheet.facts = _facts(document, rows, names) | dict.fromkeys(derived, DERIVED)
    if not wanted.guessing:
        sheet.lift("metadata")
        sheet.lift("vars")
    sheet.logged_arms = _logged_arms(document, rows, names)
    sheet.created, sheet.score_columns = document.created, ["success"]
    sheet.cached = bool(rows.counts["cached"])
    sheet.question_columns = ["vars_hash", "assertions_hash"]
    sheet.unvouched, sheet.notes = document.unvouched(sheet.rows, rows.test_indices), list(rows.notes())
    return sheet


def _facts(document: Document, rows: Rows, names: Mapping[Arm, str]) -> dict[str, ColumnFacts]:
    failures = [failure for failure in (PROVIDER, GRADER, TIMED_CACHE) if rows.counts[failure]]
    cached = ["the answer came from promptfoo's cache (run it with --no-cache)"] if rows.counts["cached"] else []
    printed = {name: document.headlines(arm.position) for arm, name in names.items()}
    facts = {}
    for column in (*rows.weights, *RESULTS):
        comparable = column in RESULTS or len(rows.weights[column]) == 1
        facts[column] = ColumnFacts(
            range=(0.0, 1.0) if column == "success" else None,
            headlines={arm: figures[column] for arm, figures in printed.items() if comparable and column in figures},
            blank_because=" or ".join(failures) or None,
        )
    facts |= {f"namedScores.{name}": facts[name] for name in rows.weights}
    facts |= {f"tokenUsage.{kind}": ColumnFacts(is_expense=True) for kind in ("total", "prompt", "completion")}
    return facts | dict.fromkeys(
        SPENDING, ColumnFacts(is_expense=True, blank_because=" or ".join(cached + failures) or None)
    )


def _logged_arms(document: Document, rows: Rows, names: Mapping[Arm, str]) -> dict[str, LoggedArm]:
    unlabelled = rows.unlabelled | {arm for arm in names if quotes(arm.prompt, document.template(arm.position))}
    safe = {arm: redacted(arm, arm in unlabelled) for arm in names}
    safe_names = arm_names(list(safe.values()))
    return {
        name: LoggedArm(
            model=arm.provider or None,
            aliases=names_of(arm) + names_of(safe[arm]),
            model_aliases=[arm.provider_label],
            redacted_name=safe_names[safe[arm]],
            evaluator=", ".join(sorted(rows.judges[arm])) or None,
        )
        for arm, name in names.items()
    }
