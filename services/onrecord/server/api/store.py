"""The ledger as it is stored: signed requests in, raw reads out. The CLI and the Python client use only these."""

import asyncio
from typing import Annotated

import msgspec
from litestar import Response, get, post
from litestar.params import JSONBody, PathParameter

from onrecord.server.api.callers import REQUESTS_PATH, ApiRequest, Caller
from onrecord.server.api.forms import MAX_UPLOAD_BYTES, form_of, taking_form
from onrecord.server.read_roles import CASE_ROLES, VERDICT_ROLES
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries import prefetch
from onrecord_ledger.stores import POSITION
from onrecord_schemas import messages
from onrecord_schemas.errors import NotAuthorized, NotFound, Refused
from onrecord_schemas.messages import Found
from onrecord_schemas.problems import TooLarge
from onrecord_schemas.record.commands import Signed
from onrecord_schemas.record.events import Entry
from onrecord_schemas.record.text import TEXT_MAGIC

MAX_JOINING_BYTES = 4_096
_FORM = taking_form(
    {
        "request": "JSON: actor, signature and body.",
        "blob": "The evidence, packet or case list that it names.",
        "text": "A run's kept text.",
    },
    {},
    "request",
)


@post(REQUESTS_PATH, status_code=200, operation_class=_FORM, request_max_body_size=MAX_UPLOAD_BYTES)
async def send_signed_request(request: ApiRequest) -> Response[Entry]:
    """Records any command, signed by the member who gives it. The answer is its entry, byte for byte."""
    caller, joining = request.user, request.user.access.credential == "invitation"
    if joining and not 0 < (request.content_length or 0) <= MAX_JOINING_BYTES:
        raise TooLarge("this credential is an invitation, or no longer valid; it can only be used to join")
    async with form_of(request) as form:
        text, files = form.content("request"), [form.file("blob"), form.file("text")]
        form.finish()
        try:
            signed = msgspec.json.decode(text, type=Signed)
        except (ValueError, RecursionError) as error:
            raise Refused(f"the field `request` is not a signed request: {error}") from error
        if joining and signed.actor != caller.access.key:
            raise NotAuthorized("an invitation can only be used to join")
        line = await asyncio.to_thread(_submit, caller, signed, [file[1] for file in files if file])
    return Response(line, media_type="application/json")  # type: ignore[arg-type]


def _submit(caller: Caller, signed: Signed, blobs: list[bytes]) -> bytes | None:
    record = caller.service.writer.submit(signed, {digest(data): data for data in blobs})
    return caller.service.store.lines_at([record.seq])[0]


@post("/api/store", status_code=200, sync_to_thread=True)
def read_store(request: ApiRequest, data: JSONBody[messages.AnyRead]) -> Found:
    """Reads entries or projections, in base64. An invitation may read the ledger's id and its own rights alone."""
    caller = request.user
    own = prefetch.about_caller(caller.access.key)
    joining = isinstance(data, messages.ReadDocuments) and set(data.keys) <= set(own)
    store = caller.service.store if joining else caller.store()
    match data:
        case messages.ReadLast(also, to_run):
            last, documents = store.last_with(keys := [POSITION, *own])
            if last is None:
                return Found()
            ahead = dict(zip(keys, documents, strict=True)) | (prefetch.for_a_run(store, to_run) if to_run else {})
            return Found([last[0], *also], [last[1], *(store.lines_at(also) if also else ())], ahead)
        case messages.ReadLines(after, limit):
            return Found(data=[*store.lines(after, limit)])
        case messages.ReadLinesAt(seqs):
            return Found(data=store.lines_at(seqs))
        case messages.ReadTopic(name, limit, before):
            return Found(store.topic(name, limit, before))
        case messages.ReadDocuments(keys):
            return Found(data=store.documents(keys), ahead=prefetch.for_the_gate(store, keys))
        case messages.ReadPending(limit):
            return Found(store.pending(limit))
        case messages.ReadHeld(hashes):
            return Found([position for position, held in enumerate(store.has_blobs(hashes)) if held])


@get("/api/store/{hash:str}", media_type="application/octet-stream", sync_to_thread=True)
def read_blob(request: ApiRequest, hash: Annotated[str, PathParameter(pattern="^[0-9a-f]{64}$")]) -> bytes:
    """Evidence, kept text, a packet or a case list, by its BLAKE3 hash."""
    from onrecord_workers.evidence import MAGIC

    if (data := request.user.store(VERDICT_ROLES).blob(hash)) is None:
        raise NotFound(f"the ledger does not hold {hash}")
    if data.startswith((MAGIC, TEXT_MAGIC)):
        request.user.store(CASE_ROLES)
    return data


HANDLERS = [send_signed_request, read_store, read_blob]
