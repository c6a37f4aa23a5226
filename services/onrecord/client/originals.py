"""Text from a user's own files, once their digests show them to be those that were run."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from onrecord.inputs import Table, Upload, formats, rereadable
from onrecord.inputs.files import File
from onrecord.inputs.tables import refusals_naming
from onrecord.inputs.text import read_text
from onrecord_ledger.queries import plans
from onrecord_ledger.queries.runs import sources_on_record
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER
from onrecord_schemas.record.commands import Source
from onrecord_schemas.words import several
from onrecord_workers.case_texts import Origin
from onrecord_workers.evidence.text import CaseText
from onrecord_workers.progress import Progress

Original: TypeAlias = str | os.PathLike[str] | Upload
Files: TypeAlias = Original | Sequence[Original] | None
_NO_DIGEST = "a table in memory has no digest to check; run from files, or name its columns in the plan's `keep`"


class _Opened(NamedTuple):
    table: Table
    name: str
    # The file, or each log in the folder, by its digest.
    logs: dict[str, str]

    def holds(self, sources: Collection[Source]) -> int:
        return sum(source.digest in self.logs for source in sources)


def read_originals(
    reader: LedgerReader,
    id: str,
    given: Sequence[tuple[str | None, Files]],
    side: Files,
    progress: Progress,
    columns: Sequence[str],
    origins: Sequence[Origin],
) -> dict[Origin, list[CaseText]]:
    """A file's digest tells which run it was sent with, and it is read as that run's plan read it."""
    sent = {run: sources_on_record(reader, run) for run in sorted({origin.run for origin in origins})}
    own = {origin: [source for source in sent[origin.run] if source.arm == origin.arm] for origin in origins}
    beside = [source for sources in sent.values() for source in sources if source.arm is None]
    files = [(arm, file) for arm, some in given for file in _opened(some)]
    for arm, file in files:
        _check(file, arm, _fitting(arm, own, sent), sent)
    sides = _opened(side)
    for file in sides:
        _check(file, "side table", beside, sent)
    found: dict[Origin, list[CaseText]] = {}
    for arm, file in files:
        for origin in (one for one in _read_from(file, arm, own) if one.cases):
            its_side = next((one.table for one in sides if one.holds(sent[origin.run])), None)
            plan, arms = plans.plan(reader, id, origin.run), {origin.arm: file.table}
            read = read_text(plan, columns, None, arms, its_side, only=origin.cases, progress=progress)
            # A folder may have gained a log since.
            for part in read.files:
                log = _Opened(file.table, part.name, {str(part.digest): part.name})
                _check(log, part.arm, [*own[origin], *beside], sent)
            found.setdefault(origin, []).append(read.text)
    return found


def _read_from(file: _Opened, arm: str | None, own: Mapping[Origin, list[Source]]) -> list[Origin]:
    """Two arms' folders share a log where their answers are the same, so one log in common is not enough."""
    held = {one: file.holds(own[one]) for one in own if arm is None or one.is_baseline == (arm == BASELINE)}
    return [origin for origin, n in held.items() if n and n in (len(own[origin]), max(held.values()))]


def _opened(files: Files) -> list[_Opened]:
    listed = [] if files is None else list(files) if isinstance(files, list | tuple) else [files]
    opened = []
    for one in listed:
        if not isinstance(one, str | os.PathLike | Upload):
            raise Refused(_NO_DIGEST)
        table = rereadable(one)
        assert isinstance(table, Path | Upload)
        with refusals_naming(name := str(table) if isinstance(table, Path) else table.name):
            logs: Sequence[Path | Upload] = formats.logs_of(table) if isinstance(table, Path) else []
            opened.append(_Opened(table, name, {File(log).digest(): log.name for log in logs or [table]}))
    return opened


def _fitting(arm: str | None, own: Mapping[Origin, list[Source]], sent: Mapping[int, Sequence[Source]]) -> list[Source]:
    """The files that may be given for an arm. Those of a challenger that is not shown are checked, and go unread."""
    every = [source for sources in sent.values() for source in sources if source.arm]
    if arm is None:
        return every
    if arm == BASELINE:
        stored = [source for origin, sources in own.items() if origin.is_baseline for source in sources]
        return stored + [source for source in every if source.arm == BASELINE]
    shown = [origin for origin in own if not origin.is_baseline]
    named = [source for origin in shown for source in sent[origin.run] if source.arm == arm]
    return named + [source for origin in shown if arm == CHALLENGER for source in own[origin]]


def _check(file: _Opened, role: str | None, fitting: Sequence[Source], sent: Mapping[int, Sequence[Source]]) -> None:
    if file.holds(fitting):
        known = {source.digest for sources in sent.values() for source in sources}
        absent = {source.name for source in fitting if source.digest not in file.logs}
        if changed := [name for digest, name in file.logs.items() if name in absent and digest not in known]:
            raise Refused(f"{file.name}: its log {changed[0]} has changed since it was run")
        return
    for run, sources in sent.items():
        if other := next((source for source in sources if source.digest in file.logs), None):
            was = other.arm or "side table"
            raise Refused(f"{file.name}: it was given for the {role or 'results'}, but is the {was} of run {run}")
    names = list(dict.fromkeys(f"{one.name} ({one.digest[:12]})" for one in fitting if one.digest))
    if not names:
        cause = f"its results were sent from memory, and {_NO_DIGEST}" if fitting else "none was sent"
        raise Refused(f"{file.name}: the record has no file for the {role or 'run'}; {cause}")
    raise Refused(
        f"{file.name}: it has changed since it was run, or is another file; its digest is {min(file.logs)[:12]}, "
        f"and the verdict rests on {several(names)}"
    )
