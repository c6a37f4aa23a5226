"""What the pages keep between requests, who is asking, and how every answer is sent."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, TypeVar
from urllib.parse import urlencode

from litestar import Request, Response
from litestar.di import NamedDependency
from litestar.params import QueryParameter

from onrecord.client.trust import Notice, notice_of
from onrecord.render.html import environment
from onrecord.server.pages.auditor import Auditor
from onrecord.server.pages.local import LocalEntry
from onrecord.server.pages.sessions import Sessions
from onrecord.server.read_roles import CASE_ROLES, VERDICT_ROLES
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.ledger import claimed_ledger_id, damage_in, head_of
from onrecord_ledger.queries.members import require_role, valid_key
from onrecord_ledger.stores import LedgerReader, chain_end, clocks
from onrecord_ledger.writer import Precondition, Writer
from onrecord_schemas.errors import NotAuthorized
from onrecord_schemas.record.commands import Signed
from onrecord_schemas.views import Audit, KeyView
from onrecord_schemas.words import called
from onrecord_workers.progress import Progress

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

# A date passes and evidence is lost without any entry. This divides a day, so the mark changes at midnight.
RECHECK_SECONDS = 30

T = TypeVar("T")
Asking = Request[Any, Any, Any]
Entry = Annotated[int | None, QueryParameter(ge=1, le=2**53)]


class SignInNeeded(NotAuthorized):
    pass


@dataclass
class Site:
    ledger: Writer
    local: LocalEntry | None
    sessions: Sessions = field(default_factory=Sessions)
    auditor: Auditor = field(default_factory=Auditor)

    @cached_property
    def ledger_id(self) -> str:
        """From the chain, so that the pages open on a ledger whose projections are damaged."""
        return claimed_ledger_id(self.ledger.reader) or ""

    def cookie(self, request: Asking) -> str:
        """Cookies are shared among a host's ports, and a browser's keys are not."""
        return f"onrecord-{self.ledger_id[:16]}-{request.url.port or 0}"

    def access(self, key: str) -> KeyView:
        """Read from the ledger at every request, so that a revocation takes effect at once."""
        return valid_key(self.ledger.reader, key, VERDICT_ROLES)

    def require_writable(self) -> None:
        if self.local and self.local.read_only:
            raise NotAuthorized("these pages were started read-only")

    def submit(self, signed: Signed, precondition: Precondition | None = None) -> Response[dict[str, int]]:
        self.require_writable()
        return answer({"seq": self.ledger.submit(signed, precondition=precondition).seq})

    def verify(self, progress: Progress) -> Audit:
        from onrecord_workers.audit import Anchors, audit
        from onrecord_workers.audit.live import Live

        if self.local:
            return self.local.verify(progress)
        return audit(Live(self.ledger), Anchors(remembered=self.auditor.sightings()), progress=progress)

    def check(self) -> None:
        """Refuses a ledger whose projections and chain disagree."""
        if self.local:
            self.local.check()
        else:
            head_of(self.ledger.reader)

    def damage(self) -> str | None:
        return damage_in(self.check)


@dataclass
class Visit:
    """A signed-in request. A guest has no `access`: they came by the local link, and may read everything."""

    site: Site
    request: Asking
    access: KeyView | None
    mark_before: str = ""

    @property
    def reader(self) -> LedgerReader:
        self.site.check()
        return self.site.ledger.reader

    def notice(self) -> Notice | None:
        return notice_of(self.site.ledger.reader, self.site.auditor.last(), self.site.damage())

    def require_cases(self) -> None:
        if self.access:
            require_role(self.access, CASE_ROLES)

    def mark(self) -> str:
        """Changes whenever any page might: an entry of one experiment can shut the gate of another."""
        length, newest = chain_end(self.site.ledger.reader)
        return f"{length} {digest(newest)} {self.site.auditor.mark} {clocks.own_time().timestamp() // RECHECK_SECONDS}"

    def url(self, path: str = "", **changes: object) -> str:
        """This address with other query parameters. None takes one out."""
        query = {name: value for name, value in {**self.request.query_params, **changes}.items() if value}
        return f"{path}?{urlencode(query)}"

    def page(self, template: str, title: str, **context: object) -> Response[str]:
        return render(template, title, 200, visit=self, **context)


def current_visit(site: NamedDependency[Site], request: Asking) -> Visit:
    visitor = site.sessions.visitor(request.cookies.get(site.cookie(request), ""))
    if visitor is None:
        raise SignInNeeded("sign in first")
    try:
        access = site.access(visitor.key) if visitor.key else None
    except NotAuthorized as refusal:
        raise SignInNeeded(str(refusal)) from refusal
    request.state["member"] = access.name if access else None
    visit = Visit(site, request, access)
    # Taken before the page reads anything, so that what is written meanwhile counts as a change.
    visit.mark_before = visit.mark()
    return visit


Visiting = NamedDependency[Visit]


def answer(content: T, status: int = 200, media_type: str = "application/json") -> Response[T]:
    return Response(content, status_code=status, media_type=media_type, headers=HEADERS)


def render(template: str, title: str, status: int = 200, **context: object) -> Response[str]:
    defaults = {"visit": None, "experiment": None, "older": None, "title": title, "called": called}
    return answer(
        environment("onrecord.server.pages").get_template(template).render(defaults | context), status, "text/html"
    )
