import re
import tomllib

import msgspec
import pytest

from onrecord.plans import load_plan
from onrecord_schemas import packet, plan
from onrecord_schemas.bars import has_zero_tolerance
from tests.support import ROOT

DOCS = ROOT / "docs"
PLAN_TABLES = [plan.Plan, plan.Arm, plan.EvidenceSpec, plan.Summaries, plan.Metric, plan.Primary, plan.Guardrail]
PAGES = [("plan.md", table) for table in (*PLAN_TABLES, plan.Tolerance, plan.Assumptions, plan.Rung)]
PAGES += [("verdicts.md", part) for part in (packet.Packet, packet.PrimaryReading, packet.GuardrailReading)]


@pytest.mark.parametrize(("page", "struct"), PAGES)
def test_every_field_is_documented(page, struct):
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (DOCS / page).read_text()))))
    assert {field.name for field in msgspec.structs.fields(struct)} <= quoted


def test_the_documented_plan_is_valid():
    [text] = re.findall(r"```toml\n(.*?)```", (DOCS / "plan.md").read_text(), re.S)
    documented = load_plan(tomllib.loads(text))
    assert has_zero_tolerance(documented, documented.guardrails["no-leak"])
