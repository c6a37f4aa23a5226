import os

import deepeval
import pytest
from stub import Closeness, case

MODEL = os.environ["MODEL"]


@pytest.mark.parametrize("number", range(40))
def test_doubling(number):
    deepeval.assert_test(case(MODEL, number), [Closeness()])


@deepeval.log_hyperparameters
def hyperparameters():
    return {"model": MODEL}
