"""Sums, answered by a stub whose skill depends on the model's name."""

import random

from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import accuracy, grouped, match
from inspect_ai.solver import solver

SKILL = {"mockllm/old": 0.45, "mockllm/new": 0.85}


@solver
def stub():
    async def solve(state, generate):
        model = str(state.model)
        knows = random.Random(f"{model} {state.sample_id} {state.epoch}").random() < SKILL[model]
        state.output = ModelOutput.from_content(model, state.target.text if knows else "no idea")
        return state

    return solve


@task
def sums(reducer="at_least_2", epochs=3, addend=7, equal_groups=False, size=40):
    samples = [
        Sample(f"{n} + {addend} =", target=str(n + addend), metadata={"digits": len(str(n))}) for n in range(size)
    ]
    metrics = [grouped(accuracy(), "digits", all="groups")] if equal_groups else None
    return Task(samples, solver=stub(), scorer=match(), epochs=Epochs(epochs, reducer), metrics=metrics)
