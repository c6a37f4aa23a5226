"""Reading earlier runs' evidence from a ledger, and no more of it than a verdict needs."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.lost import profile_on_record, same_cases_as, stored_evidence
from onrecord_ledger.queries.runs import RunToJudge, recorded_cases
from onrecord_ledger.stores import EvidenceUnreachable, LedgerReader, Store
from onrecord_schemas.errors import Lost
from onrecord_schemas.plan import BASELINE
from onrecord_schemas.record.commands import Clash
from onrecord_schemas.record.tasks import Comparison
from onrecord_workers.evidence import Evidence
from onrecord_workers.evidence.ids import StoredIds
from onrecord_workers.evidence.profile import case_ids, id_list
from onrecord_workers.trials.judging import evidence_loader, find_clashes


class StoredEvidence:
    """A partial read counts only if it matches the hash of the case ids that the chain holds."""

    def __init__(self, store: Store, reader: LedgerReader) -> None:
        self._store, self._reader = store, reader
        self.load = evidence_loader(partial(stored_evidence, reader))

    def load_ids(self, hash: str) -> Evidence:
        recorded = recorded_cases(self._reader, hash)
        # Under a case list, the hash on record leaves out stray rows, which a clash does not.
        if recorded and not recorded.has_list:
            with suppress(ValueError):
                ids = self._ids(hash).whole().ids
                if digest(ids.data) == recorded.hash:
                    return Evidence(ids, {})
        return self.load(hash)

    def clashes(self, run: RunToJudge, own: Evidence) -> dict[str, Clash | None]:
        """Each challenger's first clash. Raises `Lost` only if a lost run could change that."""
        with suppress(Lost):
            return find_clashes(run, own, self.load, self.load_ids)
        return {arm: self._clash_despite_losses(run, own, arm) for arm in run.tasks}

    def _clash_despite_losses(self, run: RunToJudge, own: Evidence, arm: str) -> Clash | None:
        task, found = run.tasks[arm], None
        unsettled: dict[Clash, Lost] = {}
        for one in task.comparisons:
            try:
                alone = run._replace(tasks={arm: replace(task, comparisons=(one,))})
                clashes: bool | None = find_clashes(alone, own, self.load, self.load_ids)[arm] is not None
            except Lost as error:
                if (clashes := self._settled_by_the_chain(run, own, arm, one)) is None:
                    unsettled.setdefault(one.clash, error)
            if clashes:
                unsettled.pop(found := one.clash, None)
                break
        if unsettled:
            raise next(iter(unsettled.values()))
        return found

    def _settled_by_the_chain(self, run: RunToJudge, own: Evidence, arm: str, one: Comparison) -> bool | None:
        """What reading the lost run would say, where that is certain. A guess would buy a second try with a loss."""
        if (lost := profile_on_record(self._reader, evidence := str(one.evidence))) is None:
            return None
        then, now = lost.fingerprints, run.profile.fingerprints
        pairs = ((BASELINE, BASELINE), (one.arm, arm))
        # A fingerprint covers its arm's units, so one in common shows that the arm has the very same.
        same_arms = all(set(then.get(old, {}).values()) & set(now.get(new, {}).values()) for old, new in pairs)
        if one.test == "assignment" and same_arms:
            return True
        for hash in same_cases_as(self._reader, evidence) if lost.baseline_count else ():
            with suppress(Lost):
                if not self.load_ids(hash).ids.count_among(set(own.ids.data.split(b"\0")[:-1])):
                    return False
                return True if one.test == "cases" else None
        return None

    def overlaps(self, run: RunToJudge, own: Evidence) -> dict[str, int | None]:
        """The cases shared with each recent case set, up to the first that shares any, which gives the family.

        These counts decide nothing, so one that cannot be checked is left out, and is then no claim to verify.
        """
        wanted = id_list(own) if run.recent else []
        overlaps: dict[str, int | None] = {}
        for hash in run.recent or ():
            if (recorded := recorded_cases(self._reader, hash)) is None:
                continue
            with suppress(ValueError, IndexError, EvidenceUnreachable):
                stored = self._ids(hash)
                if stored.is_worth_probing and not stored.may_hold(wanted):
                    continue
                if digest((ids := case_ids(stored.whole())).data) == recorded.hash:
                    overlaps[hash] = ids.count_among(set(wanted))
            if overlaps.get(hash):
                break
        return overlaps

    def _ids(self, hash: str) -> StoredIds:
        return StoredIds(partial(self._store.blob_part, hash))
