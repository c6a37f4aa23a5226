"""One module for each format. To add a format, add a module here that has:

    claim(file) -> Claim            how sure it is, from the file's name and first bytes, that the file is its own
    read(file, wanted) -> Sheet
    logs(path) -> list[Path]        optional: its files in a folder, or those that an index file stands for

All of them are imported for every run, so each imports its heavy libraries inside `read`.
"""

import importlib
import pkgutil
from enum import IntEnum
from functools import cache
from pathlib import Path
from types import ModuleType

from onrecord.inputs.files import File
from onrecord.inputs.sheet import Sheet, Wanted


class Claim(IntEnum):
    NONE = 0
    ANY_TEXT = 1
    SYNTAX = 2
    HARNESS = 3
    SIGNATURE = 4


@cache
def _modules() -> list[ModuleType]:
    return [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]


def read(file: File, wanted: Wanted) -> Sheet:
    sheet: Sheet = max(_modules(), key=lambda module: module.claim(file)).read(file, wanted)
    return sheet


def logs_of(path: Path) -> list[Path]:
    return sorted(log for module in _modules() if hasattr(module, "logs") for log in module.logs(path))
