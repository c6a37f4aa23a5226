"""One module for each format. To add a format, add a module here that has:

    recognise(file) -> Confidence   how sure it is, from the name and first bytes, that the file has this format
    read(file, wanted) -> Sheet
    logs(path) -> list[Path]        optional: its files in a folder, or those that an index file stands for

All of them are imported for every run, so each imports its heavy libraries inside `read`.
"""

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from types import ModuleType

from onrecord.inputs.files import File
from onrecord.inputs.sheet import Sheet, WantedColumns


@cache
def _modules() -> list[ModuleType]:
    return [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]


def read(file: File, wanted: WantedColumns) -> Sheet:
    sheet: Sheet = max(_modules(), key=lambda module: module.recognise(file)).read(file, wanted)
    return sheet


def logs_of(path: Path) -> list[Path]:
    return sorted(log for module in _modules() if hasattr(module, "logs") for log in module.logs(path))
