"""What the API and the pages share: limits, errors, the request log, and the server."""

import asyncio
import errno
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from litestar import Litestar, Request, Response, Router
from litestar.exceptions import HTTPException
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from onrecord.server.process import run_until_signalled
from onrecord.server.rates import DEFAULT_RATE, RateLimit
from onrecord_schemas.errors import OnrecordError, Refused
from onrecord_schemas.messages import Problem, ProblemKind
from onrecord_schemas.problems import KINDS, problem_of

MAX_BODY_BYTES = 4 * 2**20
MAX_FORM_PARTS = 100
MAX_CONNECTIONS = 2_000
GRACE_SECONDS = 5

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_KINDS: dict[int, ProblemKind] = {status: kind for kind, (_, status) in KINDS.items()}

log = logging.getLogger("onrecord")


def problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    headers: dict[str, str] = {}
    if isinstance(error, RecursionError):
        error = Refused("the body is nested too deeply")
    if isinstance(error, OnrecordError):
        problem = problem_of(error)
        status = KINDS[problem.kind][1]
    elif isinstance(error, HTTPException) and (error.status_code < 500 or "disconnected" in error.detail):
        status, headers = error.status_code if error.status_code < 500 else 400, error.headers or {}
        fields = error.extra if isinstance(error.extra, list) else []
        detail = "; ".join(f"{field.get('key')}: {field.get('message')}" for field in fields) or error.detail
        detail = "the request needs a body" if detail == "data: 'data'" else detail.removeprefix("data: ")
        problem = Problem(_KINDS.get(status, "refused"), problem_of(Refused(detail)).message)
    else:
        log.error("bug", exc_info=error)
        problem, status = Problem("bug", "the service failed; its log has the cause"), 500
    return Response(problem, status_code=status, headers=_HEADERS.get(status, headers))


def web_app(*routers: Router, rate: float = DEFAULT_RATE) -> Litestar:
    """Each router checks its own callers. `rate` is the requests a second that one address may make."""
    limit = RateLimit(rate)

    def watched(app: ASGIApp) -> ASGIApp:
        async def call(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.monotonic()

            async def logged(message: Message) -> None:
                if message["type"] == "http.response.start":
                    _log_request(scope, message["status"], time.monotonic() - started)
                await send(message)

            await app(scope, receive, logged)

        return call

    def limited(app: ASGIApp) -> ASGIApp:
        async def call(scope: Scope, receive: Receive, send: Send) -> None:
            limit.take((scope["client"] or ("",))[0])
            await app(scope, receive, send)

        return call

    app = Litestar(
        list(routers),
        middleware=[limited],
        exception_handlers={Exception: problem_response, 500: problem_response},
        request_max_body_size=MAX_BODY_BYTES,
        multipart_form_part_limit=MAX_FORM_PARTS,
        openapi_config=None,
        logging_config=None,
    )
    app.asgi_handler = watched(app.asgi_handler)
    return app


def _log_request(scope: Scope, status: int, seconds: float) -> None:
    # The route and not the path, which can hold whatever a caller pasted into it.
    fields = {"method": scope.get("method"), "route": scope.get("path_template"), "status": status}
    log.info("request", extra={**fields, "by": scope["state"].get("member"), "seconds": round(seconds, 4)})


def bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno or 0) if error.errno in errno.errorcode else "no such address"
        raise Refused(f"cannot listen on {host} port {port} ({reason}); choose another --port") from error


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process has more to wind down than this server, and handles signals itself."""
        yield


def web_server(app: Litestar, certificate: Path | None = None, private_key: Path | None = None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=GRACE_SECONDS,
        ssl_certfile=certificate,
        ssl_keyfile=private_key,
    )
    try:
        config.load()
    except OSError as error:
        raise Refused(f"{certificate} and its key cannot be used for TLS: {error}") from error
    return _Server(config)


async def serve_http(server: uvicorn.Server, listener: socket.socket) -> None:
    """Until it is cancelled. Requests in progress then have a few seconds to finish."""
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving


def listen(app: Litestar, listener: socket.socket) -> None:
    """Serves on a socket from `bind` until Ctrl-C or SIGTERM."""
    run_until_signalled(serve_http(web_server(app), listener))
