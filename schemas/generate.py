"""Writes the JSON Schemas and the API documents. Run it after changing a struct; a test compares them."""

from pathlib import Path

import msgspec

from onrecord.server import specifications
from onrecord_schemas.packet import Packet
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.checkpoints import Checkpoint
from onrecord_schemas.record.commands import Publication, Request
from onrecord_schemas.record.events import Entry

FOLDER = Path(__file__).parent / "json"
DIALECT = "https://json-schema.org/draft/2020-12/schema"


def schemas() -> dict[Path, bytes]:
    documents = {FOLDER.parent / name: data for name, data in specifications.files().items()}
    for kind in (Plan, Request, Entry, Packet, Publication, Checkpoint):
        schema = {"$schema": DIALECT, **msgspec.json.schema(kind)}
        documents[FOLDER / f"{kind.__name__.lower()}.json"] = msgspec.json.format(msgspec.json.encode(schema)) + b"\n"
    return documents


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, document in schemas().items():
        path.write_bytes(document)
