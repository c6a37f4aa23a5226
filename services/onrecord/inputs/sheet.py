"""What a format is asked for, and what it gives back."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import IntEnum
from functools import cached_property, lru_cache

from onrecord.inputs.arrays import Array
from onrecord.inputs.facts import ColumnFacts, LoggedArm, TaskGroup
from onrecord.inputs.limits import MAX_COLUMNS
from onrecord_schemas.errors import Refused

# The columns in which a format gives what it knows by itself. They stand in where the plan's column is absent.
ID, ARM, REPEAT = "@id", "@arm", "@repeat"
# In a log, true where a case errored or is absent.
FAILED = "@failed"
# In a log, true where a plan's number may stand in for the row's blanks, as when the system under test failed.
# In any other row, a blank that the log explains means that the case was not run, or that its measurement failed.
SCORABLE = "@scorable"
# In a log, what was asked and what was answered, as people would read them. They are given only when asked for.
PROMPT, OUTPUT = "@prompt", "@output"
OWN_COLUMNS = (ID, ARM, REPEAT, FAILED, SCORABLE)
# The first column of a sheet of labels.
ITEM = "item"


@lru_cache(maxsize=2 * MAX_COLUMNS)
def fold(name: str) -> str:
    """Names that differ only in case, or in how their words are joined, are the same name."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def listing(names: Iterable[object], most: int = 20) -> str:
    shown = [repr(str(name)[:120]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


class Confidence(IntEnum):
    """What a format recognises in a file. The format with the strongest evidence parses it."""

    NONE = 0
    ANY_TEXT = 1
    SYNTAX = 2
    HARNESS = 3
    SIGNATURE = 4


@dataclass(frozen=True)
class WantedColumns:
    """The columns to read, those of them that the plan uses as text, and the names of its arms.

    While `guessing` a plan, every possible score or label is wanted, and of a long log only the start.
    """

    columns: Collection[str] = ()
    text: Collection[str] = ()
    arms: Collection[str] = ()
    guessing: bool = False
    # The plan tells tasks apart, so a log of one task is part of a suite.
    by_task: bool = False

    @cached_property
    def _folded(self) -> set[str]:
        return {fold(name) for name in self.columns}

    @cached_property
    def _parents(self) -> set[str]:
        return {name[: dot.start()] for name in self._folded for dot in re.finditer(r"\.", name)}

    def asks_for(self, name: str) -> bool:
        """Whether this column, or one nested in it, is asked for by name."""
        return (folded := fold(name)) in self._folded or folded in self._parents

    def also_under(self, *parents: str) -> "WantedColumns":
        """Asks too for each column as a field of these, for `Sheet.lift`."""
        nested = [f"{parent}.{name}" for parent in parents for name in self.columns]
        return replace(self, columns=[*self.columns, *nested])

    def __contains__(self, name: str) -> bool:
        return self.guessing or name in OWN_COLUMNS or self.asks_for(name)


@dataclass
class Sheet:
    """One file's wanted columns, as the file typed them. `header` names every column, wanted or not."""

    format: str
    header: Sequence[str]
    columns: dict[str, Array]
    rows: int
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    # False where the file is written in a style in which 1.234 may mean 1234.
    decimal_points: bool = True
    # People add a row of totals under such a table.
    hand_edited: bool = False

    # The rest is for harness logs.
    logged_arms: Mapping[str, LoggedArm] = field(default_factory=dict)
    # The judge, in a log that may name no arm.
    evaluator: str | None = None
    # When its oldest result was produced.
    created: datetime | None = None
    # Some answers came from a cache, and may be older.
    cached: bool = False
    facts: Mapping[str, ColumnFacts] = field(default_factory=dict)
    # Why the file cannot vouch that it holds the whole run. A plain table is taken as whole.
    unvouched: str | None = None
    # Those that the tool puts first, best first.
    score_columns: Sequence[str] = ()
    # An arm may be made of several files only if each holds another task.
    task: str | None = None
    group: TaskGroup | None = None
    # A column that tells apart several scorings of the same cases, of which the plan must choose one.
    scoring_column: str | None = None
    # Its values in the tool's order, each with the tool's own figure for each column.
    scorings: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # Columns in which all arms must hold the same value for a case, or they did not answer the same question.
    question_columns: Sequence[str] = ()
    # These are recorded for good, so they quote nothing from the file.
    notes: Sequence[str] = ()

    # Set for every format by `read_sheets`.
    name: str = "the table"
    digest: str | None = None

    def add(self, columns: Mapping[str, Array]) -> None:
        self.columns |= columns
        self.header = list(dict.fromkeys([*self.header, *columns]))

    def lift(self, parent: str) -> None:
        """Lets `parent.x` be called `x`, unless that name is taken: a label must never stand in for a lost score."""
        taken = {fold(name) for name in self.header}
        nested = {name.removeprefix(f"{parent}."): name for name in self.columns if name.startswith(f"{parent}.")}
        free = {short: name for short, name in nested.items() if fold(short) not in taken}
        self.add({short: self.columns[name] for short, name in free.items()})
        self.facts = {short: self.facts[name] for short, name in free.items() if name in self.facts} | {**self.facts}

    def find(self, *names: str | None) -> str | None:
        """The file's own spelling of the first of these columns that it has."""
        for name in filter(None, names):
            close = [own for own in self.header if fold(own) == fold(name)]
            matches = [own for own in close if own == name] or close
            if len(matches) > 1:
                raise Refused(f"{self.name}: {name!r} could be any of the columns {listing(matches)}; rename one")
            if matches and matches[0] in self.columns:
                return matches[0]
        return None

    def facts_of(self, name: str) -> ColumnFacts:
        return (self.facts and self.facts.get(self.find(name) or name)) or ColumnFacts()

    def require(self, name: str, stand_in: str | None = None) -> str:
        if found := self.find(name, stand_in):
            return found
        has = (
            listing((own for own in self.header if own.strip() and own not in (*OWN_COLUMNS, PROMPT, OUTPUT)), 40)
            or "none"
        )
        raise Refused("; ".join([f"{self.name}: there is no column {name!r}", f"it has {has}", *self.notes]))
