"""The packet that some results would get, with no ledger."""

from onrecord.inputs.submission import Results, read_evidence
from onrecord.plans import PlanSource, freeze, load_plan
from onrecord_ledger.log.hashing import digest
from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import Packet
from onrecord_schemas.record.versions import latest
from onrecord_workers.evidence import decode
from onrecord_workers.methods import method
from onrecord_workers.progress import silent


def preview(source: PlanSource, results: Results) -> Packet:
    plan, manifest = freeze(load_plan(source))
    if plan.evidence.manifest and manifest is None:
        raise Refused("a preview touches no ledger, so evidence.manifest must be the path of the case list")
    data, _ = read_evidence(plan, results, manifest, {}, silent)
    evidence = decode(data)
    newest = method(latest().method)
    newest.admit(plan, evidence)
    return newest.evaluate(plan, evidence, digest(data), {})
