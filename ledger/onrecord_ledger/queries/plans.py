"""Plans: whether the ledger would accept one, and those that it holds."""

import msgspec

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import PlanVersion
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.entries import records_at, stamp
from onrecord_ledger.rules import rulebook
from onrecord_ledger.rules.context import experiment_of, run_of
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import NotFound
from onrecord_schemas.plan import Plan
from onrecord_schemas.record import commands
from onrecord_schemas.record.versions import latest
from onrecord_schemas.views import PlanView


def check_plan(plan: Plan) -> None:
    """Raises `Refused` with every problem that today's rules find in it."""
    rulebook(latest()).plan_rules.check_plan(plan)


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
