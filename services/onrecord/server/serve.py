"""`onrecord serve`: the API, the pages, the gateway and a worker, in one process."""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn

from onrecord.client import Client
from onrecord.client.local import upgrade_if_due
from onrecord.client.settings import Location
from onrecord.client.signed_calls import is_loopback, origin_of
from onrecord.server import pages, streams
from onrecord.server.api import api_routers
from onrecord.server.context import Service
from onrecord.server.gateway import Gateway
from onrecord.server.notifications.addresses import configured
from onrecord.server.notifications.notifier import Notifier
from onrecord.server.own_redis import keep_running, own_redis
from onrecord.server.pages.auditor import Auditor
from onrecord.server.process import run_until_signalled, together
from onrecord.server.watch import watch_for_unfinished
from onrecord.server.web import bind, serve_http, web_app, web_server
from onrecord_schemas.errors import Refused
from onrecord_schemas.notifications import About
from onrecord_workers.consumer.groups import Consumer, Timing
from onrecord_workers.consumer.sandbox import JobLimits
from onrecord_workers.consumer.worker import KeySource, require_worker, work

# Threads mostly wait for Redis, and callers that wait together share one write.
THREADS = 32


@dataclass(frozen=True)
class Options:
    host: str
    port: int
    urls: tuple[str, ...]
    tls_certificate: Path | None
    tls_key: Path | None
    rate: int
    workers: int
    audit_hours: float
    limits: JobLimits
    timing: Timing


def audiences_of(options: Options, port: int) -> list[str]:
    """The addresses by which callers reach the service, the usual one first."""
    given = [origin_of(url) for url in options.urls]
    if not is_loopback(options.host):
        if not given:
            raise Refused("to listen beyond loopback, name the https:// address that callers will use, with --url")
        return given
    scheme, host = (
        "https" if options.tls_certificate else "http",
        f"[{options.host}]" if ":" in options.host else options.host,
    )
    return given + [origin_of(f"{scheme}://{name}:{port}") for name in (host, "localhost")]


def serve(location: Location, key: KeySource, options: Options, announce: Callable[[str, str], None]) -> None:
    """Until Ctrl-C or SIGTERM. `announce` gets the service's URL and the ledger's id once callers can connect."""
    if location.transport == "http":
        raise Refused("ONRECORD_LEDGER names a service; to run one, set it to a folder or a Redis URL")
    if location.transport == "git":
        raise Refused("a ledger in git is not served; `onrecord ui` shows it, and `export` and `import` move it")
    addresses = configured()
    with ExitStack() as stack:
        listener = stack.enter_context(bind(options.host, options.port))
        audiences = audiences_of(options, listener.getsockname()[1])
        own = stack.enter_context(own_redis(location, key())) if location.transport == "folder" else None
        if own is None:
            with closing(location.store()) as store, Client(location.address, key=key()) as client:
                upgrade_if_due(store)
                store.check_evidence()
                client.create()
        service = Service(own.url if own else location.address, key, options.limits)
        stack.enter_context(closing(service.store))
        service.store.require_safe()
        require_worker(service.store, key())
        notifier = Notifier(
            service.store,
            About(service.ledger_id, audiences[0]),
            addresses,
            audit_hours=options.audit_hours,
            audit_memory_mib=options.limits.memory_mib,
            lease_seconds=options.timing.reclaim_seconds,
        )
        auditor = Auditor(notifier.audited, notifier.audits.last, notifier.audits.sightings)
        site = pages.router(service.writer, auditor=auditor)
        app = web_app(*api_routers(service, audiences, options.rate), site, rate=options.rate)
        server = web_server(app, options.tls_certificate, options.tls_key)
        announce(audiences[0], service.ledger_id)
        others = [notifier.run(), *([keep_running(own)] if own else [])]
        run_until_signalled(_run(service, options, server, listener, *others))


async def _run(
    service: Service,
    options: Options,
    server: uvicorn.Server,
    listener: socket.socket,
    *others: Coroutine[Any, Any, None],
) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    gateway = Consumer(service.url, streams.INBOX, streams.GATEWAYS_GROUP, Gateway(service), options.timing)
    workers = (work(service.url, service.key, options.limits, options.timing) for _ in range(options.workers))
    async with service.sandbox:
        watch = watch_for_unfinished(service.store)
        await together(serve_http(server, listener), service.feed.run(), gateway.run(), watch, *workers, *others)
