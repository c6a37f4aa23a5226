"""Plans: whether the ledger would accept one, and those that it holds."""

from collections.abc import Mapping

import msgspec

from onrecord_ledger.blobs import keeps_cases
from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import PlanVersion
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.entries import records_at, stamp
from onrecord_ledger.queries.lost import sound_blob, stored_case_list
from onrecord_ledger.queries.members import can_sign_as_owner
from onrecord_ledger.rules import rulebook_for
from onrecord_ledger.rules.context import experiment_of, run_of
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import NotFound, Refused
from onrecord_schemas.plan import DesignStatement, Plan
from onrecord_schemas.record import commands
from onrecord_schemas.record.versions import latest
from onrecord_schemas.views import PlanView


def check_plan(plan: Plan) -> None:
    """Raises `Refused` with every problem that today's rules find in it."""
    rulebook_for(latest()).plan_rules.check_plan(plan)


def plan(reader: LedgerReader, id: str, run: int | None = None) -> Plan:
    """The current plan, or the one under which a run was judged."""
    state = State(reader.documents)
    return state.need(PlanVersion, run_of(state, id, run).plan_seq).plan if run else experiment_of(state, id)[1].plan


def plan_view(record: Record) -> PlanView | None:
    command, event = record.entry.request.command, record.entry.event
    if not isinstance(command, commands.Preregister | commands.Amend):
        return None
    fields = msgspec.structs.asdict(command) | msgspec.structs.asdict(event) | stamp(record)
    return PlanView(**{name: value for name, value in fields.items() if name in PlanView.__struct_fields__})


def plan_at(reader: LedgerReader, id: str, seq: int | None = None) -> PlanView:
    """The plan as the entry `seq` registered or amended it; by default, the current one."""
    seq = seq or experiment_of(State(reader.documents), id)[0].plan_seq
    view = plan_view(records_at(reader, [seq])[0]) if reader.lines_at([seq]) != [None] else None
    if view is None or view.plan.id != id:
        raise NotFound(f"entry {seq} is not a plan of {id}")
    return view


def recorded_plan(reader: LedgerReader, record: Record) -> PlanView:
    """The answer to a registration or an amendment, with warnings: of a signer who could not sign, of an old method."""
    if (view := plan_view(record)) is None:
        raise Refused("the ledger answered with an entry that holds no plan")
    state, now, plan = State(reader.documents), clock.now(reader), view.plan
    signers = {name: f"the owner of segment {segment}" for segment, name in plan.segment_owners.items()}
    signers |= ({plan.second_signer: "the second signer"} if plan.second_signer else {}) | {
        view.owner: "the plan's owner"
    }
    warnings = [
        f"{name} is {part}, but has no key with the role owner; an admin can `onrecord invite {name} --role owner`."
        for name, part in signers.items()
        if not can_sign_as_owner(state, now, name)
    ]
    if plan.second_signer == view.owner:
        warnings.append(
            f"{view.owner} is both the owner and the second signer, so no override could adopt a challenger."
        )
    if view.method < latest().method:
        warnings.append(
            f"Its rule is unchanged, so {plan.id} keeps method {view.method}. To move it to method {latest().method}, "
            "amend any part of the rule, such as a bar, before the next candidate is run."
        )
    return msgspec.structs.replace(view, warnings=tuple(warnings))


def amendment(
    reader: LedgerReader, plan: Plan, reason: str, design: DesignStatement | None, blobs: Mapping[str, bytes]
) -> commands.Amend:
    """The command, which says whether the plan's case list has only grown."""
    experiment, version = experiment_of(State(reader.documents), plan.id)
    old, new = version.plan.evidence.manifest_hash, plan.evidence.manifest_hash
    if new and version.plan == plan:
        # A request that is sent again must be the same command, or its idempotency key would be refused.
        recorded = records_at(reader, [experiment.plan_seq])[0].entry.request.command
        return commands.Amend(plan, reason, design, isinstance(recorded, commands.Amend) and recorded.keeps_cases)
    if not (old and new) or old == new:
        return commands.Amend(plan, reason, design)
    # Without the old list, a mere addition would go on record as an easier rule.
    before, after = stored_case_list(reader, plan.id, old), blobs.get(new) or sound_blob(reader, new)
    return commands.Amend(plan, reason, design, keeps_cases(before, after))
