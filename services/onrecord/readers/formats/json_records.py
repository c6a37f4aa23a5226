"""JSON Lines, and a JSON array of records."""

import re
from functools import partial

from onrecord.readers import jsontext
from onrecord.readers.files import File
from onrecord.readers.formats import Claim
from onrecord.readers.records import batched, from_records
from onrecord.readers.sheet import Sheet, Wanted


def claim(file: File) -> Claim:
    array = re.match(r"\[\s*[\[\]{]", file.opening) or (file.suffix == ".json" and file.opening.startswith("["))
    return Claim.SYNTAX if array or jsontext.is_lines(file) else Claim.NONE


def read(file: File, wanted: Wanted) -> Sheet:
    if jsontext.is_lines(file):
        sheet = from_records("jsonl", jsontext.line_batches(file), wanted)
        sheet.place = partial(jsontext.line_of, file)
        return sheet
    with jsontext.document(file) as cursor:
        sheet = from_records("json", batched(cursor.items()), wanted)
        cursor.finish()
    return sheet
