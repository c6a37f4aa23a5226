"""One module or package for each format. docs/harnesses/README.md says what it must have.

Each is imported to be asked whether it knows a file, so it loads its heavy libraries inside `read`.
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

# These claim only JSON, XML and zip archives, so a plain table is spared importing them.
_NEVER_PLAIN = frozenset(
    {"deepeval", "evalplus", "harbor", "helm", "inspect_ai", "json_object", "json_records", "junit", "lm_eval"}
    | {"mlflow", "promptfoo", "swe_bench", "terminal_bench", "xlsx"}
)
_PLAIN_SUFFIXES = (".csv", ".tsv", ".parquet")


@cache
def _formats(is_plain: bool) -> list[ModuleType | plugins.Plugin]:
    """Ours come first, and so win a tie."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if not (is_plain and module.name in _NEVER_PLAIN)]
    return [*(importlib.import_module(f"{__name__}.{name}") for name in names), *plugins.installed()]


def read(file: File, wanted: WantedColumns) -> Sheet:
    is_plain = file.suffix in _PLAIN_SUFFIXES and not file.opening.startswith(("{", "[", "<", "PK"))
    claims = {format: format.recognise(file) for format in _formats(is_plain)}
    best = max(claims, key=lambda format: claims[format] or Confidence.NONE)
    sheet: Sheet = best.read(file, wanted)
    if (claims[best] or Confidence.NONE) < Confidence.HARNESS:
        mt_bench.blank_failed_grades(sheet)
        broken = (plugin.name for plugin in plugins.installed() if claims[plugin] is None)
        notes = (f"it was read as a plain table, since the format plugin {name!r} is broken" for name in broken)
        sheet.notes = [*sheet.notes, *notes]
    return sheet


def logs_of(path: Path) -> list[Path]:
    is_plain = path.suffix in _PLAIN_SUFFIXES and path.is_file()
    return sorted({log for format in _formats(is_plain) if hasattr(format, "logs") for log in format.logs(path)})
