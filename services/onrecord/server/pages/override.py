"""Overriding and cosigning. The browser signs; the server shows what is at stake and passes the request on."""

from typing import get_args

from litestar import Response, get, post
from litestar.params import FromPath, JSONBody

from onrecord.render.context import report_context
from onrecord.render.memo import brief
from onrecord.render.parts.addresses import address
from onrecord.render.wording import ACTIONS
from onrecord.server.pages.experiment import experiment_page
from onrecord.server.pages.site import Entry, Visit, Visiting
from onrecord_ledger.log.chain import parse_request
from onrecord_ledger.queries.experiments import dossier
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.queries.overrides import cosigners_needed, newest_verdict
from onrecord_ledger.queries.window import Window
from onrecord_schemas.base import Disposition
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.record.commands import Cosign, Ground, Override, Signed
from onrecord_schemas.views import Verdict

READ_ONLY = "This browser can only read. To override, enrol it with an invitation that has the role owner."


class _Rehearsal:
    """Asks the ledger's own rules what they would do, so that the page offers only what they would accept."""

    def __init__(self, visit: Visit) -> None:
        self._reader = visit.reader
        self._site = visit.site
        self._key = visit.access.key if visit.access else None
        self.refusal = ""

    def signers(self, command: Override | Cosign) -> tuple[str, ...] | None:
        """Who else would have to sign; or None, where the command would be refused."""
        try:
            self._site.require_writable()
            if self._key is None:
                raise NotAuthorized(READ_ONLY)
            return cosigners_needed(self._reader, self._key, command)
        except Refused as error:
            self.refusal = str(error)
            return None

    def choices(self, verdict: Verdict) -> dict[Disposition, str]:
        tried = {item: self.signers(Override(verdict.experiment, verdict.hash, item, "rehearsal")) for item in ACTIONS}
        return {
            item: f"{ACTIONS[item]} (once cosigned by {', '.join(others)})" if others else ACTIONS[item]
            for item, others in tried.items()
            if others is not None
        }


@get("/experiments/{id:str}/override", sync_to_thread=True)
def override_page(visit: Visiting, id: FromPath[str], verdict: Entry = None) -> Response[str]:
    window, rehearsal = Window(visit.reader), _Rehearsal(visit)
    record, head = dossier(window, id), head_of(window)
    waiting = [item for item in record.overrides if rehearsal.signers(Cosign(id, item.hash)) is not None]
    cited = [item.seq for item in record.verdicts if waiting and item.hash == waiting[-1].verdict]
    seq = verdict or next(iter(cited), None) or (newest_verdict(window, id, {}).seq if record.verdict else None)
    about = report_context(window, id, seq, address=address(id))
    judged = about.verdict
    choices = rehearsal.choices(judged) if judged else {}
    return experiment_page(
        visit,
        id,
        "override.html",
        "Override",
        memo=brief(about),
        verdict=judged,
        arms={arm: about.arms[arm] for arm in about.of_verdict.challengers} if about.of_verdict else {},
        waiting=[item for item in waiting if judged and item.verdict == judged.hash],
        choices=choices,
        refusal=rehearsal.refusal if judged else "There is no verdict to override yet.",
        grounds=get_args(Ground),
        head=head,
    )


@post("/requests", sync_to_thread=True)
def signed_request(visit: Visiting, data: JSONBody[Signed]) -> Response[dict[str, int]]:
    if visit.access is None or data.actor != visit.access.key:
        raise NotAuthorized("a request must be signed by the key that signed in")
    if not isinstance(parse_request(data).command, Override | Cosign):
        raise Refused("the pages send only overrides and cosignatures")
    return visit.site.submit(data)


ROUTES = (override_page, signed_request)
