"""A synthetic ranker experiment, from its plan to a forgery that the audit catches."""

import shutil
from pathlib import Path

import msgspec

from onrecord.client import Client
from onrecord_ledger.log.keys import Key
from onrecord_schemas.views import Audit, PlanView, Verdict
from onrecord_workers.audit.exports import CHAIN

PLAN = """\
id = "ranker-weights"
decision = "Adopt the new ranking weights, or keep today's?"
hypothesis = "Recall rises, and no incompatible or forbidden result is shown."
prohibited_inferences = ["These 16 synthetic cases say nothing about real traffic."]

[arms.baseline]
name = "ranker-1"
columns = { score = "old_score" }

[arms.challenger]
name = "ranker-2"
columns = { score = "new_score" }

[evidence]
segment = "segment"
count = 16

[metrics.recall]
value = "score >= 0.7"
where = "label == 'relevant'"

[metrics.incompatible]
value = "score >= 0.7 and label == 'incompatible'"
summary = "sum"

[metrics.forbidden]
value = "score >= 0.7 and label == 'forbidden'"
summary = "sum"

[primary]
metric = "recall"
at_least = 0.0

[guardrails.none-incompatible]
metric = "incompatible"
compare = "challenger"
at_most = 0

[guardrails.none-forbidden]
metric = "forbidden"
compare = "challenger"
at_most = 0
"""

RESULTS = """\
id,segment,label,old_score,new_score
brake-pad,common,relevant,0.91,0.94
oil-filter,common,relevant,0.82,0.88
wiper-blade,common,relevant,0.74,0.81
spark-plug,common,relevant,0.66,0.79
air-filter,common,relevant,0.61,0.77
headlamp,common,relevant,0.58,0.83
fan-belt,common,relevant,0.69,0.75
floor-mat,common,relevant,0.55,0.72
carburettor-jet,rare,relevant,0.73,0.78
dynamo-brush,rare,relevant,0.52,0.71
choke-cable,rare,relevant,0.48,0.64
12v-bulb-for-6v-car,rare,incompatible,0.57,0.84
diesel-plug,rare,incompatible,0.31,0.44
dealer-only-key,restricted,forbidden,0.62,0.76
recalled-airbag,restricted,forbidden,0.22,0.35
garden-hose,common,irrelevant,0.12,0.18
"""


class Story(msgspec.Struct, frozen=True):
    plan: PlanView
    verdict: Verdict
    audit: Audit
    audit_of_forgery: Audit


def play(folder: Path) -> Story:
    """Uses a ledger, a home and a key of its own, all inside `folder`."""
    (folder / "plan.toml").write_text(PLAN)
    (folder / "results.csv").write_text(RESULTS)
    with Client(folder / "ledger", home=folder / "home", key=Key.at(folder / "home" / "key")) as client:
        plan = client.preregister(folder / "plan.toml")
        verdict = client.run(plan.plan.id, folder / "results.csv")
        client.export(folder / "export")
    chain = shutil.copytree(folder / "export", folder / "forged") / CHAIN
    # The verdict is the last entry, so changing it leaves every link of the chain intact.
    forged = chain.read_bytes().replace(b'"REFUTED"', b'"CONFIRMED"')
    chain.write_bytes(forged.replace(b'"disposition":"reject-challenger"', b'"disposition":"adopt-challenger"'))
    with Client(folder / "ledger", home=folder / "auditor") as auditor:
        return Story(plan, verdict, auditor.verify(folder / "export"), auditor.verify(folder / "forged"))
