"""One module or package for each format. docs/harnesses/README.md says what it must have.

All of them are imported for every run, so each imports its heavy libraries inside `read`.
"""

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from types import ModuleType

from onrecord.inputs import plugins
from onrecord.inputs.files import File
from onrecord.inputs.formats import mt_bench
from onrecord.inputs.sheet import Confidence, Sheet, WantedColumns


@cache
def _modules() -> list[ModuleType]:
    return [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]


def _formats() -> list[ModuleType | plugins.Plugin]:
    """Ours come first, and so win a tie."""
    return [*_modules(), *plugins.installed()]


def read(file: File, wanted: WantedColumns) -> Sheet:
    claims = {format: format.recognise(file) for format in _formats()}
    best = max(claims, key=lambda format: claims[format] or Confidence.NONE)
    sheet: Sheet = best.read(file, wanted)
    if (claims[best] or Confidence.NONE) < Confidence.HARNESS:
        mt_bench.blank_failed_grades(sheet)
        broken = (plugin.name for plugin in plugins.installed() if claims[plugin] is None)
        notes = (f"it was read as a plain table, since the format plugin {name!r} is broken" for name in broken)
        sheet.notes = [*sheet.notes, *notes]
    return sheet


def logs_of(path: Path) -> list[Path]:
    return sorted({log for format in _formats() if hasattr(format, "logs") for log in format.logs(path)})
