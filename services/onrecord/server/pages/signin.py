"""Enrolling a browser's key, and signing in with it. The server sees signatures, and never a private key."""

from contextlib import suppress

import msgspec
from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.params import JSONBody

from onrecord.server.pages.sessions import SESSION_SECONDS, Visitor
from onrecord.server.pages.site import Asking, Site, answer, render
from onrecord.server.read_roles import VERDICT_ROLES
from onrecord_ledger.log.chain import parse_request
from onrecord_ledger.log.keys import is_signed
from onrecord_ledger.queries.members import known_key, require_role, valid_key
from onrecord_schemas.base import Label, Message
from onrecord_schemas.errors import NotAuthorized, Refused, Tampered, Unreachable
from onrecord_schemas.record.commands import Rotate, Signed
from onrecord_schemas.views import KeyView


class Proof(Message, frozen=True):
    """What a browser signs to show that it holds a key. `link` is the secret of the local link."""

    challenge: Label
    link: Label | None = None


class Holder(msgspec.Struct):
    """The member that a key belongs to, why it cannot be used, and whether the local link stands for them."""

    name: str | None
    started_ui: bool
    refusal: str | None = None


def sign_in_page(site: Site, status: int = 200) -> Response[str]:
    return render("sign_in.html", "Sign in", status, ledger=site.ledger_id, local=site.local is not None)


@get("/sign-in", sync_to_thread=True)
def sign_in(site: NamedDependency[Site]) -> Response[str]:
    return sign_in_page(site)


@post("/sign-in/challenge", sync_to_thread=False)
def challenge(site: NamedDependency[Site]) -> Response[Proof]:
    return answer(Proof(site.sessions.challenge()))


@post("/sign-in/enrol", sync_to_thread=True)
def enrol(site: NamedDependency[Site], data: JSONBody[Signed]) -> Response[dict[str, int]]:
    """An invitation names the browser's key as its successor."""
    reader = site.ledger.reader
    known = known_key(reader, data.actor) if is_signed("request", data) else None
    if not (known and known.credential == "invitation" and isinstance(parse_request(data).command, Rotate)):
        raise NotAuthorized("that is not an invitation to this ledger")
    # An invitation is not used up on a key that could then open no page.
    invited = valid_key(reader, data.actor)
    require_role(msgspec.structs.replace(invited, credential="key"), VERDICT_ROLES)
    return site.submit(data)


@post("/sign-in/member", sync_to_thread=True)
def member(site: NamedDependency[Site], data: JSONBody[Signed]) -> Response[Holder]:
    """Whose a key or an invitation is, so that a browser can say so before it uses one. It opens no session."""
    site.sessions.spend(_proof(data).challenge)
    known = known_key(site.ledger.reader, data.actor)
    holder = Holder(known.name if known else None, started_ui=bool(site.local and site.local.is_users(data.actor)))
    try:
        _require_known(site, data.actor)
        valid_key(site.ledger.reader, data.actor)
    except NotAuthorized as refusal:
        holder.refusal = str(refusal)
    return answer(holder)


@post("/sign-in", sync_to_thread=True)
def open_session(site: NamedDependency[Site], request: Asking, data: JSONBody[Signed]) -> Response[dict[str, object]]:
    proof = _proof(data)
    if proof.link is None:
        _require_known(site, data.actor)
    access = site.access(data.actor) if proof.link is None else _by_link(site, proof.link, data.actor)
    site.sessions.spend(proof.challenge)
    visitor, cookie = Visitor(access.key if access else None), site.cookie(request)
    # A browser has one user at a time. A guest's sessions have no key by which a sign-out could find them later.
    if access is None or site.sessions.visitor(request.cookies.get(cookie, "")) != visitor:
        site.sessions.close(request.cookies.get(cookie, ""))
    response: Response[dict[str, object]] = answer({"name": access.name if access else None})
    secure = request.headers.get("origin", "").startswith("https:")
    # Lax, so that a link from a chat or a pull request opens its page. Nothing is changed by a GET.
    response.set_cookie(
        cookie, site.sessions.open(visitor), SESSION_SECONDS, secure=secure, httponly=True, samesite="lax"
    )
    return response


def _proof(data: Signed) -> Proof:
    if not is_signed("access", data):
        raise NotAuthorized("the signature does not match")
    try:
        return msgspec.json.decode(data.body, type=Proof)
    except msgspec.DecodeError as error:
        raise Refused(f"that is not a sign-in: {error}") from error


def _require_known(site: Site, key: str) -> None:
    if known_key(site.ledger.reader, key) is None:
        raise NotAuthorized("the ledger that is now at this address does not know this key")


def _by_link(site: Site, link: str, key: str) -> KeyView | None:
    """The link stands for whoever started `onrecord ui`, so it never signs in with another member's key."""
    if site.local is None:
        raise NotAuthorized("this service has no local link; enrol with an invitation")
    site.local.spend(link)
    # On a damaged ledger, the link still lets a guest in.
    with suppress(NotAuthorized, Tampered, Unreachable):
        if site.local.is_users(key) or site.local.enrol(key):
            return site.access(key)
    return None


@post("/sign-out", sync_to_thread=True)
def sign_out(site: NamedDependency[Site], request: Asking) -> Response[dict[str, bool]]:
    site.sessions.close(request.cookies.get(site.cookie(request), ""))
    response: Response[dict[str, bool]] = answer({})
    response.delete_cookie(site.cookie(request))
    return response


ROUTES = (sign_in, challenge, enrol, member, open_session, sign_out)
