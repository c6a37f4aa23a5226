"""A member's own keys, and forgetting the one in this browser or in a lost one."""

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.params import JSONBody

from onrecord.server.pages.site import Asking, Site, Visiting, current_visit
from onrecord_ledger.log.chain import parse_request
from onrecord_ledger.log.keys import is_signed
from onrecord_ledger.queries.members import members
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.record.commands import Revoke, Signed


@get("/keys", sync_to_thread=True)
def keys_page(visit: Visiting) -> Response[str]:
    name, here = (visit.access.name, visit.access.key) if visit.access else (None, None)
    keys = [key for key in reversed(members(visit.reader)) if key.name == name]
    return visit.page("own_keys.html", "Your keys", keys=sorted(keys, key=lambda key: key.key != here))


@post("/keys/forget", sync_to_thread=True)
def forget(site: NamedDependency[Site], request: Asking, data: JSONBody[Signed]) -> Response[dict[str, int]]:
    """A key may revoke itself with nobody signed in. To revoke another of its member's, it must have signed in."""
    if not is_signed("request", data):
        raise NotAuthorized("the signature does not match")
    command = parse_request(data).command
    if not (isinstance(command, Revoke) and command.key and command.name == site.access(data.actor).name):
        raise Refused("the pages revoke only your own keys, one at a time")
    if command.key != data.actor and current_visit(site, request).access != site.access(data.actor):
        raise NotAuthorized("a request must be signed by the key that signed in")
    return site.submit(data)


ROUTES = (keys_page, forget)
