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

_LISTS = ("requires", "confounds", "prohibited_inferences", "dispositions", "expires_on")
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
    found = plan
    for step in re.findall(r"(?<=\.)\w+|\[[^]]*\]", where):
        found = _parts(found).get("[]" if step.startswith("[") else step, found)
    if problem.startswith("Invalid enum"):
        choices = [repr(value) for own in _options(found) if isinstance(own, types.LiteralType) for value in own.values]
        return f"; use {' or '.join(choices + ['a number'] * isinstance(found, types.UnionType))}"
    if not (unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem)):
        return ""
    if where and unknown[1] in _parts(plan):
        return "; it belongs at the top of the plan, above the first [table]"
    close = get_close_matches(unknown[1][:100], _parts(found), 1)
    return f"; did you mean `{close[0]}`?" if close else f"; the keys here are {', '.join(_parts(found))}"


def _options(found: types.Type) -> tuple[types.Type, ...]:
    return found.types if isinstance(found, types.UnionType) else (found,)


def _parts(found: types.Type) -> dict[str, types.Type]:
    """A table's keys, or under `[]` what a collection holds."""
    for own in _options(found):
        if isinstance(own, types.StructType):
            return {field.name: field.type for field in own.fields}
        if isinstance(own, types.DictType | types.VarTupleType):
            return {"[]": own.value_type if isinstance(own, types.DictType) else own.item_type}
    return {}
