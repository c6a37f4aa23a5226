"""Turns a plan's fields, as people write them, into a plan, or says in their terms which one does not fit."""

import re
from datetime import date
from difflib import get_close_matches
from typing import Any

import msgspec
import msgspec.inspect as types

from onrecord_schemas.base import SLUG_IN_WORDS
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan

_LISTS = ("requires", "confounds", "prohibited_inferences", "dispositions", "expires_on", "keep")
_PLAIN_WORDS = {
    r"`str` matching regex '.*'": SLUG_IN_WORDS,
    r" \| null": "",
    r"`int \| str`": "a whole number or text",
    r"`int`": "a whole number",
    r"`float`": "a number",
    r"`str`": "text",
    r"`bool`": "true or false",
    r"`array`": "a list",
    r"`object`": "a table",
    r"^Expected": "expected",
    r"Invalid RFC3339 encoded date": "expected a date, such as 2027-06-30",
    r"Invalid enum": "unknown",
    r"Object contains unknown field": "unknown key",
    r"Object missing required field": "missing key",
}


def to_plan(fields: Any) -> Plan:
    if isinstance(fields, dict):
        _tidy(fields)
    try:
        return msgspec.convert(fields, Plan)
    except msgspec.ValidationError as error:
        raise Refused(_explain(str(error), fields)) from error


def _tidy(fields: dict[str, Any]) -> None:
    fields |= {key: [fields[key]] for key in _LISTS if isinstance(fields.get(key), str)}
    # People write `temperature = 0.2`; `--identity temperature=0.2` must name the same thing.
    arms = fields.get("arms")
    for arm in arms.values() if isinstance(arms, dict) else ():
        if isinstance(arm, dict) and isinstance(identity := arm.get("identity"), dict):
            scalars = {key: value for key, value in identity.items() if isinstance(value, int | float | date)}
            arm["identity"] = identity | {key: str(value).lower() for key, value in scalars.items()}
    if isinstance(fields.get("horizon"), date):
        fields["horizon"] = fields["horizon"].isoformat()


def _explain(message: str, fields: Any) -> str:
    problem, _, where = message.partition(" - at ")
    advice = _advice(problem, where)
    for pattern, words in _PLAIN_WORDS.items():
        problem = re.sub(pattern, words, problem)
    # msgspec writes `[...]` for the name of a metric, arm or guardrail; find which one it means.
    if table := re.search(r"`\$\.(\w+)\[\.\.\.\]", where):
        for name, item in fields[table[1]].items():
            try:
                msgspec.convert({table[1]: {name: item}}, Plan)
            except msgspec.ValidationError as alone:
                if str(alone) == message:
                    where = where.replace("[...]", f".{name}", 1)
                    break
    return f"{where.replace('`', '').replace('$.', '')}{': ' if where else ''}{problem}{advice}"


def _advice(problem: str, where: str) -> str:
    """The values that would have fitted, or the key that was probably meant."""
    plan = types.type_info(Plan)
    expected = plan
    for step in re.findall(r"(?<=\.)\w+|\[[^]]*\]", where):
        expected = _item_type(expected) if step.startswith("[") else _key_types(expected).get(step, expected)
    if problem.startswith("Invalid enum"):
        literals = [option for option in _options(expected) if isinstance(option, types.LiteralType)]
        choices = [repr(value) for literal in literals for value in literal.values]
        if isinstance(expected, types.UnionType):
            choices.append("a number")
        return f"; use {' or '.join(choices)}"
    if not (unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem)):
        return ""
    if where and unknown[1] in _key_types(plan):
        return "; it belongs at the top of the plan, above the first [table]"
    close = get_close_matches(unknown[1][:100], _key_types(expected), 1)
    return f"; did you mean `{close[0]}`?" if close else f"; the keys here are {', '.join(_key_types(expected))}"


def _options(kind: types.Type) -> tuple[types.Type, ...]:
    return kind.types if isinstance(kind, types.UnionType) else (kind,)


def _key_types(table: types.Type) -> dict[str, types.Type]:
    structs = (option for option in _options(table) if isinstance(option, types.StructType))
    return {field.name: field.type for struct in structs for field in struct.fields}


def _item_type(collection: types.Type) -> types.Type:
    for option in _options(collection):
        if isinstance(option, types.DictType | types.VarTupleType):
            return option.value_type if isinstance(option, types.DictType) else option.item_type
    return collection
