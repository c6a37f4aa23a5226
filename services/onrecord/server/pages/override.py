"""Overriding, cosigning and declining. The browser signs; the server shows what is at stake and passes it on."""

from typing import get_args

from litestar import Response, get, post
from litestar.params import FromPath, FromQuery, JSONBody

from onrecord.render.context import ReportContext, report_context
from onrecord.render.memo import brief
from onrecord.render.parts.addresses import address
from onrecord.render.wording import ACTIONS
from onrecord.server.pages.experiment import awaiting, citing, experiment_page
from onrecord.server.pages.site import Entry, Visit, Visiting
from onrecord.server.pages.stakes import is_on_record, outdates, stakes, state_of
from onrecord_ledger.log.chain import parse_request
from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.queries.overrides import cosign_requests, cosigners_needed, newest_verdict, newest_verdict_on
from onrecord_ledger.queries.plans import plan
from onrecord_ledger.queries.signing import newest_override, objections
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.base import Disposition
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.plan import Identity
from onrecord_schemas.record.commands import Cosign, Decline, Ground, Override, Signed
from onrecord_schemas.views import Verdict

READ_ONLY = "This browser can only read. To override, enrol it with an invitation that has the role owner."
UNSEEN = "the record changed just before you signed, so nothing was recorded; read what changed, and sign again"
CANDIDATES_OFFERED = 20


class _Rehearsal:
    """Asks the ledger's own rules what they would do, so that the page offers only what they would accept."""

    def __init__(self, visit: Visit) -> None:
        self._reader = visit.reader
        self._site = visit.site
        self._key = visit.access.key if visit.access else None
        self.refusal = "There is no verdict to override yet."
        self.is_authorized = True

    def signers(self, command: Override | Cosign) -> tuple[str, ...] | None:
        """Who else would have to sign; or None, where the command would be refused."""
        try:
            self._site.require_writable()
            if self._key is None:
                raise NotAuthorized(READ_ONLY)
            return cosigners_needed(self._reader, self._key, command)
        except Refused as error:
            self.refusal, self.is_authorized = str(error), not isinstance(error, NotAuthorized)
            return None

    def choices(self, verdict: Verdict) -> dict[Disposition, str]:
        tried = {
            item: self.signers(Override(verdict.experiment, verdict.hash, item, "rehearsal", arm=verdict.arm))
            for item in ACTIONS
        }
        return {
            item: f"{ACTIONS[item]} (once cosigned by {', '.join(others)})" if others else ACTIONS[item]
            for item, others in tried.items()
            if others is not None
        }


def _newest_on(reader: LedgerReader, about: ReportContext) -> ReportContext:
    """The address names a candidate by any of its verdicts, and only the newest can be overridden."""
    if about.verdict is None:
        return about
    id = about.plan.id
    newest = newest_verdict_on(reader, id, about.verdict.candidate)
    is_newest = newest.seq == about.verdict.seq
    return about if is_newest else report_context(reader, id, newest.seq, arm=newest.arm, address=address(id))


def _chosen(visit: Visit, id: str, seq: int | None, arm: str | None, cosign: int | None) -> ReportContext:
    """With nothing named, a request that waits for this member comes before the newest candidate."""
    reader = visit.reader
    requests = [one for one in cosign_requests(reader, id) if one.seq == cosign] or awaiting(visit, id)
    if requests and (cosign or not (seq or arm)):
        seq, arm = requests[0].verdict, requests[0].arm
    return _newest_on(reader, report_context(reader, id, seq, arm=arm, address=address(id)))


def _candidates(about: ReportContext) -> dict[str, str]:
    """Those of the newest verdicts, and the address of each one's form."""
    found: dict[str, str] = {}
    rivals = [(about.verdict.seq, arm, about.arms[arm]) for arm in about.verdict.rivals] if about.verdict else []
    others = [(one.seq, one.arm, one.candidate) for one in reversed(about.dossier.verdicts)]
    for seq, arm, candidate in (*rivals, *others):
        found.setdefault(str(candidate), citing(seq, arm))
    return dict(list(found.items())[:CANDIDATES_OFFERED])


@get("/experiments/{id:str}/override", sync_to_thread=True)
def override_page(
    visit: Visiting, id: FromPath[str], verdict: Entry = None, arm: FromQuery[str] = "", cosign: Entry = None
) -> Response[str]:
    reader, rehearsal = visit.reader, _Rehearsal(visit)
    head, current = head_of(reader), plan(reader, id)
    per_run = sorted({name for key in current.challengers for name in current.arms[key].per_run})
    identity: Identity = {key: value for key in per_run if (value := visit.request.query_params.get(f"identity.{key}"))}
    unknown = ""
    if identity:
        try:
            verdict, _, arm = newest_verdict(reader, id, identity, arm or None)
        except Refused as error:
            unknown = str(error)
    about = _chosen(visit, id, verdict, arm or None, cosign)
    judged = None if unknown else about.verdict
    written = newest_override(reader, about.dossier, about.stands.candidate)
    is_asked = written and written.waiting and rehearsal.signers(Cosign(id, written.hash)) is not None
    choices, at_stake = (rehearsal.choices(judged), stakes(reader, about, written)) if judged else ({}, {})
    return experiment_page(
        visit,
        id,
        "override.html",
        "Override",
        cited=citing(judged.seq, judged.arm) if judged else "",
        memo=brief(about),
        verdict=judged,
        candidates=_candidates(about),
        per_run=per_run,
        identity=identity,
        unknown=unknown,
        written=written,
        objections=objections(reader, id, about.stands.candidate),
        is_asked=is_asked,
        state_of=state_of,
        outdates=outdates,
        is_owner=judged and rehearsal.is_authorized and visit.access and visit.access.name == about.dossier.owner,
        choices=choices,
        refusal=rehearsal.refusal,
        actions=ACTIONS,
        grounds=get_args(Ground),
        stakes=at_stake,
        seen=id_of(at_stake),
        head=head,
    )


@post("/requests", sync_to_thread=True)
def signed_request(
    visit: Visiting, data: JSONBody[Signed], verdict: Entry = None, arm: FromQuery[str] = "", seen: FromQuery[str] = ""
) -> Response[dict[str, int]]:
    """`seen` is the hash of what the signer's page said was at stake for the candidate of that verdict and arm."""
    if visit.access is None or data.actor != visit.access.key:
        raise NotAuthorized("a request must be signed by the key that signed in")
    if not isinstance(command := parse_request(data).command, Override | Cosign | Decline):
        raise Refused("the pages send only overrides, and the answers of those who are asked to cosign")
    signer = visit.access.name

    def require_seen() -> int | None:
        about = _newest_on(visit.reader, report_context(visit.reader, command.experiment, verdict, arm=arm or None))
        written = newest_override(visit.reader, about.dossier, about.stands.candidate)
        against = objections(visit.reader, command.experiment, about.stands.candidate)
        if written and is_on_record(command, signer, written, against):
            return written.seq
        if seen != id_of(stakes(visit.reader, about, written)) and not isinstance(command, Decline):
            raise Refused(UNSEEN)
        return None

    return visit.site.submit(data, require_seen if seen else None)


ROUTES = (override_page, signed_request)
