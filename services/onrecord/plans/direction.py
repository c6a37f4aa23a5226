"""Which way is better for a guessed metric. A plan that faces the wrong way adopts the worse system."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from onrecord.inputs.direction import direction_of
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.sheet import Sheet
from onrecord.plans.defaults import agreed
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan.expression import columns, parse


def _words(text: str) -> frozenset[str]:
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text))


# No list of faults is ever whole, so a name settles the direction only if each of its words is listed here.
_GAINS = _words(
    "score pass passed correct correctness acc accuracy success resolved solved reward f precision recall match em "
    "quality rating win bleu rouge ndcg mrr auc similarity conversion converted revenue throughput"
)
_FAULTS = _words("latency cost loss error errors failed failure failures perplexity wer cer mae mse rmse toxicity")
_UNITS = _words("ms s sec seconds usd")
_NEUTRAL = _words("is exact rate norm mean avg total value at k p l judge human")
# These too are often faults, as `tokens` is, and sometimes not, as in `tokens_per_second`.
_DOUBTFUL = (_FAULTS | _UNITS) | _words(
    "time duration runtime elapsed tokens price spend fail wrong incorrect toxic unsafe harm harmful risk bias leak "
    "refusal refused hallucination hallucinated jailbreak attack violation violations regret distance"
)
# These harnesses state no direction, but their scores count what is correct.
_GRADING = ("inspect", "promptfoo")
_BETTER = {1: "higher", -1: "lower"}


@dataclass(frozen=True)
class DirectionGuesser:
    """`asked` is 1, -1 or 0, by the user's options. Only an answer that can release nothing `may_assume`."""

    asked: int
    may_assume: bool
    remarks: list[str]

    def lower_is_better(self, sheets: Sequence[Sheet], value: str) -> bool:
        logged = logged_direction(sheets, value)
        if logged and self.asked == -logged:
            raise Refused(
                f"{sheets[0].name}: by this file, {_BETTER[logged]} is better for {value}; leave out "
                f"--{_BETTER[self.asked]}-is-better, or if you mean it, write a plan whose metric has "
                'overrules = ["direction"]'
            )
        return (logged or self.asked or self._guessed(sheets, value)) < 0

    def _guessed(self, sheets: Sequence[Sheet], value: str) -> int:
        usual = {name: _usually_higher(sheets, name) for name in columns(value)}
        if None not in usual.values() and (way := direction_of(parse(value), lambda name: ColumnFacts(usual[name]))):
            if way < 0:
                self._remark(f"Lower is taken to be better for {value}; if it is not, add --higher-is-better.")
            return way
        if not self.may_assume or _words(value) & _DOUBTFUL:
            raise Refused(f"say which way is better for {value}: add --lower-is-better or --higher-is-better")
        self._remark(f"Higher is taken to be better for {value}; if it is not, add --lower-is-better.")
        return 1

    def _remark(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)


def logged_direction(sheets: Sequence[Sheet], value: str) -> int:
    """1 or -1, or 0 where no file says."""
    ways = {f"{word} is better": way for way, word in _BETTER.items()}
    words = ((sheet, _BETTER.get(direction_of(parse(value), sheet.facts_of))) for sheet in sheets)
    return ways.get(agreed(value, ((sheet, word and f"{word} is better") for sheet, word in words)) or "", 0)


def _usually_higher(sheets: Sequence[Sheet], column: str) -> bool | None:
    words = _words(column)
    if any(sheet.facts_of(column).is_expense for sheet in sheets):
        return False
    if words & _FAULTS and words <= _FAULTS | _UNITS | _NEUTRAL:
        return False
    if words & _GAINS and words <= _GAINS | _NEUTRAL:
        return True
    is_grade = any(sheet.format in _GRADING and sheet.find(column) in sheet.score_columns for sheet in sheets)
    return True if is_grade and not words & _DOUBTFUL else None
