"""The words in which two texts differ, found in a time that has a bound whatever the texts are."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

LONGEST_TEXT = 20_000
_LEAD_IN = 200
# Chinese and Japanese leave no space between words, so each of their characters is one.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)


class Piece(NamedTuple):
    text: str
    differs: bool


class Marked(NamedTuple):
    """A text, with how many of its characters are left out before and after the pieces."""

    pieces: list[Piece]
    before: int = 0
    after: int = 0


def unmarked(text: str) -> Marked:
    return Marked([Piece(text[:LONGEST_TEXT], False)], 0, max(0, len(text) - LONGEST_TEXT))


def differences(old: str, new: str) -> tuple[Marked, Marked]:
    """Of long texts, the stretch from their first difference."""
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    start = same - _LEAD_IN if max(len(old), len(new)) > LONGEST_TEXT and same > LONGEST_TEXT // 2 else 0
    words = [_WORD.findall(text[start : start + LONGEST_TEXT]) for text in (old, new)]
    first, second = (
        Marked(_pieces(some, shared), start, max(0, len(text) - start - LONGEST_TEXT))
        for text, some, shared in zip((old, new), words, _common(*words), strict=True)
    )
    return first, second


def _common(old: Sequence[str], new: Sequence[str]) -> tuple[set[int], set[int]]:
    """The places of a longest common subsequence, with each row of its table as the bits of one integer.

    difflib takes cubic time on text that repeats itself, which is just how a model's output goes wrong.
    """
    places: dict[str, int] = {}
    for at, word in enumerate(old):
        places[word] = places.get(word, 0) | 1 << at
    rows = [every := (1 << len(old)) - 1]
    for word in new:
        matched = rows[-1] & places.get(word, 0)
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & every)
    in_old, in_new, i, j = set(), set(), len(old), len(new)
    while i and j:
        if old[i - 1] == new[j - 1]:
            i, j = i - 1, j - 1
            in_old.add(i)
            in_new.add(j)
        elif rows[j] >> (i - 1) & 1:
            i -= 1
        else:
            j -= 1
    return in_old, in_new


def _pieces(words: Sequence[str], shared: set[int]) -> list[Piece]:
    def differs(at: int) -> bool:
        joins_changes = words[at] == " " and 0 < at < len(words) - 1 and not {at - 1, at + 1} & shared
        return at not in shared or joins_changes

    return [Piece("".join(words[at] for at in run), key) for key, run in groupby(range(len(words)), differs)]
