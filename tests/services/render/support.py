"""Ledgers for the memo's and the pages' tests: the examples, and text that tries to be markup."""

from tests.support import NO_LEAKS, ROOT, plan, win

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/plan.toml"))

HOSTILE = [
    '<script>document.title="owned"</script>',
    '"><img src=x onerror="document.title=1">',
    "</text></svg><h1>owned</h1>]]>&amp;",
    "[owned](http://localhost/) ![i](/x) <http://localhost/> http://localhost/a www.example.com",
    "a | b `c` \\| **owned** _owned_ ~~owned~~",
    "``` `owned` ```",
    "line\n\n# owned\n- owned\n\n    owned",
    "1. owned",
    "=HYPERLINK(A1)",
    "x;@SUM(A1)",
    "\x1b[2J\x07\u202eowned\uffff",
    "{{ 7 * 7 }} {0}",
]
ALL_HOSTILE = " ".join(HOSTILE)


def run_example(client, name):
    client.preregister(ROOT / "examples" / name / "plan.toml")
    return client.run(name, ROOT / "examples" / name / "results.csv")


def leaking(prefix="case"):
    """A clear win, but for two leaks."""
    tables = win(prefix=prefix, leak=0)
    for row in tables["challenger"][30:32]:
        row["leak"] = 1
    return tables


def run_hostile(client):
    """Hostile text as case ids, segments, states, names and reasons, in a verdict that lists them all."""
    fields = plan(
        "hostile",
        challenger={"name": HOSTILE[1]},
        decision=ALL_HOSTILE,
        hypothesis=ALL_HOSTILE,
        confounds=HOSTILE,
        states="part",
        evidence={"segment": "part"},
        metrics=NO_LEAKS["metrics"],
        guardrails=dict.fromkeys(HOSTILE[2:5], NO_LEAKS["guardrails"]["no-leaks"]),
    )
    client.preregister(fields)
    arms = {
        arm: [{"id": text, "part": text, "score": score, "leak": score} for text in HOSTILE]
        for score, arm in enumerate(("baseline", "challenger"))
    }
    verdict = client.run("hostile", **arms)
    client.override("hostile", "revise", ALL_HOSTILE)
    client.amend(fields | {"mechanism": ALL_HOSTILE}, ALL_HOSTILE)
    client.note("hostile", ALL_HOSTILE)
    return verdict
