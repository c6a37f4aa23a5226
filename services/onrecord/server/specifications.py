"""The OpenAPI and AsyncAPI documents. schemas/generate.py writes both."""

from collections.abc import Sequence
from typing import Any

import msgspec
from litestar import Litestar
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig

from onrecord import __version__
from onrecord.server import streams
from onrecord_schemas.messages import Announcement, Parcel, Problem, Receipt
from onrecord_schemas.record.commands import Publication

_SCHEMAS = "#/components/schemas/{name}"


def describe_http(handlers: Sequence[HTTPRouteHandler]) -> dict[str, Any]:
    config = OpenAPIConfig("onrecord", __version__, use_handler_docstrings=True, security=[{"token": []}])
    document = Litestar(list(handlers), openapi_config=config, logging_config=None).openapi_schema.to_schema()
    [problem], schemas = msgspec.json.schema_components([Problem], ref_template=_SCHEMAS)
    document["components"]["schemas"] |= schemas
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path in document["paths"].values():
        for operation in path.values():
            operation["responses"].pop("400", None)
            content = {"application/json": {"schema": problem}}
            operation["responses"]["default"] = {"description": "An error.", "content": content}
    return document


def asyncapi() -> dict[str, Any]:
    """Written out, since FastStream cannot describe msgspec's structs."""
    (parcel, receipt, announcement, _), schemas = msgspec.json.schema_components(
        [Parcel, Receipt, Announcement, Publication], ref_template=_SCHEMAS
    )
    channels: dict[str, dict[str, Any]] = {
        "inbox": {"address": streams.INBOX, "messages": {"message": {"payload": parcel}}},
        "receipts": {
            "address": streams.RECEIPTS + "{publisher}",
            "parameters": {
                "publisher": {"description": f"Its public key, or `{streams.ANONYMOUS}` if that was unreadable."}
            },
            "messages": {"message": {"payload": receipt}},
        },
        "verdicts": {"address": streams.VERDICTS, "messages": {"message": {"payload": announcement}}},
    }
    operations = {
        name: {"action": "receive" if name == "inbox" else "send", "channel": {"$ref": f"#/channels/{name}"}}
        for name in channels
    }
    about = f"Redis streams. Each message is JSON, in the field `{streams.DATA.decode()}`."
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "onrecord gateway", "version": __version__, "description": about},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": schemas},
    }
