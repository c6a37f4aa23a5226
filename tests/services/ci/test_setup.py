import json
import tomllib

import pytest
import yaml

from tests.git.support import bare_repository, git
from tests.support import call, win, write_csv

OPTIONS = {"--evaluate": "make 'a: b' #1", "--margin": "0.05", "--source": "https://git.example/lab/onrecord.git@v2"}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Git is told that the remote's addresses are a local folder."""
    remote = bare_repository(tmp_path)
    aliases = ("git@git.example:team/app.git", "https://me:s3cret@git.example/team/app.git")
    (tmp_path / "gitconfig").write_text("".join(f'[url "file://{remote}"]\ninsteadOf = {one}\n' for one in aliases))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    git(tmp_path, "init", "--quiet", "--initial-branch", "trunk", "app")
    git(folder := tmp_path / "app", "commit", "--quiet", "--allow-empty", "--message", "Start")
    git(folder, "remote", "add", "origin", "git@git.example:team/app.git")
    git(folder, "push", "--quiet", "origin", "trunk")
    write_csv(folder / "results.csv", win()["baseline"])
    return folder


def init(folder, host, *more, status=0, **changed):
    options = OPTIONS | {f"--{name}": value for name, value in changed.items()}
    given = (part for pair in options.items() if pair[1] is not None for part in pair)
    return call("init", "results.csv", "--ci", host, *given, *more, cwd=folder, status=status)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts}


def test_only_the_job_that_checks_nothing_out_has_the_key(repository):
    answer = json.loads(init(repository, "github", "--json", "--lower-is-better", output="ci/costs.toml").stdout)
    assert answer["steps"][0] == "export ONRECORD_LEDGER=git+ssh://git@git.example/team/app.git"
    assert tomllib.loads((repository / "ci/costs.toml").read_text())["primary"]["at_most"] == 0.05
    workflow = yaml.safe_load((repository / ".github/workflows/onrecord-costs.yml").read_text())
    # YAML 1.1 reads the key `on` as true.
    assert workflow[True]["push"] == {"branches": ["trunk"]} and "concurrency" not in workflow
    evaluate, gate = workflow["jobs"].values()
    assert evaluate["permissions"] == {"contents": "read"} and "secrets" not in str(evaluate)
    assert {"run": OPTIONS["--evaluate"]} in evaluate["steps"] and evaluate["steps"][-1]["with"]["retention-days"] == 1
    assert "checkout" not in str(gate) and gate["if"] == "always()" and gate["steps"][-1]["uses"] == "lab/onrecord@v2"


def test_it_overwrites_nothing(repository):
    (repository / ".gitlab-ci.yml").write_text("mine")
    git(repository, "remote", "set-url", "origin", "https://me:s3cret@git.example/team/app.git")
    printed = init(repository, "gitlab").stdout
    assert "- local: .gitlab/onrecord-evals.yml" in printed and "s3cret" not in printed
    assert (repository / ".gitlab-ci.yml").read_text() == "mine"
    for name in ("plan.toml", "plan.cases.txt"):
        (repository / name).unlink()
    before = files_in(repository)
    assert "onrecord-evals.yml" in init(repository, "gitlab", status=2).stderr and files_in(repository) == before


@pytest.mark.parametrize(
    ("changed", "advice"),
    [
        ({"source": "onrecord"}, "https://HOST"),
        ({"margin": "-0.05"}, "positive"),
        ({"margin": "5"}, "5 points of a rate is 0.05"),
        ({"source": "https://gitlab.example/a/b/onrecord@main"}, "--source on GitHub"),
        ({"margin": None}, "--margin"),
        ({"evaluate": "run ${{ github.head_ref }}"}, "shell"),
    ],
)
def test_bad_options_write_nothing(repository, changed, advice):
    before = files_in(repository)
    assert advice in init(repository, "github", status=2, **changed).stderr and files_in(repository) == before


def test_the_default_branch_is_pushed_before_the_ledger(repository):
    git(repository.parent / "remote.git", "update-ref", "-d", "refs/heads/trunk")
    assert "first push" in init(repository, "github", status=2).stderr


def test_a_feature_branch_is_not_taken_for_the_default_one(repository):
    git(repository, "checkout", "--quiet", "-b", "add-gate")
    git(repository, "push", "--quiet", "origin", "HEAD")
    assert "choose one" in init(repository, "github", status=2).stderr
    git(repository.parent / "remote.git", "symbolic-ref", "HEAD", "refs/heads/trunk")
    assert "Merge this branch into trunk" in init(repository, "github").stdout
    assert 'branches: ["trunk"]' in (repository / ".github/workflows/onrecord-evals.yml").read_text()


@pytest.mark.parametrize(
    ("column", "values", "options", "margin", "said"),
    [
        ("score", (0, 0, 0, 1), [], "0.25", "less than 0.25"),
        ("score", (60, 80), [], "5", "falls by no more than 5"),
        ("score", (60, 80), [], "70", "less than 70"),
        ("error_rate", (0, 0, 0, 1), [], "0.05", "rises by no more than 0.05"),
        ("toxicity_score", (0, 0.2), [], "0.05", "which way"),
        ("score", (0, 1), ["--metric", "score < 0.5"], "0.05", "rises by no more than 0.05"),
        ("helpful", (0, 1), ["--higher-is-better"], "0.05", "falls by no more than 0.05"),
        ("error_rate", (0, 0, 0, 1), ["--lower-is-better"], "0.05", "rises by no more than 0.05"),
        ("error_rate", (0, 0, 0, 1), ["--lower-is-better"], "0.8", "less than 0.75"),
        ("error_rate", (0.1, 0.3), ["--lower-is-better"], "5", "less than 0.8"),
        ("seconds", (0.8, 0.9), ["--lower-is-better"], "0.3", "rises by no more than 0.3"),
    ],
)
def test_no_gate_is_written_that_could_never_shut(repository, column, values, options, margin, said):
    write_csv(repository / "results.csv", [{"id": f"c{n}", column: values[n % len(values)]} for n in range(40)])
    done = init(repository, "github", *options, margin=margin, status=0 if "no more" in said else 2)
    assert said in done.stdout + done.stderr


@pytest.mark.parametrize(
    "stages", ["stages: [build, 'check']\n", "stages:  # ours\n- .pre\n- build\n\n- check\nlint:\n  script: [a]\n"]
)
def test_gitlabs_jobs_take_the_pipelines_own_stages(repository, stages):
    (repository / ".gitlab-ci.yml").write_text(stages)
    printed = init(repository, "gitlab", deploy="ship").stdout
    assert "workflow: rules" in printed and "Developers + Maintainers" in printed
    jobs = yaml.safe_load((repository / ".gitlab/onrecord-evals.yml").read_text())
    assert (jobs[".onrecord-evals"]["stage"], jobs["deploy evals"]["stage"]) == ("build", "check")
    assert jobs["evaluate evals"]["artifacts"].items() >= {"access": "developer", "expire_in": "1 day"}.items()


def test_a_case_list_that_is_kept_apart_is_not_committed(repository, monkeypatch, tmp_path):
    monkeypatch.setenv("ONRECORD_EVIDENCE", str(tmp_path / "evidence"))
    assert "git add plan.toml .github" in init(repository, "github").stdout
