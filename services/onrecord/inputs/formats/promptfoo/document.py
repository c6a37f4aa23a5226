"""What surrounds the rows in promptfoo's JSON file: its date, its totals, and the tests that it was to run."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from onrecord.inputs import jsontext
from onrecord.inputs.files import File
from onrecord.inputs.formats.promptfoo.schema import Fields, Prompt, Stats, Totals


class Document:
    """Its fields are known once `rows` has ended. A file of bare rows leaves them empty."""

    def __init__(self) -> None:
        self.created: datetime | None = None
        self.prompts: list[Prompt] = []
        self.derived_metrics: list[str] = []
        self._stats: Stats | None = None
        # How many tests ask for each number of repeats, and the number for those that ask for none.
        self._tests: Counter[int | None] = Counter()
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
                self._tests.update(_repeat(test.get("options")) for test in cursor.items() if isinstance(test, dict))
            elif key == "defaultTest":
                test = cursor.value()
                self._repeats[key] = _repeat(test.get("options")) if isinstance(test, dict) else None
            elif key == "derivedMetrics":
                metrics = jsontext.typed(cursor.value() or [], list[Fields], "its list of derived metrics")
                self.derived_metrics = [str(metric.get("name")) for metric in metrics]
            else:
                cursor.skip()

    def unvouched(self, rows: int, test_indices: Collection[int]) -> str | None:
        """The totals of an interrupted run agree with its rows, so the rows are held to the configuration too."""
        if (stats := self._stats) is None:
            return "it lacks the summary that ends promptfoo's JSON output"
        if stats.successes is not None and stats.successes + stats.failures + stats.errors > rows:
            return "it has fewer rows than its summary counts"
        usual = self._repeats.get("defaultTest") or self._repeats.get("runtimeOptions") or 1
        planned = sum((repeat or usual) * tests for repeat, tests in self._tests.items())
        if test_indices and len(test_indices) < max(planned, max(test_indices) + 1):
            return "it has fewer tests than its configuration, as when a run is interrupted or filtered"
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


def _repeat(options: Any) -> int | None:
    repeat = options.get("repeat") if isinstance(options, dict) else None
    return repeat if isinstance(repeat, int) and repeat > 0 else None
