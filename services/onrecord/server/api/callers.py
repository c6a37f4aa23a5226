"""Who is calling: the holder of an API token, or a key that signed this very request."""

import asyncio
import base64
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec
from blake3 import blake3
from litestar import Request
from litestar.types import ASGIApp, Receive, ReceiveMessage, Scope, Send

from onrecord.client.signed_calls import SCHEME
from onrecord.server.context import Service
from onrecord.server.rates import RateLimit
from onrecord_ledger.log.keys import Key, is_signed
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.queries.members import known_key, require_role, valid_key
from onrecord_ledger.stores.redis import RedisStore
from onrecord_schemas.errors import NotAuthorized, OnrecordError, Refused, Unreachable
from onrecord_schemas.messages import Call
from onrecord_schemas.problems import Unauthenticated
from onrecord_schemas.record.commands import ROLES, Role, Signed
from onrecord_schemas.views import KeyView

CLOCK_SLACK_SECONDS = 300
REQUESTS_PATH = "/api/requests"


@dataclass(frozen=True)
class Caller:
    """`token` is the key that a bearer token stands for. It lasts as long as the request."""

    service: Service
    access: KeyView
    token: Key | None

    def store(self, roles: tuple[Role, ...] = ROLES) -> RedisStore:
        require_role(self.access, roles)
        return self.service.store

    def signer(self, roles: tuple[Role, ...]) -> Key:
        require_role(self.access, roles)
        if self.token is None:
            raise NotAuthorized(
                f"the service signs only for an API token; send what your key signed to {REQUESTS_PATH}"
            )
        return self.token


ApiRequest: TypeAlias = Request[Caller, None, Any]


class Authenticator:
    """Middleware. Nothing of a request's body is read before its credential holds."""

    def __init__(self, service: Service, audiences: Collection[str], rate: float) -> None:
        self._service, self._audiences = service, audiences
        self._limit = RateLimit(rate)
        self._spent: dict[int, set[str]] = {}

    def __call__(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            header = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
            scheme, _, credential = header.decode("latin-1").partition(" ")
            if scheme.lower() == "bearer":
                caller = await self._bearer(credential)
            elif scheme.lower() == SCHEME.lower():
                signed, call = self._call(credential, scope)
                caller = Caller(self._service, await self._access(signed.actor, scope["path"]), None)
                self._spend(signed, call)
                receive = _checked(receive, call.body)
            else:
                raise Unauthenticated("send `Authorization: Bearer TOKEN`; an admin makes one with `onrecord token`")
            self._limit.take(caller.access.key)
            scope["user"], scope["state"]["member"] = caller, caller.access.name
            await app(scope, receive, send)

        return guarded

    async def _bearer(self, secret: str) -> Caller:
        try:
            key = Key.parse(secret, "a bearer token")
        except Refused as error:
            raise Unauthenticated(str(error)) from None
        if (access := await self._access(key.public)).credential != "token":
            raise Unauthenticated("that secret is a member's key or invitation, not an API token; never send those")
        return Caller(self._service, access, key)

    def _call(self, credential: str, scope: Scope) -> tuple[Signed, Call]:
        try:
            actor, signature, body = credential.split(".")
            signed = Signed(actor, signature, base64.b64decode(body, validate=True).decode())
            call = msgspec.json.decode(signed.body, type=Call)
        except (ValueError, RecursionError):
            raise Unauthenticated(f"the header should be `{SCHEME} KEY.SIGNATURE.CALL`") from None
        target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
        if not is_signed("access", signed) or (call.method, call.target) != (
            scope.get("method"),
            target.decode("latin-1"),
        ):
            raise Unauthenticated("the signature does not match this request")
        # The Host header will not do: whoever received this call could send it on here with any.
        if call.audience not in self._audiences:
            raise Unauthenticated(f"this service does not go by {call.audience}; its operator can add that with --url")
        if abs(call.time.timestamp() - time.time()) > CLOCK_SLACK_SECONDS:
            raise Unauthenticated(f"your clock and the service's differ by more than {CLOCK_SLACK_SECONDS} seconds")
        return signed, call

    def _spend(self, signed: Signed, call: Call) -> None:
        """A call is remembered for as long as its time would be accepted."""
        oldest = (time.time() - CLOCK_SLACK_SECONDS) // 60
        self._spent = {minute: calls for minute, calls in self._spent.items() if minute >= oldest}
        spent = self._spent.setdefault(int(call.time.timestamp() // 60), set())
        if (mark := signed.actor[:16] + call.nonce) in spent:
            raise Unauthenticated("this signed call was used already")
        spent.add(mark)

    async def _access(self, key: str, path: str = "") -> KeyView:
        try:
            return await asyncio.to_thread(self._look_up, key, path)
        except Unauthenticated:
            raise
        except OnrecordError:
            # The cause can name hosts and files, and this caller may be a stranger.
            raise Unreachable(
                "the service cannot read its ledger just now; `onrecord doctor` on Redis says why"
            ) from None

    def _look_up(self, key: str, path: str) -> KeyView:
        try:
            return valid_key(self._service.store, key)
        except NotAuthorized as error:
            if (known := known_key(self._service.store, key)) is None:
                head_of(self._service.store)  # Raises if it is the projections that are missing.
            elif path == REQUESTS_PATH:
                # Joining and rotating retire the key that signs them, which must still get an answer that was lost.
                return msgspec.structs.replace(known, credential="invitation")
            raise Unauthenticated(str(error)) from None


def _checked(receive: Receive, expected: str) -> Receive:
    hasher = blake3()

    async def checking() -> ReceiveMessage:
        message = await receive()
        if message["type"] == "http.request":
            hasher.update(message["body"])
            if not message.get("more_body") and hasher.hexdigest() != expected:
                raise Unauthenticated("the body is not the one that was signed")
        return message

    return checking
