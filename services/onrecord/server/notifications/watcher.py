"""Turns new entries, and dates that pass, into messages. Of several replicas, one commits each round."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile

from onrecord.server.notifications.gates import GateRound
from onrecord.server.notifications.outbox import ALARMS, Outbox, Place
from onrecord_ledger.log.chain import NO_PREV, Record
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.replay import next_record
from onrecord_ledger.stores import chain_end
from onrecord_ledger.stores.redis import translated_errors
from onrecord_schemas import notifications as n
from onrecord_schemas.record import commands, events

ROUND = 200
OLDEST_NEWS = timedelta(days=7)
IDLE_WRITES = timedelta(minutes=1)


def begin(outbox: Outbox) -> Place:
    """From now on, all that the ledger holds so far is history."""
    while True:
        before = outbox.get("place", Place)
        seq, hash = (before.seq, before.hash) if before else (0, NO_PREV)
        if outbox.swap("place", before, place := Place(seq, hash, chain_end(outbox.store)[0], outbox.store.now())):
            return place


@translated_errors()
def watch(outbox: Outbox, about: n.About) -> bool:
    """One round. Its messages, what it has said and its place are one write. Returns whether more is waiting."""
    store, place, started = outbox.store, outbox.get("place", Place) or begin(outbox), outbox.store.now()
    head, time = head_of(store), clock.now(store)
    records, quiet = _next_records(outbox, place, started)
    last = records[-1] if records else place
    is_level = head is None or last.seq >= head.seq
    woken = [] if quiet else [id.decode() for id in store.redis.zrangebyscore(ALARMS, 0, time.timestamp(), 0, ROUND)]
    if not (records or woken) and started - place.level_at < IDLE_WRITES:
        return False
    began_at_seq = place.began_at_seq if place.seq < place.began_at_seq else None
    gates = GateRound(outbox, about, time, last.seq, quiet, began_at_seq)
    gates.look(records, woken)
    found = [*(message for record in records if not quiet for message in _told_by(record, gates)), *gates.found]
    after = Place(last.seq, last.hash, place.began_at_seq, started if is_level else place.level_at, place.round + 1)
    outbox.swap("place", place, after, [*gates.writes, *map(outbox.adding, found)])
    return not is_level or len(woken) == ROUND


def _next_records(outbox: Outbox, place: Place, now: datetime) -> tuple[list[Record], bool]:
    """A stretch of entries that are all news or all history, and whether they are history."""
    # An entry from before the watcher last reached the end was not there then, so it was imported.
    horizon = max(place.level_at - clock.SLACK, now - OLDEST_NEWS)

    def age(record: Record) -> tuple[bool, bool]:
        return record.seq <= place.began_at_seq, record.entry.time < horizon

    records: list[Record] = []
    for line in outbox.store.lines(place.seq, ROUND):
        last = records[-1] if records else place
        records.append(next_record(line, last.seq, last.hash))
    alike = list(takewhile(lambda record: age(record) == age(records[0]), records))
    return alike, bool(alike) and any(age(alike[0]))


def _told_by(record: Record, gates: GateRound) -> Iterator[n.Notification]:
    command, event, time = record.entry.request.command, record.entry.event, record.entry.time
    if isinstance(command, commands.RecordVerdict) and isinstance(event, events.VerdictRecorded):
        arms, line = gates.reader.run(command.run)
        judged = {arm: _judged(gates, command, event, arm, candidate) for arm, candidate in arms.items()}
        yield n.NewVerdict(
            time, n.AboutVerdict(*gates.place_of(command.experiment), command.run, record.seq, line, judged)
        )
    elif isinstance(command, commands.FailRun):
        line = gates.reader.run(command.run)[1]
        yield n.FailedRun(time, n.AboutRun(*gates.place_of(command.experiment), command.run, record.seq, line))
    elif isinstance(command, commands.Override) and isinstance(event, events.VerdictOverridden) and event.awaiting:
        place = gates.place_of(command.experiment)
        yield n.CosignRequest(
            time,
            n.AboutOverride(
                *place, record.hash, record.seq, event.candidate, command.disposition, event.by, event.awaiting
            ),
        )
    elif isinstance(command, commands.Decline):
        place, (candidate, owner) = gates.place_of(command.experiment), gates.reader.override(command.override)
        yield n.DeclinedCosign(time, n.AboutDecline(*place, command.override, record.seq, candidate, event.by, owner))


def _judged(
    gates: GateRound,
    command: commands.RecordVerdict,
    event: events.VerdictRecorded,
    arm: str,
    candidate: events.Candidate,
) -> n.Judged:
    finding = command.result.findings[arm]
    not_binding = event.steps[arm].reason if arm in event.steps else event.not_binding
    return n.Judged(
        candidate,
        finding.outcome,
        finding.disposition,
        "invalid" if finding.outcome == "INVALID" else not_binding,
        event.is_watch(arm),
        finding.estimate,
        finding.low,
        finding.high,
        finding.n,
        n.GATE_STATUSES[gates.reader.ruling(command.experiment, candidate).exit_status],
    )
