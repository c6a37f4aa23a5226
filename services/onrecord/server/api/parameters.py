"""The parameters that several endpoints take."""

from typing import Annotated, Any

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.params import HeaderParameter, PathParameter, QueryParameter

from onrecord_schemas.errors import Refused
from onrecord_schemas.messages import MAX_PAGE, MAX_QUERY_TEXT

MAX_WAIT_SECONDS = 300

Id = Annotated[str, PathParameter(description="The plan's id.", max_length=128)]
Entry = Annotated[int | None, QueryParameter(ge=1, le=2**53, description="An entry's number.")]
Before = Annotated[int | None, QueryParameter(ge=1, le=2**53, description="Only what is older than this entry.")]
Limit = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)]
Text = Annotated[str | None, QueryParameter(max_length=MAX_QUERY_TEXT)]
Wait = Annotated[int, QueryParameter(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the verdict.")]
IdempotencyKey = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        min_length=1,
        max_length=200,
        description="The same request with the same key is recorded once, and gets the first answer.",
    ),
]


async def refuse_unclear_query(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
    """Ignoring a misspelt or repeated parameter would answer a question that was not asked."""
    if not connection.scope["query_string"]:
        return
    parameters = handler.parsed_fn_signature.parameters
    known = [name for name, field in parameters.items() if isinstance(field.kwarg_definition, QueryParameter)]
    for name in connection.query_params:
        if name not in known:
            raise Refused(f"unknown parameter {name[:100]!r}; this endpoint takes {', '.join(known) or 'none'}")
        if name not in ("identity", "arm_identity") and len(connection.query_params.getall(name)) > 1:
            raise Refused(f"the parameter {name} is given twice")
