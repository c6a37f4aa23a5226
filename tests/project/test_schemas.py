import json

import jsonschema
import msgspec

from schemas.generate import FOLDER, schemas
from tests.support import NO_LEAKS, plan, win


def test_the_published_schemas_are_current():
    stale = [path.name for path, document in schemas().items() if path.read_bytes() != document]
    assert not stale, "run `python schemas/generate.py`"


def test_they_describe_what_is_written(client):
    def validate(name, document):
        jsonschema.validate(document, json.loads((FOLDER / f"{name}.json").read_text()))

    validate("plan", plan(**NO_LEAKS))
    client.preregister(plan(**NO_LEAKS))
    client.run("trial", **win(leak=0))
    entries = [json.loads(line) for line in client.reader().lines(0, 9)]
    for entry in entries:
        validate("entry", entry)
        validate("request", entry["request"])
    validate("packet", json.loads(client.reader().blob(entries[-1]["request"]["command"]["packet"])))
    validate("checkpoint", json.loads(msgspec.json.encode(client.checkpoint())))
