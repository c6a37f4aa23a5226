"""A model whose skill depends on its name, and metrics that need no judge."""

import random

from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase

SKILL = {"lab/old": 0.4, "lab/new": 0.9}


def case(model, number, **more):
    answer = 2 * number + (random.Random(f"{model}{number}").random() > SKILL[model])
    return LLMTestCase(input=f"Double {number}", actual_output=str(answer), expected_output=str(2 * number), **more)


class Closeness(BaseMetric):
    def __init__(self, threshold=0.75, outage=()):
        self.threshold, self.outage, self.evaluation_model = threshold, outage, "lab/judge"

    def measure(self, test_case, *_, **__):
        if test_case.input in self.outage:
            raise ConnectionError("the judge is down")
        self.score = 1 / (1 + abs(int(test_case.actual_output) - int(test_case.expected_output)))
        return self.score

    async def a_measure(self, test_case, *_, **__):
        return self.measure(test_case)

    @property
    def __name__(self):
        return type(self).__name__


class Distance(Closeness):
    def measure(self, test_case, *_, **__):
        self.score = abs(int(test_case.actual_output) - int(test_case.expected_output))
        return self.score

    def is_successful(self):
        self.success = self.score <= self.threshold
        return self.success
