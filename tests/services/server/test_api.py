"""The endpoints for a token's holder."""

import http.client
import json
from contextlib import closing
from itertools import islice

import pytest
from prometheus_client.parser import text_string_to_metric_families

import onrecord
from onrecord.client.settings import Location
from onrecord.server.api.forms import MAX_UPLOAD_BYTES
from onrecord.server.web import MAX_BODY_BYTES
from tests.services.server.support import as_csv, as_files, serving, until
from tests.support import loss, plan, set_version, win


def test_a_token_goes_from_a_plan_to_a_verdict(api, name):
    fields, results = plan(name, challenger={"per_run": ["commit"]}), win(prefix=name)
    assert api.post("/api/experiments", files={"plan": json.dumps(fields)}).json()["by"] == "ci"
    path = f"/api/experiments/{name}"
    answer = api.post(f"{path}/runs", files=as_files(results), data={"identity.commit": "abc"}).json()
    assert answer["verdict"]["result_hash"] == onrecord.preview(fields, **results).result_hash
    assert api.get(f"{path}/runs/{answer['run']}").json() == answer
    assert api.get(f"{path}/verdict").json() == answer["verdict"]
    assert answer["verdict"]["result_hash"] in api.get(f"{path}/memo").text
    assert api.get(f"{path}/gate?identity=commit=abc").json()["open"]
    assert not api.get(f"{path}/gate?identity=commit=def").json()["open"]
    assert api.get(f"{path}/cases?baseline_state=fail&challenger_state=pass").json()["total"] == 25


@pytest.mark.parametrize(
    "query", ["commit=def", "identity=commit", "identity=commit=", "identity=a=1&identity=a=2", "identity="]
)
def test_the_gate_does_not_answer_a_question_that_it_may_have_misread(served, api, trial, query):
    served.admin.run(trial, **win(prefix=trial))
    assert api.get(f"/api/experiments/{trial}/gate?{query}").status_code == 400


@pytest.mark.parametrize("query", ["verdict?run=3", "memo?blnd=true", "memo?blind=true&blind=false", "plan?id=other"])
def test_no_parameter_is_ignored(api, trial, query):
    response = api.get(f"/api/experiments/{trial}/{query}")
    assert response.status_code == 400 and "parameter" in response.json()["message"]


def test_the_server_never_opens_a_path(api, name, tmp_path):
    results = win(prefix=name)
    cases = tmp_path / "cases.txt"
    cases.write_text("\n".join(row["id"] for row in results["baseline"]))
    text = json.dumps(plan(name, evidence={"manifest": str(cases)}))
    assert "field `manifest`" in api.post("/api/experiments", files={"plan": text}).json()["message"]
    (tmp_path / "plan.json").write_text(json.dumps(plan(name)))
    assert api.post("/api/experiments", files={"plan": (None, str(tmp_path / "plan.json"))}).status_code == 400
    assert api.post("/api/experiments", files={"plan": text, "manifest": cases.read_bytes()}).status_code == 200

    (tmp_path / "results.csv").write_bytes(as_csv(results["baseline"]))
    for part in ((None, str(tmp_path / "results.csv")), (str(tmp_path / "results.csv"), b"")):
        assert (
            api.post(f"/api/experiments/{name}/runs", files={"baseline": part, "challenger": part}).status_code == 400
        )
    assert api.post(f"/api/experiments/{name}/runs", files=as_files(results)).json()["verdict"]["binding"]


def test_an_idempotency_key_gets_the_first_answer_even_after_an_amendment(served, api, trial):
    def run(results):
        return api.post(f"/api/experiments/{trial}/runs", files=as_files(results), headers={"Idempotency-Key": "one"})

    first = run(win(prefix=trial)).json()
    served.admin.amend(plan(trial, 0.05), "A higher bar.")
    assert run(win(prefix=trial)).json()["run"] == first["run"]
    assert "used for another request" in run(loss(prefix=trial)).json()["message"]
    note = {"json": {"experiment": trial, "text": "Once."}, "headers": {"Idempotency-Key": "two"}}
    assert api.post("/api/commands/attach-note", **note).json() == api.post("/api/commands/attach-note", **note).json()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"challenger": ("new.csv", b"id,points\na,1\n")}, "new.csv"),
        ({"identity": (None, "commit=abc")}, "unknown field 'identity'"),
        ({"evaluator": (None, b"\xff")}, "not UTF-8"),
        ({"identity.commit": (None, "abc")}, "per_run"),
        ({"arm.baseline": b"id,score\na,1\n"}, "arm.baseline"),
        ({"arm.third": b"id,score\na,1\n"}, "third"),
    ],
    ids=range(6),
)
def test_a_bad_upload_is_refused_with_its_cause_and_records_nothing(served, api, trial, change, cause):
    response = api.post(f"/api/experiments/{trial}/runs", files=as_files(win()) | change)
    assert (response.status_code, response.json()["kind"]) == (400, "refused")
    assert cause in response.json()["message"]
    assert not served.admin.show(trial).runs


