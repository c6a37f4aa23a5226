"""A valid run that gives no interval says why."""

import pytest

import onrecord
from tests import support
from tests.workers.methods.evaluation.support import WIN, pairs, plan, run


def test_one_cluster_is_named():
    packet = run(plan(evidence={"cluster": "repo"}), *pairs(**WIN, cluster="only"))
    assert (packet.outcome, packet.primary.low) == ("INCONCLUSIVE", None)
    assert any("one cluster by repo" in caveat for caveat in packet.caveats)


def test_a_weighted_segment_with_no_cases_is_named():
    rule = plan(evidence={"segment": "platform"}, weights={"web": 0.5, "tv": 0.5})
    packet = run(rule, *pairs(**WIN, segment="web"))
    assert (packet.outcome, packet.primary.estimate) == ("INCONCLUSIVE", None)
    assert any("segment 'tv', with no cases" in caveat for caveat in packet.caveats)


@pytest.mark.parametrize("cluster", ["instance_id before last -", "id before -"])
def test_a_misspelt_part_of_the_id_is_shown_its_form(client, cluster):
    client.preregister(support.plan("trial", evidence={"cluster": cluster}))
    with pytest.raises(onrecord.Refused, match="id before last '-'"):
        client.run("trial", **support.win())
