"""Writes the plans and synthetic results of the worked examples in docs/record.md into the current folder."""

from pathlib import Path

PLAN = """\
id = "{id}"
decision = "Adopt the challenger?"
hypothesis = "Its pass rate clears the bar."

[arms.baseline]
name = "production"
preexisting = true

{challengers}

[metrics.passed]
value = "score"

[primary]
metric = "passed"
at_least = {bar}
"""


def write_plan(file: str, id: str, bar: float, challengers: str = "") -> None:
    challengers = challengers or f'[arms.challenger]\nname = "{id}"'
    Path(file).write_text(PLAN.format(id=id, bar=bar, challengers=challengers))


def write_scores(file: str, cases: range, fixed: int = 0, broken: int = 0, blank: tuple[int, ...] = ()) -> None:
    """Production passes seven cases in ten. A challenger fixes some of the others, and breaks some of those."""
    passing, failing = [n for n in cases if n % 10 < 7], [n for n in cases if n % 10 >= 7]
    passed = {*passing[broken:], *failing[:fixed]}
    rows = (f"q{n:03},{'' if n in blank else int(n in passed)}\n" for n in cases)
    Path(file).write_text("id,score\n" + "".join(rows))


if __name__ == "__main__":
    first, more = range(200), range(200, 600)
    write_scores("production.csv", first)
    write_scores("production-more.csv", more)

    write_plan("reranker.toml", "reranker", 0)
    write_scores("reranker.csv", first, fixed=19, broken=10)
    write_scores("reranker-more.csv", more, fixed=44, broken=18)
    write_scores("reranker-again.csv", first, fixed=6, broken=30)

    write_plan("nightly.toml", "nightly", -0.05, '[arms.challenger]\nname = "main"\nper_run = ["commit"]')
    write_scores("first-commit.csv", first, fixed=6, broken=11)
    write_scores("second-commit.csv", first, fixed=8, broken=8)
    write_scores("third-commit.csv", first, fixed=14, broken=4)

    write_plan("agent.toml", "agent", 0)
    write_scores("agent.csv", first, fixed=30, broken=5, blank=(41, 152))
    Path("agent-owed.csv").write_text("id,score\nq041,1\nq152,0\n")

    write_plan("prompt.toml", "prompt", 0.05)
    write_plan("prompt-easier.toml", "prompt", 0)
    write_plan("agent-stricter.toml", "agent", 0.02)
    write_scores("prompt.csv", first, fixed=22, broken=6)

    two = '[arms.challenger]\nname = "small"\n\n[arms.large]\nname = "large"\nrole = "challenger"'
    write_plan("models.toml", "models", 0, two)
    write_scores("small.csv", first, fixed=5, broken=28)
    write_scores("large.csv", first, fixed=20, broken=9)
    write_scores("large-more.csv", more, fixed=50, broken=15)
