"""Formats that other packages add. A fault in one is put down to it, and stops no other format."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from onrecord.inputs.facts import ColumnFacts, LoggedArm
from onrecord.inputs.files import File
from onrecord.inputs.sheet import ARM, FAILED, Confidence, Sheet, WantedColumns, listing
from onrecord_schemas.errors import Refused

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "onrecord.formats"


class Plugin:
    def __init__(self, entry: "EntryPoint") -> None:
        self.name, self._entry = entry.name, entry
        self._has_warned = False

    @cached_property
    def _module(self) -> Any:
        return self._entry.load()

    def recognise(self, file: File) -> Confidence | None:
        """None if the plugin is broken."""
        with self._warning():
            claim = self._module.recognise(file)
            return Confidence.HARNESS if claim is True else Confidence(claim)
        return None

    def logs(self, path: Path) -> list[Path]:
        with self._warning():
            return list(map(Path, self._module.logs(path))) if hasattr(self._module, "logs") else []
        return []

    def read(self, file: File, wanted: WantedColumns) -> Sheet:
        try:
            sheet: Sheet = self._module.read(file, wanted)
            _check(sheet)
            _blank_failures(sheet)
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
                import logging

                logging.getLogger(__name__).warning("Warning: %s", self._blame(error))
            self._has_warned = True

    def _blame(self, error: BaseException) -> str:
        package = self._entry.dist.name if self._entry.dist else self._entry.module
        return f"the format plugin {self.name!r} of the package {package} failed: {type(error).__name__}: {error}"


def _check(sheet: object) -> None:
    if not isinstance(sheet, Sheet):
        raise TypeError("read() did not return a Sheet")
    named = [*sheet.question_columns, *filter(None, [sheet.scoring_column]), *([ARM] if sheet.logged_arms else [])]
    if sheet.rows and (absent := [name for name in named if name not in sheet.columns]):
        raise ValueError(f"the sheet lacks {listing(absent)}; give each in the records, and in from_log's `always`")
    if not all(isinstance(facts, ColumnFacts) for facts in sheet.facts.values()):
        raise TypeError("each of `facts` must be a ColumnFacts")
    if not all(isinstance(arm, LoggedArm) for arm in sheet.logged_arms.values()):
        raise TypeError("each of `logged_arms` must be a LoggedArm")
    if any(time and not time.tzinfo for time in (sheet.created, *(arm.created for arm in sheet.logged_arms.values()))):
        raise ValueError("`created` must have a time zone")
    for field in ("notes", "score_columns"):
        if isinstance(texts := getattr(sheet, field), str) or not all(isinstance(text, str) for text in texts):
            raise TypeError(f"`{field}` must be a list of strings")


def _blank_failures(sheet: Sheet) -> None:
    if FAILED in sheet.columns:
        failed = pc.fill_null(sheet.columns[FAILED].cast(pa.bool_()), False)
        for name in {*sheet.score_columns, *sheet.facts} & sheet.columns.keys():
            values = sheet.columns[name]
            sheet.columns[name] = pc.if_else(failed, pa.nulls(sheet.rows, values.type), values)


@cache
def installed() -> list[Plugin]:
    if not _may_be_declared():
        return []
    from importlib.metadata import entry_points

    return [Plugin(entry) for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name)]


def _may_be_declared() -> bool:
    """A glance at the packages in plain folders. Loading and asking `importlib.metadata` is a tenth of a small run."""
    if any(finder is not PathFinder and hasattr(finder, "find_distributions") for finder in sys.meta_path):
        return True
    for place in (entry or "." for entry in sys.path):
        try:
            names = os.listdir(place)  # noqa: PTH208
        except FileNotFoundError:
            continue
        except OSError:
            return True
        for name in (name for name in names if name.lower().endswith("-info")):
            with suppress(OSError), open(f"{place}/{name}/entry_points.txt", "rb") as declared:  # noqa: PTH123
                if GROUP.encode() in declared.read():
                    return True
    return False
