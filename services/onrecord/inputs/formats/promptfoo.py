"""promptfoo's output, versions 1 to 3, and its JSON Lines. An arm is one provider with one prompt."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from blake3 import blake3

from onrecord.inputs import jsontext
from onrecord.inputs.facts import LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.records import from_records, to_array, wanted_batches
from onrecord.inputs.sheet import ARM, FAILED, ID, REPEAT, Confidence, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

PROVIDER_ERROR = 2
Fields = dict[str, Any]


class _Test(msgspec.Struct):
    description: str | None = None
    vars: Fields | None = None
    metadata: Fields | None = None
    asserts: list[Fields] | None = msgspec.field(name="assert", default=None)


class _Row(msgspec.Struct, rename="camel"):
    success: bool
    score: float | None = None
    named_scores: Fields | None = None
    latency_ms: float | None = None
    cost: float | None = None
    provider: Fields | str | None = None
    prompt: Fields | None = None
    prompt_idx: int | None = None
    test_idx: int | None = None
    repeat_group_id: str | None = None
    repeat_index: int | None = None
    vars: Fields | None = None
    metadata: Fields | None = None
    test_case: _Test | None = None
    response: Fields | None = None
    grading_result: Any = None
    error: Any = None
    failure_reason: int | None = None


class _Arm(NamedTuple):
    provider: str
    provider_label: str
    prompt: str
    position: int | None


class _Case(NamedTuple):
    description: str
    question: str
    digest: str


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
    log = _Log(wanted)
    rows = chain.from_iterable(jsontext.line_batches(file)) if jsontext.is_lines(file) else log.from_document(file)
    wanted = wanted.also_under("metadata", "vars")
    sheet = from_records("promptfoo", wanted_batches(map(log.record, rows), wanted), wanted)
    names, ids = _arm_names(log.arms), _case_ids(log.cases)
    cases, arms = to_array([ids[case] for case in log.cases]), to_array([names[arm] for arm in log.arms])
    questions = to_array([case.question for case in log.cases])
    sheet.add({ID: cases, "id": cases, ARM: arms, REPEAT: to_array(log.repeats()), "vars_hash": questions})
    if not wanted.guessing:
        sheet.lift("metadata")
        sheet.lift("vars")
    redacted = _arm_names([_redacted(arm) for arm in names])
    sheet.logged_arms = {
        name: LoggedArm(
            arm.provider or None, _names(arm) + _names(_redacted(arm)), [arm.provider_label], redacted[_redacted(arm)]
        )
        for arm, name in names.items()
    }
    sheet.created, sheet.score_columns, sheet.question_columns = log.created, ["success"], ["vars_hash"]
    sheet.notes = [f"a provider error left {log.errors:,} of its rows without a result"] if log.errors else []
    return sheet


class _Log:
    def __init__(self, wanted: WantedColumns) -> None:
        self.wanted, self.errors = wanted, 0
        self.created: datetime | None = None
        self.arms: list[_Arm] = []
        self.cases: list[_Case] = []
        self._turns: list[tuple[int | None, int]] = []
        self._groups: dict[Hashable, _Case] = {}

    def from_document(self, file: File) -> Iterator[Any]:
        with jsontext.document(file) as cursor:
            yield from self._rows_under(cursor)
            cursor.finish()

    def _rows_under(self, cursor: jsontext.Cursor) -> Iterator[Any]:
        """The rows are at `results` or at `results.results`, whatever the version, or were taken out as an array."""
        if cursor.peek() == "[":
            yield from cursor.items()
            return
        for key in cursor.members():
            if key == "results":
                yield from self._rows_under(cursor)
            elif key == "timestamp":
                self.created = datetime.fromisoformat(str(cursor.value())).astimezone()
            else:
                cursor.skip()

    def record(self, fields: Any) -> Fields:
        try:
            row = msgspec.convert(fields, _Row)
        except msgspec.ValidationError as error:
            raise Refused(f"result {len(self.arms) + 1} is not as promptfoo writes one: {error}") from error
        test, response = row.test_case or _Test(), row.response or {}
        case, group = _case(test, row), row.test_idx if row.repeat_group_id is None else row.repeat_group_id
        self.cases.append(case if group is None else self._groups.setdefault(group, case))
        self.arms.append(_arm(row))
        self._turns.append((row.repeat_index, len(self._turns) if row.test_idx is None else row.test_idx))
        # `error` is set for a failed assertion too. Older versions differ only in the lack of an answer.
        unanswered = bool(row.error) and row.grading_result is None and response.get("output") is None
        failed = row.failure_reason == PROVIDER_ERROR or unanswered
        self.errors += failed
        metadata = (test.metadata or {}) | (row.metadata or {})
        record = {"metadata": metadata, "error": failed, FAILED: failed}
        if not self.wanted.guessing:
            record |= {"vars": row.vars, "description": test.description}
        if failed:
            return record | dict.fromkeys(("success", "score", "latencyMs", "cost"))
        named = row.named_scores or {}
        record |= named | {"success": row.success, "score": row.score, "latencyMs": row.latency_ms, "cost": row.cost}
        more = {"namedScores": named, "latency_ms": row.latency_ms, "output": response.get("output")}
        return record | {"tokenUsage": response.get("tokenUsage")} | ({} if self.wanted.guessing else more)

    def repeats(self) -> list[int]:
        """Older versions mark a repeat only by a new `testIdx`. A row that was written twice keeps one number."""
        turns = defaultdict(set)
        for arm, case, (_, turn) in zip(self.arms, self.cases, self._turns, strict=True):
            turns[arm, case].add(turn)
        ranks = {(*key, turn): rank for key, some in turns.items() for rank, turn in enumerate(sorted(some))}
        rows = zip(self.arms, self.cases, self._turns, strict=True)
        return [1 + (ranks[arm, case, turn] if stated is None else stated) for arm, case, (stated, turn) in rows]


def _arm(row: _Row) -> _Arm:
    provider = row.provider if isinstance(row.provider, dict) else {"id": row.provider}
    prompt = row.prompt or {}
    label = prompt.get("label") or prompt.get("display") or ""
    return _Arm(str(provider.get("id") or ""), str(provider.get("label") or ""), str(label), row.prompt_idx)


def _case(test: _Test, row: _Row) -> _Case:
    """A test is known by its content, since its position changes whenever one is added. `_` marks run-time vars."""
    variables = {name: value for name, value in (test.vars or row.vars or {}).items() if not name.startswith("_")}
    asserts = [(check.get("type"), check.get("value")) for check in test.asserts or ()]
    description = (test.description or "").strip()
    return _Case(description, _hash(variables), _hash([description, variables, asserts]))


def _hash(value: object) -> str:
    return blake3(msgspec.json.encode(value, order="sorted")).hexdigest(8)


def _case_ids(cases: Sequence[_Case]) -> dict[_Case, str]:
    distinct = set(cases)
    uses = Counter(case.description for case in distinct)
    return {
        case: case.description
        if case.description and uses[case.description] == 1
        else f"{case.description or 'test'} {case.digest}"
        for case in distinct
    }


def _names(arm: _Arm) -> list[str]:
    """What an arm can be called, the plainest first."""
    provider, prompt = arm.provider_label or arm.provider, " ".join(arm.prompt.split())[:120].strip()
    both = f"{provider} / {prompt}".strip(" /")
    return [provider, prompt, both, f"{both} #{arm.position}", f"{both} #{_hash(arm)}", arm.provider, arm.prompt]


def _redacted(arm: _Arm) -> _Arm:
    """A prompt that was given no label has its own text as one."""
    return arm if re.fullmatch(r"[^{\n]{0,60}", arm.prompt) else arm._replace(prompt=f"prompt {_hash(arm.prompt)[:8]}")


def _arm_names(arms: Sequence[_Arm]) -> dict[_Arm, str]:
    """The plainest kind of name that tells all the arms apart."""
    distinct = sorted(dict.fromkeys(arms), key=lambda arm: arm.position or 0)
    kinds = zip(*map(_names, distinct), strict=True)
    return dict(
        zip(distinct, next((names for names in kinds if len(set(names) - {""}) == len(names)), ()), strict=True)
    )
