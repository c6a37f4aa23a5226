"""Multipart forms: read as they stream in, with large files kept on disk, and described for OpenAPI."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from litestar.datastructures import UploadFile
from litestar.openapi.spec import OpenAPIFormat, OpenAPIMediaType, OpenAPIType, Operation, RequestBody, Schema

from onrecord.server.api.callers import ApiRequest
from onrecord.server.jobs import NamedBytes
from onrecord_schemas.errors import Refused

MULTIPART = "multipart/form-data"
MAX_UPLOAD_BYTES = 512 * 2**20
SMALL_UPLOAD_BYTES = 2**20


class Form:
    """Each field is taken once; one that nobody takes is refused, since it may be a mistyped identity."""

    def __init__(self, fields: dict[str, NamedBytes | str]) -> None:
        self._fields = fields

    def file(self, name: str) -> NamedBytes | None:
        if isinstance(value := self._fields.pop(name, None), str):
            raise Refused(f"send `{name}` as a file; with curl, that is -F {name}=@PATH")
        return value

    def text(self, name: str) -> str | None:
        if isinstance(value := self._fields.pop(name, None), tuple):
            raise Refused(f"send `{name}` as text, and not as a file")
        return value

    def content(self, name: str) -> bytes:
        """A field that must be there, as a file or as text."""
        if (value := self._fields.pop(name, None)) is None:
            raise Refused(f"the form needs the field `{name}`")
        return value.encode() if isinstance(value, str) else value[1]

    def names_under(self, prefix: str) -> dict[str, str]:
        return {name.removeprefix(prefix): name for name in self._fields if name.startswith(prefix)}

    def texts_under(self, prefix: str) -> dict[str, str]:
        return {key: self.text(name) or "" for key, name in self.names_under(prefix).items()}

    def finish(self) -> None:
        if self._fields:
            raise Refused(f"the form has an unknown field {min(self._fields)[:100]!r}")


@asynccontextmanager
async def form_of(request: ApiRequest) -> AsyncIterator[Form]:
    if request.content_type[0] != MULTIPART:
        raise Refused(f"send the body as {MULTIPART}; with curl, that is -F")
    try:
        parts = await request.form()
    except (UnicodeError, LookupError) as error:
        raise Refused("a text field of the form is not UTF-8") from error
    try:
        service, size = request.user.service, request.content_length
        async with service.small_uploads if size and size <= SMALL_UPLOAD_BYTES else service.uploads:
            fields: dict[str, NamedBytes | str] = {}
            for name, value in parts.multi_items():
                if name in fields:
                    raise Refused(f"the form has the field {name[:100]!r} twice")
                fields[name] = (value.filename[-200:], await value.read()) if isinstance(value, UploadFile) else value
            yield Form(fields)
    finally:
        await parts.close()


def taking_form(files: Mapping[str, str], texts: Mapping[str, str], *required: str) -> type[Operation]:
    """An OpenAPI operation whose body has these fields, given with their descriptions."""
    fields = {name: Schema(type=OpenAPIType.STRING, description=text) for name, text in {**files, **texts}.items()}
    for name in files:
        fields[name].format = OpenAPIFormat.BINARY
    schema = Schema(type=OpenAPIType.OBJECT, properties=dict(fields), required=required or None)

    @dataclass
    class FormOperation(Operation):
        def __post_init__(self) -> None:
            self.request_body = RequestBody({MULTIPART: OpenAPIMediaType(schema=schema)}, required=True)

    return FormOperation
