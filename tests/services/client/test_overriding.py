"""An override is about the candidate that the owner read."""

import pytest

from onrecord import Refused
from tests.support import loss, plan, tie


def test_on_a_standing_plan_the_owner_names_the_commit_or_the_verdict(client):
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    read = client.run("trial", identity={"commit": "read"}, **tie())
    client.run("trial", identity={"commit": "later"}, **loss())
    with pytest.raises(Refused, match="--identity commit=VALUE"):
        client.override("trial", "adopt-challenger", "Near enough.")
    client.override("trial", "adopt-challenger", "Near enough.", verdict=read.hash)
    assert [client.gate("trial", {"commit": commit}).open for commit in ("read", "later")] == [True, False]


def test_a_standing_plan_s_only_run_needs_no_name(client):
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    client.run("trial", identity={"commit": "only"}, **tie())
    client.override("trial", "adopt-challenger", "Near enough.")
    assert client.gate("trial", {"commit": "only"}).open
