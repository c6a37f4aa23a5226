"""Names for arms and cases that stay the same from one run to the next."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from blake3 import blake3

from onrecord.inputs.formats.promptfoo.schema import Row, Test


class Arm(NamedTuple):
    provider: str
    provider_label: str
    prompt: str
    position: int | None


class Case(NamedTuple):
    description: str
    question: str
    digest: str


def arm_of(row: Row) -> Arm:
    provider = row.provider if isinstance(row.provider, dict) else {"id": row.provider}
    prompt = row.prompt or {}
    label = prompt.get("label") or prompt.get("display") or ""
    return Arm(str(provider.get("id") or ""), str(provider.get("label") or ""), str(label), row.prompt_idx)


def case_of(test: Test, row: Row) -> Case:
    """A test is known by its content, since its position changes whenever one is added. `_` marks run-time vars."""
    variables = {name: value for name, value in (test.vars or row.vars or {}).items() if not name.startswith("_")}
    asserts = [(check.get("type"), check.get("value")) for check in test.asserts or ()]
    description = (test.description or "").strip()
    return Case(description, _hash(variables), _hash([description, variables, asserts]))


def checks_of(test: Test) -> str:
    """What an answer must do to pass, apart from who judges it."""
    keys = ("type", "value", "threshold", "weight", "transform", "assert")
    return _hash([test.threshold, [[check.get(key) for key in keys] for check in test.asserts or ()]])


def _hash(value: object) -> str:
    return blake3(msgspec.json.encode(value, order="sorted")).hexdigest(8)


def case_ids(cases: Sequence[Case]) -> dict[Case, str]:
    distinct = set(cases)
    uses = Counter(case.description for case in distinct)
    return {
        case: case.description
        if case.description and uses[case.description] == 1
        else f"{case.description or 'test'} {case.digest}"
        for case in distinct
    }


def names_of(arm: Arm) -> list[str]:
    """What an arm can be called, the plainest first."""
    provider, prompt = arm.provider_label or arm.provider, " ".join(arm.prompt.split())[:120].strip()
    both = f"{provider} / {prompt}".strip(" /")
    return [provider, prompt, both, f"{both} #{arm.position}", f"{both} #{_hash(arm)}", arm.provider, arm.prompt]


def redacted(arm: Arm, unlabelled: bool) -> Arm:
    """A prompt that was given no label has its own text as one. A long label, or a template, is taken for such text."""
    if not unlabelled and re.fullmatch(r"[^{\n]{0,60}", arm.prompt):
        return arm
    return arm._replace(prompt=f"prompt {_hash(arm.prompt)[:8]}")


def arm_names(arms: Sequence[Arm]) -> dict[Arm, str]:
    """The plainest kind of name that tells all the arms apart."""
    distinct = sorted(dict.fromkeys(arms), key=lambda arm: arm.position or 0)
    kinds = zip(*map(names_of, distinct), strict=True)
    return dict(
        zip(distinct, next((names for names in kinds if len(set(names) - {""}) == len(names)), ()), strict=True)
    )


def quotes(label: str, text: object) -> bool:
    """Whether the label is the prompt's text, alone or after the name of its file."""
    return bool(text) and (label == text or label.endswith(f": {text}"))
