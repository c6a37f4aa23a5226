import json

import pytest


def test_figures_are_inspects_own(shell):
    theirs = json.loads(shell("python variations.py"))
    packets = {log: shell(f'cd "$(mktemp -d -p .)"; onrecord compare {log} {log} --json || true') for log in theirs}
    assert len(theirs) == 9
    assert {log: json.loads(packet)["primary"]["baseline"] for log, packet in packets.items()} == pytest.approx(theirs)


def test_other_questions_are_refused(shell):
    shell('inspect eval task.py --model "$OLD" --log-dir seven -T size=3')
    shell('inspect eval task.py --model "$NEW" --log-dir eight -T size=3 -T addend=8')
    assert "same questions" in shell("onrecord compare seven eight 2>&1 || true")
