import pytest

import onrecord
from tests.support import NO_LEAKS, plan, tie


@pytest.mark.parametrize(
    ("before", "after", "path", "easier"),
    [
        ({}, {"bar": -0.1}, "primary.at_least", True),
        ({}, {"bar": 0.1}, "primary.at_least", False),
        ({}, {"alpha": 0.1}, "alpha", True),
        ({}, {"n_min": 50}, "n_min", False),
        ({"horizon": 80}, {}, "horizon", True),
        (NO_LEAKS, {"metrics": NO_LEAKS["metrics"]}, "guardrails.no-leaks", True),
        ({"metrics": NO_LEAKS["metrics"]}, NO_LEAKS, "guardrails.no-leaks", False),
        ({"requires": ["probe"]}, {}, "requires", True),
        ({"expires": "2100-01-01"}, {}, "expires", True),
        ({"challenger": {"preexisting": True}}, {}, "arms.challenger.preexisting", True),
        ({}, {"metrics": {"score": {"value": "score > 0.2"}}}, "metrics.score.value", None),
        ({}, {"hypothesis": "Reworded."}, "hypothesis", False),
    ],
)
def test_an_amendment_says_what_changed_and_which_way(client, before, after, path, easier):
    client.preregister(plan(**before))
    amended = client.amend(plan(**after), "A reason.")
    assert [(change.path, change.easier) for change in amended.changes] == [(path, easier)]
    assert amended.easier is easier
    assert client.verify().ok


def test_an_amendment_records_what_had_been_seen(client):
    client.preregister(plan())
    client.run("trial", **tie())
    amended = client.amend(plan(bar=-0.2), "Too strict.")
    assert (amended.runs_seen, amended.outcome_seen, amended.reason) == (1, "INCONCLUSIVE", "Too strict.")
    assert (amended.changes[0].before, amended.changes[0].after) == (0.0, -0.2)


def test_spelling_and_stated_defaults_are_the_same_plan(client):
    first = client.preregister(plan(metrics={"score": {"value": "score>=1"}}))
    same = plan(bar=0, alpha=0.05, evidence={"id": "id"}, metrics={"score": {"value": "( col('score') >= 1.0 )"}})
    assert client.preregister(same) == client.amend(same, "Tidied.") == first
    with pytest.raises(onrecord.Refused, match="amend"):
        client.preregister(plan(bar=-1))


def test_only_those_responsible_amend_and_only_the_owner_hands_over(client, member):
    author, bystander = member("ci", "author"), member("other", "author", "owner")
    author.preregister(plan(owner="founder"))
    with pytest.raises(onrecord.NotAuthorized):
        bystander.amend(plan(bar=-1), "Mine now.")
    with pytest.raises(onrecord.NotAuthorized, match="another owner"):
        author.amend(plan(owner="ci"), "Mine now.")
    assert author.amend(plan(bar=0.1), "Stricter.").owner == "founder"
    with pytest.raises(onrecord.Refused, match="reason"):
        author.amend(plan(bar=0.2), " . ")
