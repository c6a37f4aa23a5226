"""An evaluation of a stub model, whose skill depends on its name."""

import os
import random

import pytest

MODEL = os.environ["MODEL"]
SKILL = {"old": 0.45, "new": 0.85}


@pytest.mark.parametrize("number", range(60))
def test_doubling(number, record_property):
    answer = 2 * number + (random.Random(f"{MODEL}{number}").random() > SKILL[MODEL])
    record_property("distance", answer - 2 * number)
    assert answer == 2 * number
