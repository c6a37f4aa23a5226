"""What a format in another package needs. docs/harnesses/README.md gives the protocol."""

from onrecord.inputs.facts import ColumnFacts, LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.records import from_log, name_model
from onrecord.inputs.sheet import ARM, FAILED, ID, REPEAT, SCORABLE, Confidence, Sheet, WantedColumns

__all__ = [
    "ARM",
    "FAILED",
    "ID",
    "REPEAT",
    "SCORABLE",
    "ColumnFacts",
    "Confidence",
    "File",
    "LoggedArm",
    "Sheet",
    "WantedColumns",
    "from_log",
    "name_model",
]
