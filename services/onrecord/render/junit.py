"""A verdict as JUnit XML. It holds a failure exactly when the command's exit status is not 0."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from onrecord.render import wording
from onrecord.render.context import ReportContext
from onrecord.render.phrases import CASES_LISTED, figures
from onrecord.render.results import primary_status
from onrecord.render.terminal import plain
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound


class Case(NamedTuple):
    name: str
    passed: bool
    message: str
    cases: tuple[str, ...] = ()


def junit(context: ReportContext, decision: Case) -> bytes:
    """`decision` is the command's own answer. Where that is yes, a bar that was missed shows as skipped."""
    cases, id = [decision, *_cases(context)], context.plan.id
    missed = sum(not case.passed for case in cases)
    counts = {"tests": len(cases), "failures": 0, "errors": 0, "skipped": 0}
    counts["skipped" if decision.passed else "failures"] = missed
    totals = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals, name="onrecord")
    suite = ElementTree.SubElement(root, "testsuite", totals, name=id)
    if verdict := context.verdict:
        properties = ElementTree.SubElement(suite, "properties")
        for name in ("outcome", "disposition", "binding", "plan_hash", "evidence_hash", "result_hash"):
            ElementTree.SubElement(properties, "property", name=name, value=str(getattr(verdict, name)))
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=id, name=_legal(case.name), time="0")
        if case.passed:
            detail = ElementTree.SubElement(element, "system-out")
        else:
            result = "skipped" if decision.passed else "failure"
            detail = ElementTree.SubElement(element, result, message=_legal(case.message))
        detail.text = "\n".join(map(_legal, (case.message, *case.cases[:CASES_LISTED])))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _legal(text: str) -> str:
    """XML has no way to write control characters, or the two non-characters."""
    return re.sub("[\ufffe\uffff]", "\ufffd", plain(text))


def _said(status: str, bound: Bound, reading: Reading) -> str:
    _, _, estimate, interval, _ = figures(reading, bound)
    return f"{status}: {wording.subject(bound)} is {estimate} {interval}; the bar is {wording.bar(bound)}"


def _cases(context: ReportContext) -> Iterator[Case]:
    plan = context.plan
    for name, check in context.verdict.checks.items() if context.verdict else ():
        yield Case(f"check {name}", check.passed, check.detail, check.cases)
    for arm, contest in context.contests.items():
        if primary := contest.primary:
            status = primary_status(plan, primary).text
            yield Case(context.label(arm, "primary"), status == "met", _said(status, plan.primary, primary))
        for name, reading in contest.guardrails.items():
            said = _said(reading.status, plan.guardrails[name], reading)
            yield Case(context.label(arm, f"guardrail {name}"), reading.status == "held", said, reading.cases)
        for name, found in contest.tolerances.items():
            yield Case(
                context.label(arm, f"tolerance {name}"), found.status in ("within", "under-ceiling"), found.status
            )
