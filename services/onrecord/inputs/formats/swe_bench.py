"""The report that the SWE-bench harness writes at the end of a run: a list of instances for each outcome."""

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.files import File
from onrecord.inputs.records import Record, from_log
from onrecord.inputs.sheet import FAILED, ID, SCORABLE, Confidence, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

# An error may be a patch that did not apply or an image that did not build. The report does not say which.
RESOLVED = {"resolved": True, "unresolved": False, "empty_patch": False}
UNMEASURED = "the instance had no prediction, or the harness could not test it (SWE-bench's own rate counts it as 0)"


class _Report(msgspec.Struct):
    total_instances: int
    resolved_ids: list[str]
    resolved_instances: int | None = None
    unresolved_ids: list[str] = []
    empty_patch_ids: list[str] = []
    error_ids: list[str] = []
    incomplete_ids: list[str] = []
    infra_failure_ids: list[str] = []


def recognise(file: File) -> Confidence:
    ours = file.opening.startswith("{") and jsontext.has_keys(file, "total_instances", "resolved_ids")
    return Confidence.HARNESS if ours and not jsontext.is_lines(file) else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    report = jsontext.whole(file, _Report)
    statuses, total, resolved = _statuses(report), report.total_instances, len(report.resolved_ids)
    if len(statuses) > total or report.resolved_instances not in (None, resolved):
        raise Refused("its counts of instances disagree with its lists of them; have the harness write it again")
    sheet = from_log("swe-bench", (_record(*pair) for pair in sorted(statuses.items())), wanted)
    headlines: dict[str | None, float] = {None: resolved / total} if total else {}
    sheet.facts = {
        "resolved": ColumnFacts(True, (0, 1), summary="mean", headlines=headlines, blank_because=UNMEASURED),
        "status": ColumnFacts(blank_because=UNMEASURED),
    }
    sheet.score_columns = ["resolved"]
    if len(statuses) < total:
        sheet.unvouched = f"it lists {len(statuses):,} of the {total:,} instances that it counts"
    return sheet


def _statuses(report: _Report) -> dict[str, str]:
    statuses: dict[str, str] = {}
    for status in (*RESOLVED, "error", "incomplete"):
        for instance in getattr(report, f"{status}_ids"):
            if instance in statuses:
                raise Refused(f"{instance[:120]!r} is listed twice, in {statuses[instance]}_ids and {status}_ids")
            statuses[instance] = status
    # The harness leaves these among the unresolved or the errors too.
    return statuses | dict.fromkeys(report.infra_failure_ids, "infra_failure")


def _record(instance: str, status: str) -> Record:
    failed = status not in RESOLVED
    names = {ID: instance, "instance_id": instance, "repo": instance.rpartition("-")[0]}
    own = {FAILED: failed, SCORABLE: status == "error"}
    outcome = {"status": None, "cause": status} if failed else {"status": status, "cause": None}
    return {**names, "resolved": RESOLVED.get(status), **outcome, "error": failed, **own}
