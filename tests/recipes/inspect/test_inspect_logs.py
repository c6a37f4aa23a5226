import json

import pytest

REDUCERS = ["mean", "max", "min", "median", "mode", "pass_at_2", "pass_k_2"]


@pytest.mark.parametrize(
    "options",
    [*(f"-T reducer={name} -T epochs=4" for name in REDUCERS), "-T reducer=majority", "-T equal_groups=true"],
)
def test_figure_is_inspects_own(shell, options):
    shell(f'rm -rf one .onrecord; inspect eval task.py --model "$OLD" --log-dir one {options}')
    packet = json.loads(shell("onrecord compare one one --json || true"))
    assert [packet["primary"]["baseline"]] == pytest.approx(json.loads(shell("python headline.py one")))


def test_other_questions_are_refused(shell):
    shell('inspect eval task.py --model "$OLD" --log-dir seven')
    shell('inspect eval task.py --model "$NEW" --log-dir eight -T addend=8')
    assert "same questions" in shell("onrecord compare seven eight 2>&1 || true")