@pytest.mark.parametrize(
    ("body", "cause"), [(b"[" * 100_000, "too deeply"), (b"", "needs a body"), (b'{"txt":1}', "`txt`")], ids=range(3)
)
def test_a_bad_body_is_refused_with_its_cause(api, body, cause):
    response = api.post("/api/commands/attach-note", content=body)
    assert response.status_code == 400 and cause in response.json()["message"]


def test_a_file_larger_than_other_bodies_streams_in(api, trial):
    files = as_files(win(prefix=trial, cases=2_000, padding="x" * 3_000))
    assert len(files["baseline"]) > MAX_BODY_BYTES
    assert api.post(f"/api/experiments/{trial}/runs", files=files).json()["verdict"]["primary"]["n"] == 2_000


@pytest.mark.parametrize(("path", "limit"), [("/api/experiments", MAX_UPLOAD_BYTES), ("/api/store", MAX_BODY_BYTES)])
def test_a_body_past_its_limit_is_refused_before_it_is_sent(served, api, path, limit):
    connection = http.client.HTTPConnection(served.url.removeprefix("http://"), timeout=10)
    headers = {"Content-Length": str(limit + 1), "Content-Type": "multipart/form-data; boundary=b"}
    connection.request("POST", path, headers={"Authorization": api.headers["Authorization"], **headers})
    assert json.load(connection.getresponse())["kind"] == "too-large"
    connection.close()


def test_pages_cover_a_list_once(served, api, name):
    for number in range(5):
        served.admin.preregister(plan(f"{name}-{number}"))
    ids, query = [], {"search": name, "limit": 2}
    while query.get("before", 1):
        page = api.get("/api/experiments", params=query).json()
        ids += [item["id"] for item in page["items"]]
        query["before"] = page["before"]
    assert ids == [f"{name}-{number}" for number in reversed(range(5))]


def test_the_feed_resumes_follows_and_ends_with_its_token(served, trial):
    token = served.admin.token(trial, ["reader"])
    first, missed = (served.admin.note(trial, text) for text in ("Seen.", "Missed.\n\nevent: forged"))
    with served.http(token) as api, api.stream("GET", "/api/events", headers={"Last-Event-ID": str(first.seq)}) as feed:
        events = (json.loads(line[6:]) for line in feed.iter_lines() if line.startswith("data: "))
        assert next(events)["seq"] == missed.seq
        live = served.admin.note(trial, "Live.")
        assert next(events)["hash"] == live.hash
        served.admin.revoke(trial, "Leaked.")
        assert list(islice(events, 1)) == []


def test_metrics_count_verdicts_and_workers(served, api, trial):
    def sample(name):
        families = text_string_to_metric_families(api.get("/metrics").text)
        return next(item.value for family in families for item in family.samples if item.name == name)

    before = sample("onrecord_verdict_seconds_count")
    served.admin.run(trial, **win(prefix=trial))
    until(lambda: sample("onrecord_verdict_seconds_count") > before)
    assert (sample("onrecord_workers"), sample("onrecord_queue_depth")) == (1, 0)


def test_after_an_earlier_releases_rebuild_an_upload_can_be_retried_and_a_restart_repairs_it(tmp_path):
    with serving(tmp_path) as served, closing(Location.of(tmp_path / "ledger").store()) as store:
        served.admin.preregister(plan())
        token, run = served.admin.token("ci", ["runner"]), served.admin.run("trial", **win()).run
        set_version(store, 0, **{"experiment:trial": b"[]", f"run:{run}": b"[]"})
        with served.http(token) as api:
            path = "/api/experiments/trial/runs"
            for response in (api.post(path, files=as_files(win())), api.get(f"{path}/{run}")):
                assert response.status_code == 503 and "start the service again" in response.json()["message"]
    with serving(tmp_path) as served, served.http(token) as api:
        assert api.post(path, files=as_files(win())).status_code == 200


def test_an_amendment_that_lengthens_the_case_list_can_be_sent_twice(api, name):
    text = json.dumps(plan(name, evidence={"manifest": "cases.txt"}))
    api.post("/api/experiments", files={"plan": text, "manifest": b"a\nb\n"})
    form = {"files": {"plan": text, "manifest": b"a\nb\nc\n"}, "data": {"reason": "One more."}}
    first, second = (
        api.post(f"/api/experiments/{name}/amendments", headers={"Idempotency-Key": name}, **form).json() for _ in "12"
    )
    assert first == second and first["effect"] == "kept"
