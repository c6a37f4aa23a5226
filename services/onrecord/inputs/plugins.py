"""Formats that other packages add. A fault in one is put down to it, and stops no other format."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from onrecord.inputs.files import File
from onrecord.inputs.sheet import Confidence, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

GROUP = "onrecord.formats"


class Plugin:
    def __init__(self, entry: EntryPoint) -> None:
        self.name, self._entry = entry.name, entry
        self._has_warned = False

    @cached_property
    def _module(self) -> Any:
        return self._entry.load()

    def recognise(self, file: File) -> Confidence | None:
        """None if the plugin is broken."""
        with self._warning():
            return Confidence(self._module.recognise(file))
        return None

    def logs(self, path: Path) -> list[Path]:
        with self._warning():
            return list(map(Path, self._module.logs(path))) if hasattr(self._module, "logs") else []
        return []

    def read(self, file: File, wanted: WantedColumns) -> Sheet:
        try:
            sheet = self._module.read(file, wanted)
            if not isinstance(sheet, Sheet):
                raise TypeError("read() did not return a Sheet")
        except Refused:
            raise
        except (Exception, SystemExit) as error:
            raise Refused(self._blame(error)) from error
        return sheet

    @contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if not self._has_warned:
                logging.getLogger(__name__).warning("Warning: %s", self._blame(error))
            self._has_warned = True

    def _blame(self, error: BaseException) -> str:
        package = self._entry.dist.name if self._entry.dist else self._entry.module
        return f"the format plugin {self.name!r} of the package {package} failed: {type(error).__name__}: {error}"


@cache
def installed() -> list[Plugin]:
    return [Plugin(entry) for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name)]
