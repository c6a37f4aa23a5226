"""The HTTP API. Everything but the two health checks needs a credential."""

from collections.abc import Collection
from functools import cache
from typing import Any

from litestar import Response, Router, get

from onrecord.service.api import commands, events, queries, store
from onrecord.service.api.callers import ApiRequest, Doorkeeper
from onrecord.service.context import Service
from onrecord.service.specifications import describe_http
from onrecord_ledger.projection import position_of
from onrecord_schemas.errors import OnrecordError


@get("/metrics", media_type="text/plain", sync_to_thread=True)
def scrape_metrics(request: ApiRequest) -> str:
    """Prometheus metrics."""
    request.user.store()
    return request.user.service.metrics.text().decode()


@get("/api/openapi.json", sync_to_thread=True)
def show_openapi(request: ApiRequest) -> dict[str, Any]:
    """This document."""
    request.user.store()
    return openapi()


_CLOSED = [*queries.HANDLERS, *commands.HANDLERS, *store.HANDLERS, events.follow_entries, scrape_metrics, show_openapi]


@cache
def openapi() -> dict[str, Any]:
    return describe_http(_CLOSED)


def api_routers(service: Service, audiences: Collection[str], rate: float) -> list[Router]:
    @get("/healthz")
    async def health() -> dict[str, bool]:
        return {"ok": True}

    @get("/readyz", sync_to_thread=True)
    def readiness() -> Response[dict[str, bool]]:
        try:
            service.store.require_safe()
            ready = position_of(service.store) is not None
        except OnrecordError:
            ready = False
        return Response({"ok": ready}, status_code=200 if ready else 503)

    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    doorkeeper = Doorkeeper(service, audiences, rate)
    # Litestar copies a router deeply, and the service with it unless that is behind a function.
    closed = Router("/", route_handlers=_CLOSED, middleware=[lambda app: doorkeeper(app)], response_headers=headers)
    return [closed, Router("/", route_handlers=[health, readiness])]
