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
from onrecord_schemas.words import several


def _words(text: str) -> frozenset[str]:
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text))


# No list of faults is ever whole, so a name settles the direction only if each of its words is listed here.
_GAINS = _words(
    "score pass passed correct correctness acc accuracy success resolved solved reward f precision recall match em "
    "quality rating win bleu rouge ndcg mrr auc similarity conversion converted revenue throughput "
    "retention retained click clicks clicked ctr purchase purchased grade ok helpfulness relevance faithfulness "
    "groundedness coherence fluency chrf meteor comet bertscore iou map"
)
_FAULTS = _words("latency cost loss error errors failed failure failures perplexity wer cer mae mse rmse toxicity")
_UNITS = _words("ms s sec seconds usd")
_NEUTRAL = _words("is exact rate norm mean avg total value at k p l v judge human")
_EXPENSES = _UNITS | _words("latency cost time duration runtime elapsed tokens price spend")
# These too are often faults, as `tokens` is, and sometimes not, as in `tokens_per_second`.
_DOUBTFUL = (_FAULTS | _EXPENSES) | _words(
    "fail wrong incorrect toxic unsafe harm harmful risk bias leak refusal refused hallucination hallucinated "
    "jailbreak attack violation violations regret distance not un err unresolved reject injection asr deception "
    "deceptive sycophancy misaligned misalignment cheated cheating harmfulness"
)
# Any other sign, or a word in another script, may turn the name round, as in `1-error` and `errors<1`.
_PLAIN_NAME = re.compile(r"[A-Za-z][\w ./@()%$-]*", re.ASCII)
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
        if not self.may_assume:
            raise _question(value)
        return self._assumed(value)

    def lower_is_better_in(self, arm_columns: Sequence[str]) -> bool:
        """For a wide table, whose columns are named after the arms and seldom after the metric."""
        return (self.asked or self._assumed(several(arm_columns))) < 0

    def _assumed(self, value: str) -> int:
        if _words(value) & _DOUBTFUL:
            raise _question(value)
        self._remark(f"Higher is taken to be better for {value}; if it is not, add --lower-is-better.")
        return 1

    def _remark(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)


def _question(value: str) -> Refused:
    return Refused(f"say which way is better for {value}: add --lower-is-better or --higher-is-better")


def names_an_expense(value: str) -> bool:
    return bool(_words(value) & _EXPENSES)


def logged_direction(sheets: Sequence[Sheet], value: str) -> int:
    """1 or -1, or 0 where no file says."""
    ways = {f"{word} is better": way for way, word in _BETTER.items()}
    words = ((sheet, _BETTER.get(direction_of(parse(value), sheet.facts_of))) for sheet in sheets)
    return ways.get(agreed(value, ((sheet, word and f"{word} is better") for sheet, word in words)) or "", 0)


def _usually_higher(sheets: Sequence[Sheet], column: str) -> bool | None:
    words = _words(column)
    if any(sheet.facts_of(column).is_expense for sheet in sheets):
        return False
    is_plain = _PLAIN_NAME.fullmatch(column.strip())
    if is_plain and words & _FAULTS and words <= _FAULTS | _UNITS | _NEUTRAL:
        return False
    if is_plain and words & _GAINS and words <= _GAINS | _NEUTRAL:
        return True
    return True if any(_is_grade(sheet, column) for sheet in sheets) and not words & _DOUBTFUL else None


def _is_grade(sheet: Sheet, column: str) -> bool:
    """These state no direction, but count what is correct. A number from an Inspect scorer may as well count harm."""
    is_marked = sheet.format == "inspect" and sheet.facts_of(column.removeprefix("reduced.")).range is not None
    return (is_marked or sheet.format == "promptfoo") and sheet.find(column) in sheet.score_columns
