"""What the service's subprocesses run: everything that parses an uploaded file. None is opened by its name."""

from dataclasses import dataclass
from functools import cache

from onrecord_ledger.queries.runs import CurrentPlan
from onrecord_ledger.stores.redis import RedisStore
from onrecord_schemas.plan import DesignStatement, Identity, Plan
from onrecord_schemas.record.commands import SubmitRun

NamedBytes = tuple[str, bytes]


@dataclass(frozen=True)
class Files:
    """`Results` as plain bytes, so that only the subprocess loads the readers."""

    table: NamedBytes | None
    arms: dict[str, NamedBytes]
    side: NamedBytes | None
    identity: dict[str, Identity]
    evaluator: str | None
    line: str | None


_store = cache(RedisStore)


def read_run(url: str, current: CurrentPlan, files: Files) -> tuple[SubmitRun, dict[str, bytes]]:
    from onrecord.inputs import Upload
    from onrecord.inputs.submission import Results, prepare

    table, side = (Upload(*file) if file else None for file in (files.table, files.side))
    arms = {arm: Upload(*file) for arm, file in files.arms.items()}
    submission = prepare(_store(url), current, Results(table, arms, side, files.identity, files.evaluator, files.line))
    return submission.command, submission.blobs


def read_plan(text: bytes, manifest: NamedBytes | None) -> tuple[Plan, DesignStatement | None, dict[str, bytes]]:
    from onrecord.inputs import Upload
    from onrecord.plans import load_plan, prepared_plan
    from onrecord_schemas.errors import Refused

    plan = load_plan(text)
    names_a_path = bool(plan.evidence.manifest) and not plan.evidence.manifest_hash
    if names_a_path != (manifest is not None):
        raise Refused("send the case list as the field `manifest` if, and only if, evidence.manifest names a file")
    return prepared_plan(plan, Upload(*manifest) if manifest else None)
