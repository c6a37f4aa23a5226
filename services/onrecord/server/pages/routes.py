"""The router: which requests are let in at all, static files, and failures as pages."""

from functools import cache
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from litestar import Response, Router, get
from litestar.connection import ASGIConnection
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler
from litestar.params import FromPath

from onrecord.render.html import stylesheet
from onrecord.server.pages import audit, cases, experiment, listing, override, own_keys, registers, signin
from onrecord.server.pages.auditor import Auditor
from onrecord.server.pages.local import LocalEntry
from onrecord.server.pages.site import HEADERS, Asking, SignInNeeded, Site, Visiting, answer, current_visit, render
from onrecord.server.web import problem_response
from onrecord_ledger.writer import Writer
from onrecord_schemas.errors import Lost, NotAuthorized, NotFound, Tampered, Unreachable

MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def router(ledger: Writer, local: LocalEntry | None = None, auditor: Auditor | None = None) -> Router:
    site = Site(ledger, local, auditor=auditor or (Auditor(recall=local.last_audit) if local else Auditor()))

    def admit(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
        host = connection.headers.get("host", "")
        # A page on another site can point its own name at this machine, but cannot change the name that it sends.
        if local and host not in local.hosts:
            raise NotAuthorized("these pages answer only at the address that `onrecord ui` printed")
        if connection.scope.get("method") == "POST" and not _from_our_page(connection, host):
            raise NotAuthorized("this request did not come from one of these pages")

    def failure(request: Asking, error: Exception) -> Response[Any]:
        problem = problem_response(request, error)
        status = problem.status_code or 500
        if request.method != "GET":
            problem.headers.update(HEADERS)
            return problem
        if isinstance(error, SignInNeeded):
            return signin.sign_in_page(site, HTTPStatus.UNAUTHORIZED)
        damaged = isinstance(error, Tampered)
        title = "The ledger does not verify" if damaged else HTTPStatus(status).phrase.capitalize()
        title = "Evidence is lost" if isinstance(error, Lost) else title
        damaged |= isinstance(error, Unreachable)
        damaged &= request.url.path != "/audit"
        return render("problem.html", title, status, message=problem.content.message, damaged=damaged)

    modules = (signin, own_keys, listing, experiment, cases, override, registers, audit)
    return Router(
        "/",
        route_handlers=[static, changes, missing, *(route for module in modules for route in module.ROUTES)],
        dependencies={
            "site": Provide(lambda: site, sync_to_thread=False),
            "visit": Provide(current_visit, sync_to_thread=True),
        },
        guards=[admit],
        exception_handlers={Exception: failure, 500: failure},
        include_in_schema=False,
    )


def _from_our_page(connection: ASGIConnection[Any, Any, Any, Any], host: str) -> bool:
    """A browser sets both headers itself, and no script can change them. The first also holds behind a proxy."""
    if (site := connection.headers.get("sec-fetch-site")) is not None:
        return site == "same-origin"
    return bool(host) and connection.headers.get("origin", "").partition("://")[2] == host


@cache
def _assets() -> dict[str, bytes]:
    own = {file.name: file.read_bytes() for file in files("onrecord.server.pages").joinpath("static").iterdir()}
    return own | {"memo.css": stylesheet().encode()}


@get("/static/{name:str}", sync_to_thread=False)
def static(name: FromPath[str]) -> Response[bytes]:
    if name not in _assets():
        raise NotFound("there is no such file")
    response = answer(_assets()[name], media_type=MEDIA_TYPES[name.rpartition(".")[2]])
    response.set_header("Cache-Control", "max-age=300")
    return response


@get("/changes", sync_to_thread=True)
def changes(visit: Visiting) -> Response[str]:
    return answer(visit.mark_before, media_type="text/plain")


@get("/{rest:path}", sync_to_thread=False)
def missing() -> None:
    raise NotFound("there is no page at this address")
