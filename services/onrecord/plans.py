"""Reads a plan from a file, a dict or a struct."""

import os
import re
import tomllib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.validation import check_plan

MAX_PLAN_BYTES = 2**20

PlanSource = Plan | Mapping[str, Any] | str | os.PathLike[str]


def load_plan(source: PlanSource) -> Plan:
    """A checked plan. The path of a manifest is taken from the plan file's folder."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        fields = _read(path) if path else msgspec.to_builtins(source)
        plan = _convert(fields)
        check_plan(plan)
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise Refused(f"{path or 'plan'}: the text is not UTF-8; save it as UTF-8") from error
    except RecursionError as error:
        raise Refused(f"{path or 'plan'}: it is nested too deeply") from error
    except (Refused, ValueError, TypeError) as error:
        raise Refused(f"{path or 'plan'}: {error}") from error
    if path and (manifest := plan.evidence.manifest) and not plan.evidence.manifest_hash:
        evidence = msgspec.structs.replace(plan.evidence, manifest=str(path.parent / manifest))
        return msgspec.structs.replace(plan, evidence=evidence)
    return plan


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MAX_PLAN_BYTES + 1)
    if len(data) > MAX_PLAN_BYTES:
        raise Refused(f"a plan may take at most {MAX_PLAN_BYTES >> 20} MiB")
    text = data.decode("utf-8-sig")
    if not text.lstrip().startswith("{"):
        return tomllib.loads(text)
    import json

    return json.loads(text, object_pairs_hook=_distinct)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """TOML refuses a repeated key. JSON would keep the last, and so drop a guardrail unseen."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise Refused(f"the key {key!r} appears twice")
        fields[key] = value
    return fields


def _convert(fields: Any) -> Plan:
    try:
        return msgspec.convert(_identities_as_text(fields), Plan)
    except msgspec.ValidationError as error:
        raise Refused(_explain(error, fields)) from error


def _identities_as_text(fields: Any) -> Any:
    """People write `temperature = 0.2`; `--identity temperature=0.2` must name the same thing."""
    arms = fields.get("arms") if isinstance(fields, dict) else None
    for arm in arms.values() if isinstance(arms, dict) else ():
        if isinstance(arm, dict) and isinstance(identity := arm.get("identity"), dict):
            scalars = {key: value for key, value in identity.items() if isinstance(value, int | float | date)}
            arm["identity"] = identity | {key: str(value).lower() for key, value in scalars.items()}
    return fields


def _explain(error: msgspec.ValidationError, fields: Any) -> str:
    """msgspec writes `[...]` for the name of a metric, arm or guardrail; find which one it means."""
    message = str(error)
    if table := re.search(r"`\$\.(\w+)\[\.\.\.\]", message):
        for name, item in fields[table[1]].items():
            try:
                msgspec.convert({table[1]: {name: item}}, Plan)
            except msgspec.ValidationError as alone:
                if str(alone) == message:
                    message = message.replace("[...]", f".{name}", 1)
                    break
    message = re.sub(r"`str` matching regex '.*'", "a name made of letters, digits and . _ @ -", message)
    problem, _, where = message.partition(" - at ")
    problem = problem.replace("Object contains unknown field", "unknown key").replace("Invalid enum", "unknown")
    problem = problem.replace("Object missing required field", "missing key")
    return f"{where.replace('`', '').replace('$.', '')}: {problem}" if where else problem
