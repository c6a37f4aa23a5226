"""JSON Lines, and a JSON array of records."""

import re
from functools import partial

from onrecord.inputs import jsontext
from onrecord.inputs.files import File
from onrecord.inputs.records import from_records
from onrecord.inputs.sheet import Confidence, Sheet, WantedColumns
from onrecord_schemas.errors import Refused


def recognise(file: File) -> Confidence:
    named = file.suffix in (".json", ".jsonl", ".ndjson") and not file.opening.startswith("{")
    return (
        Confidence.SYNTAX
        if named or re.match(r"\[\s*[\[\]{]", file.opening) or jsontext.is_lines(file)
        else Confidence.NONE
    )


def read(file: File, wanted: WantedColumns) -> Sheet:
    if jsontext.is_lines(file):
        sheet = from_records("jsonl", jsontext.line_batches(file), wanted)
        sheet.place = partial(jsontext.line_of, file)
        return sheet
    if not file.opening.startswith("["):
        raise Refused(f"it begins with {file.opening[:20]!r}, which is not JSON; remove whatever stands before it")
    with jsontext.document(file) as cursor:
        sheet = from_records("json", cursor.batches(), wanted)
        cursor.finish()
    return sheet
