"""The words in which two texts differ."""

from functools import cache
from random import Random

from onrecord.render.differences import LONGEST_TEXT, differences


def changed(marked):
    return [piece.text for piece in marked.pieces if piece.differs]


def test_whole_words_are_marked_and_neighbours_are_joined():
    old, new = differences("The answer is 41, or so I think.", "The answer is 42, as we all think. ")
    assert (changed(old), changed(new)) == (["41", "or so I"], ["42", "as we all", " "])
    assert changed(differences("答案是四十一", "答案是四十二")[1]) == ["二"]


def test_as_little_as_possible_is_marked():
    @cache
    def longest(a, b):
        if not (a and b):
            return 0
        return 1 + longest(a[1:], b[1:]) if a[0] == b[0] else max(longest(a[1:], b), longest(a, b[1:]))

    draw = Random(0)
    for _ in range(300):
        texts = ["".join(draw.choices(".,;", k=draw.randrange(12))) for _ in range(2)]
        marked = differences(*texts)
        assert ["".join(piece.text for piece in one.pieces) for one in marked] == texts
        [shared] = {"".join(piece.text for piece in one.pieces if not piece.differs) for one in marked}
        assert len(shared) == longest(*texts)


def test_of_huge_texts_the_stretch_from_the_first_difference_is_shown():
    same = "la " * 30_000
    old, new = differences(f"{same}yes {same}", f"{same}no {same}")
    assert (changed(old)[0], changed(new)[0]) == ("yes", "no")
    assert old.before + LONGEST_TEXT + old.after == 2 * len(same) + 4
