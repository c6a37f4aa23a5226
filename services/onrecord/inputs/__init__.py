"""Reads results as users have them, and turns them into evidence (docs/inputs.md).

A table is opened as `files`, a module of `formats` reads each as a `sheet`, `arms` says whose each row is,
`columns` finds the plan's columns, `cells` gives their values the plan's types, and `gathering` puts the arms together.
"""

from onrecord.inputs.cases import read_cases, read_manifest, read_numbers, write_manifest
from onrecord.inputs.files import Upload
from onrecord.inputs.gathering import Gathered, gather
from onrecord.inputs.tables import Table, rereadable

__all__ = [
    "Gathered",
    "Table",
    "Upload",
    "gather",
    "read_cases",
    "read_manifest",
    "read_numbers",
    "rereadable",
    "write_manifest",
]
