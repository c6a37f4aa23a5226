"""What a format says of its own columns and arms. Readers only report these; `contradictions` holds plans to them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class ColumnFacts:
    """None means that the format does not say."""

    higher_is_better: bool | None = None
    range: tuple[float, float] | None = None
    # How the tool combines a case's repeats, and then the cases, in the words of a plan's metric.
    repeats: str | None = None
    summary: str | None = None
    # The column by whose sum the tool divides this one's.
    per: str | None = None
    # The column whose groups the tool weighs equally, and the one by which it clusters its standard error.
    equal_groups: str | None = None
    cluster: str | None = None
    # Why no plan can give the tool's own figure from this column, as for corpus BLEU.
    refusal: str | None = None
    # The tool's own figure for each arm's label, or for None where the file names no arm, on this column's scale.
    headlines: Mapping[str | None, float] = field(default_factory=dict)
    # Why the reader left some cells blank, as in "the grader failed".
    blank_because: str | None = None
    # Such as tokens or time: a guessed plan wants less of it, though the format does not say so.
    is_expense: bool = False


@dataclass(frozen=True)
class LoggedArm:
    """What a log records of one of its arms. A plan may call the arm by any of its `aliases`.

    Where the arm's label quotes a prompt, a guessed plan uses its `redacted_name`, since plans are recorded for good.
    """

    model: str | None = None
    aliases: Collection[str] = ()
    model_aliases: Collection[str] = ()
    redacted_name: str | None = None
    # Other models that answered in the place of `model`.
    fallback_models: Collection[str] = ()
    # The judge or scorer, if the log names it.
    evaluator: str | None = None
    # When its oldest result was produced, where a file gains its arms one after another.
    created: datetime | None = None
    # How it was run, by the key under which a plan's identity can state it, such as the number of shots.
    settings: Mapping[str, str] = field(default_factory=dict)
    # A store of earlier answers that the tool used without regard to which model gave them.
    response_cache: str | None = None


@dataclass(frozen=True)
class TaskGroup:
    """A benchmark of several tasks: one task's `weight` in it, and the score from which the tool makes its figure."""

    name: str
    weight: float
    column: str
    scoring: str
