"""A sample's prompt and output, from the requests and responses that lm-eval logs."""

from contextlib import suppress
from typing import Any

from onrecord.inputs.records import as_text
from onrecord.inputs.sheet import OUTPUT, PROMPT

FIELDS = {"arguments", "resps"}


def texts_of(record: dict[str, Any]) -> dict[str, str | None]:
    requests = [_listed(request) for request in _listed(record.get("arguments"))]
    responses = [_listed(response) for response in _listed(record.get("resps"))]
    contexts = dict.fromkeys(as_text(request[0]) for request in requests if request)
    return {PROMPT: "\n\n".join(contexts), OUTPUT: _likeliest(requests, responses) or _generated(responses)}


def _listed(value: object) -> list[Any]:
    """Older versions log a list where newer ones log an object with numbered keys."""
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else [] if value is None else [value]


def _generated(responses: list[list[Any]]) -> str:
    """Before any filter, which leaves only the extracted answer."""
    return "\n\n".join(as_text(one) for repeats in responses for one in repeats)


def _likeliest(requests: list[list[Any]], responses: list[list[Any]]) -> str | None:
    """A multiple-choice task generates nothing, so its output is each choice with its log-likelihood, best first."""
    if not all(repeats and isinstance(repeats[0], list) for repeats in responses):
        return None
    with suppress(ValueError, TypeError, IndexError):
        scored = [(float(repeats[0][0]), request[1]) for request, repeats in zip(requests, responses, strict=True)]
        return "\n".join(f"{likelihood:.2f} {choice}" for likelihood, choice in sorted(scored, reverse=True))
    return None
