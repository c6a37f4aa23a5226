import pytest


def test_graders_outage_is_no_result(shell):
    shell("promptfoo eval --config outage.yaml --no-cache --output outage.json || [ $? -eq 100 ]")
    assert "the grader failed" in shell("onrecord compare outage.json 2>&1 || true")


@pytest.mark.parametrize(("options", "file"), [("--filter-first-n 10", "part.json"), ("", "rows.jsonl")])
def test_file_that_may_be_partial_says_so(shell, options, file):
    shell(f"promptfoo eval --no-cache {options} --output {file} || [ $? -eq 100 ]")
    shell(f"onrecord init --baseline-name old --challenger-name new --metric success --output {file}.toml")
    assert "evidence.count" in shell(f"onrecord check {file}.toml {file} 2>&1 || true")
