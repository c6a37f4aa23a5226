"""Questions that a client leaves to the service take few requests, and have the answers that it would work out."""

import pytest

from onrecord.client.transport import Transport
from onrecord.render.context import report_context
from onrecord.render.markdown import markdown
from onrecord.render.memo import memo
from onrecord_ledger.queries import registers
from onrecord_schemas.errors import NotFound, Refused
from onrecord_workers.cases import verdict_cases
from onrecord_workers.flips import history_with_flips
from tests.support import plan, results

ID, COMMITS = "served-answers", 12
ODD, LONG = "a&b=c +%20/é?#", "x" * 600


@pytest.fixture(scope="module")
def client(served):
    client = served.admin
    client.preregister(plan(ID, challenger={"per_run": ["commit"]}, keep=["output", "a,b"]))
    for commit in range(COMMITS):
        tables = results(3 + commit % 3, 3, prefix=ID)
        for arm, rows in tables.items():
            rows += [{"id": id, "score": 1} for id in (ODD, LONG)]
            for row in rows:
                row |= {"output": f"{arm} on {row['id']}", "a,b": "both"}
        client.run(ID, **tables, identity={"commit": f"{ID}-{commit}"})
    client.preregister(plan(f"{ID}-offline", prediction=[0, 0.1]))
    client.run(f"{ID}-offline", **results(25, 1, prefix=f"{ID}-offline"))
    client.preregister(plan(f"{ID}-online", design="randomized", horizon=1_000))
    client.link(f"{ID}-offline", f"{ID}-online", "The same change.")
    return client


@pytest.fixture
def targets(client, monkeypatch):
    targets, request = [], Transport.request
    monkeypatch.setattr(Transport, "request", lambda *call: targets.append(call[2]) or request(*call))
    return targets


@pytest.mark.parametrize(
    ("ask", "work_out"),
    [
        (lambda client: client.history(ID, limit=9), lambda reader: history_with_flips(reader, ID, 9)),
        (lambda client: client.predictions_page(limit=1), lambda reader: registers.predictions(reader, 1)),
        (lambda client: client.links(), lambda reader: registers.links(reader).items),
    ],
    ids=["history", "predictions", "links"],
)
def test_a_question_takes_two_requests(client, targets, ask, work_out):
    answer = ask(client)
    assert len(targets) == 2
    assert answer and answer == work_out(client.reader())


def test_a_memo_fetches_its_commits_at_once(client, targets):
    text, reader = client.report(ID), client.reader()
    assert sum(target.startswith("/api/store/") for target in targets) < COMMITS / 2
    assert text == markdown(memo(reader, report_context(reader, ID)))


@pytest.mark.parametrize(
    "page",
    [{"offset": 3, "show": "output"}, {"case": ODD, "show": ["output"]}, {"transition": ("fail", "pass"), "arm": None}],
)
def test_a_page_of_cases_downloads_no_evidence(client, targets, page):
    answer = client.cases(ID, limit=5, **page)
    assert len(targets) == 2
    assert answer.rows and answer == verdict_cases(client.reader(), ID, limit=5, **page)


@pytest.mark.parametrize("page", [{"limit": 0}, {"limit": 5_000}, {"case": LONG}, {"show": ["a,b"]}, {"offset": -1}])
def test_a_page_that_the_api_cannot_name_is_still_given(client, page):
    page = {"limit": 5} | page
    answer = client.cases(ID, **page)
    assert answer.total and answer == verdict_cases(client.reader(), ID, **page)


def test_an_ablations_cases_are_set_beside_the_baselines_and_the_baseline_is_no_choice(client):
    id, tables = f"{ID}-ablated", results(25, 1, prefix="ablated")
    arms = {key: {"name": f"ablated-{key}"} for key in tables} | {"part": {"name": "part", "role": "ablation"}}
    client.preregister(plan(id, arms=arms, keep=["output"]))
    tables["part"] = results(25, 9, prefix="ablated", output="in part")["challenger"]
    client.run(id, arms=tables)
    for limit in (5, None):
        page = client.cases(id, arm="part", transition=("pass", "fail"), show="output", limit=limit)
        assert (page.total, page.systems[1]) == (9, "part")
        assert page.rows[0].challenger_text[0].columns == {"output": "in part"}
        with pytest.raises(Refused, match="name another arm"):
            client.cases(id, arm="baseline", limit=limit)


def test_a_page_before_entry_0_is_not_taken_for_the_newest(client):
    with pytest.raises(Refused, match="before"):
        client.predictions(before=0)


@pytest.mark.parametrize("id", ["absent", "a/b", "..", ""])
def test_an_unknown_experiment_is_not_found(client, id):
    for ask in (client.history, lambda id: client.cases(id, limit=5)):
        with pytest.raises(NotFound, match="no plan"):
            ask(id)
