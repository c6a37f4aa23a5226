"""What surrounds the rows in promptfoo's JSON file: its date, its totals, and the tests that it was to run."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from math import prod
from typing import Any, NamedTuple

from onrecord.inputs import jsontext
from onrecord.inputs.files import File
from onrecord.inputs.formats.promptfoo.schema import Fields, Prompt, Stats, Totals
from onrecord.inputs.limits import MAX_ROWS, at_most


class Planned(NamedTuple):
    """A test of the configuration. promptfoo runs it with each combination of the values of its variables."""

    repeat: int | None
    values: dict[str, int]
    expands: bool

    @classmethod
    def of(cls, test: Any) -> "Planned":
        test = _fields(test)
        lists = _fields(test.get("vars")).items()
        values = {
            name: len(one) if isinstance(one, list) and one and isinstance(one[0], str) else 1 for name, one in lists
        }
        return cls(_repeat(test.get("options")), values, not _fields(test.get("options")).get("disableVarExpansion"))

    def over(self, base: "Planned") -> "Planned":
        return Planned(self.repeat or base.repeat, base.values | self.values, self.expands and base.expands)

    def runs(self, usual: int) -> int:
        return (self.repeat or usual) * (prod(self.values.values()) if self.expands else 1)


class Document:
    """Its fields are known once `rows` has ended. A file of bare rows leaves them empty."""

    def __init__(self) -> None:
        self.created: datetime | None = None
        self.prompts: list[Prompt] = []
        self.derived_metrics: list[str] = []
        self._stats: Stats | None = None
        self._tests: list[Planned] = []
        self._default = Planned.of(None)
        # The configuration names tests without listing them.
        self._has_unlisted = False
        self._repeats: dict[str, int | None] = {}

    def rows(self, file: File) -> Iterator[Any]:
        with jsontext.document(file) as cursor:
            yield from self._rows_under(cursor)
            cursor.finish()

    def _rows_under(self, cursor: jsontext.Cursor) -> Iterator[Any]:
        """The rows are at `results` or at `results.results`, whatever the version, or were taken out as an array."""
        if cursor.peek() == "[":
            yield from cursor.items()
            return
        for key in cursor.members():
            if key == "results":
                yield from self._rows_under(cursor)
            elif key == "timestamp":
                self.created = datetime.fromisoformat(str(cursor.value())).astimezone()
            elif key == "prompts":
                self.prompts = jsontext.typed(cursor.value() or [], list[Prompt], "its list of prompts")
            elif key == "stats":
                self._stats = jsontext.typed(cursor.value() or {}, Stats, "its summary")
            elif key == "runtimeOptions":
                self._repeats[key] = _repeat(cursor.value())
            elif key == "config" and cursor.peek() == "{":
                self._read_config(cursor)
            else:
                cursor.skip()

    def _read_config(self, cursor: jsontext.Cursor) -> None:
        for key in cursor.members():
            if key == "tests" and cursor.peek() == "[":
                self._tests += self._planned(cursor.items())
            elif key == "tests":
                self._has_unlisted |= bool(cursor.value())
            elif key == "scenarios":
                for scenario in _listed(cursor.value() or []):
                    self._read_scenario(scenario)
            elif key == "defaultTest":
                self._default = Planned.of(cursor.value())
            elif key == "evaluateOptions":
                self._repeats[key] = _repeat(cursor.value())
            elif key == "derivedMetrics":
                metrics = jsontext.typed(cursor.value() or [], list[Fields], "its list of derived metrics")
                self.derived_metrics = [str(metric.get("name")) for metric in metrics]
            else:
                cursor.skip()

    def _read_scenario(self, scenario: Any) -> None:
        settings = self._planned(_listed(_fields(scenario).get("config")))
        tests = self._planned(_listed(_fields(scenario).get("tests") or [{}]))
        at_most(MAX_ROWS, len(self._tests) + len(settings) * len(tests), "tests")
        self._tests += [test.over(setting) for setting in settings for test in tests]

    def _planned(self, tests: Iterable[Any]) -> list[Planned]:
        planned = []
        for test in tests:
            self._has_unlisted |= not isinstance(test, dict) or "path" in test
            planned.append(Planned.of(test))
        return planned

    def unvouched(self, rows: int, test_indices: Collection[int]) -> str | None:
        """The totals of an interrupted run agree with its rows, so the rows are held to the configuration too."""
        if (stats := self._stats) is None:
            return "it lacks the summary that ends promptfoo's JSON output"
        if stats.successes is not None and stats.successes + stats.failures + stats.errors > rows:
            return "it has fewer rows than its summary counts"
        usual = self._repeats.get("runtimeOptions") or self._repeats.get("evaluateOptions") or 1
        planned = sum(test.over(self._default).runs(usual) for test in self._tests)
        if test_indices and len(test_indices) < max(planned, max(test_indices) + 1):
            return "it has fewer tests than its configuration, as when a run is interrupted or filtered"
        # Older releases do not record --repeat.
        beyond = len(test_indices) > planned > 0 and ("runtimeOptions" in self._repeats or len(test_indices) % planned)
        if self._has_unlisted or beyond:
            return "its configuration does not show how many tests were to be run"
        return None

    def headlines(self, position: int | None) -> dict[str, float]:
        """The figures that promptfoo shows above an arm, by column."""
        totals = self._prompt(position).metrics or Totals()
        tests = totals.test_pass_count + totals.test_fail_count + totals.test_error_count
        weights = totals.named_scores_count | totals.named_score_weights
        shares = {name: (total, weights.get(name)) for name, total in totals.named_scores.items()}
        shares |= {"success": (totals.test_pass_count, tests), "score": (totals.score, tests)}
        return {name: total / weight for name, (total, weight) in shares.items() if weight and total is not None}

    def template(self, position: int | None) -> Any:
        return self._prompt(position).raw

    def _prompt(self, position: int | None) -> Prompt:
        return self.prompts[position] if position is not None and 0 <= position < len(self.prompts) else Prompt()


def _fields(value: Any) -> Fields:
    return value if isinstance(value, dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _repeat(options: Any) -> int | None:
    repeat = options.get("repeat") if isinstance(options, dict) else None
    return repeat if isinstance(repeat, int) and repeat > 0 else None
