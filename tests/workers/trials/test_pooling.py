"""Evidence adds up: what each kind of further run adds to its trial."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import onrecord
from tests.support import plan, results, tie, win


def part(tables, start, stop=None):
    return {arm: rows[start:stop] for arm, rows in tables.items()}


def blanked(tables, count):
    rows = tables["challenger"]
    return tables | {"challenger": [*(row | {"score": None} for row in rows[:count]), *rows[count:]]}


def spoilt(tables):
    return tables | {"challenger": [*tables["challenger"], tables["challenger"][0]]}


def figures(packet):
    primary = packet.primary
    return [round(figure, 9) for figure in (primary.n, primary.estimate, primary.low, primary.high)]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cuts=st.lists(st.integers(10, 70), min_size=1, max_size=3, unique=True), cumulative=st.booleans())
def test_batches_give_the_verdict_of_the_whole_at_their_level(tmp_path_factory, cuts, cumulative):
    tables = {arm: [row | {"score": n % 7 / 7 + (n + side) % 2 / 4} for n, row in enumerate(rows)]
              for side, (arm, rows) in enumerate(tie().items())}  # fmt: skip
    with onrecord.open(tmp_path_factory.mktemp("ledger")) as client:
        client.preregister(plan())
        stops = [*sorted(cuts), 80]
        for start, stop in zip([0, *stops], stops, strict=False):
            verdict = client.run("trial", **part(tables, 0 if cumulative else start, stop))
    assert (len(verdict.runs), verdict.try_number) == (len(stops), len(stops))
    assert figures(verdict) == figures(onrecord.preview(plan(alpha=verdict.alpha), **tables))


def test_a_rerun_is_a_further_repeat_and_not_further_cases(client):
    client.preregister(plan())
    client.run("trial", **tie())
    verdict = client.run("trial", **results(8, 1))
    both = {
        arm: [row | {"repeat": n} for n, tables in enumerate((tie(), results(8, 1))) for row in tables[arm]]
        for arm in tie()
    }
    assert figures(verdict) == figures(onrecord.preview(plan(alpha=0.05 / 4, evidence={"repeat": "repeat"}), **both))


def test_rerunning_only_the_failures_is_invalid_until_the_rest_are_rerun(client):
    client.preregister(plan())
    client.run("trial", **results(6, 3))
    mended = results(0, 0)["challenger"]
    verdict = client.run("trial", challenger=mended[6:9])
    assert (verdict.exit_status, verdict.checks["owed"].case_count) == (12, 77)
    verdict = client.run("trial", challenger=[*mended[:6], *mended[9:]])
    assert (verdict.binding, verdict.try_number, verdict.primary.estimate) == (True, 2, pytest.approx(4.5 / 80))


def test_rows_that_are_sent_again_in_part_add_nothing(client):
    client.preregister(plan())
    client.run("trial", **tie())
    assert client.run("trial", **part(tie(), 0, 4)).not_binding == "nothing-new"
    assert client.run("trial", **tie(prefix="more")).try_number == 2


@pytest.mark.parametrize("gap", [blanked(win(), 3), win() | {"challenger": win()["challenger"][3:]}])
@pytest.mark.parametrize("alone", [True, False])
def test_owed_rows_complete_the_first_try(client, gap, alone):
    client.preregister(plan())
    invalid = client.run("trial", **gap)
    assert invalid.exit_status == 12 and "case-002" in invalid.next_step and "missing" in invalid.next_step
    verdict = client.run("trial", **({"challenger": win()["challenger"][:3]} if alone else win()))
    assert (verdict.exit_status, verdict.try_number) == (0, 1)
    assert figures(verdict) == figures(onrecord.preview(plan(), **win()))


@pytest.mark.parametrize("invalid", [spoilt(win()), win() | {"challenger": win()["challenger"][1:]}])
def test_an_invalid_run_sheds_no_case(client, invalid):
    client.preregister(plan())
    assert client.run("trial", **invalid).exit_status == 12
    assert client.run("trial", **part(win(), 1)).exit_status == 12
    assert client.run("trial", **win()).exit_status == 0


def test_an_incomplete_run_keeps_its_bad_results(client):
    client.preregister(plan())
    client.run("trial", **blanked(results(1, 25), 1))
    verdict = client.run("trial", baseline=results(1, 25)["baseline"], challenger=results(0, 0)["challenger"])
    assert verdict.outcome == "REFUTED"


def test_marking_one_run_ends_the_pool_and_its_results_cannot_return(client):
    client.preregister(plan())
    client.run("trial", **results(6, 1, prefix="lucky"))
    client.affect("trial", client.run("trial", **results(1, 4, prefix="unlucky")).run, "A mistake.")
    assert client.run("trial", **results(6, 1, prefix="lucky")).not_binding == "sent-again"
    verdict = client.run("trial", **win(prefix="new"))
    assert (verdict.runs, verdict.try_number) == ((verdict.run,), 3)


def test_a_units_later_row_replaces_its_earlier_one(client):
    def table(converted):
        return {
            arm: [{"id": f"{arm}-{n}", "score": int(n < count)} for n in range(500)]
            for arm, count in (("baseline", 50), ("challenger", converted))
        }

    client.preregister(plan(design="randomized"))
    client.run("trial", **table(55))
    assert figures(client.run("trial", **table(120))) == figures(
        onrecord.preview(plan(design="randomized", alpha=0.05 / 4), **table(120))
    )


def test_summaries_are_cumulative(client):
    def table(n, rate):
        arms = (("old", 0.1), ("new", rate))
        return [{"arm": arm, "metric": "score", "n": n, "mean": p, "variance": p * (1 - p)} for arm, p in arms]

    client.preregister(plan(design="randomized", evidence={"summaries": {}}))
    client.run("trial", table(4_000, 0.105))
    assert client.run("trial", table(2_000, 0.2)).outcome == "INVALID"
    verdict = client.run("trial", table(40_000, 0.12))
    assert (verdict.exit_status, verdict.try_number, verdict.primary.estimate) == (0, 2, pytest.approx(0.02))


def test_erasing_one_run_erases_the_packets_that_name_its_cases(client):
    client.preregister(plan())
    private = client.run("trial", **tie(prefix="private"))
    pooled = client.run("trial", **win())
    client.erase("trial", "Personal data.", run=private.run)
    audit = client.verify()
    assert (audit.ok, audit.not_recomputable) == (True, (private.seq, pooled.seq))
    assert client.verdict("trial", pooled.run).erased


def test_a_repaired_run_does_not_count_twice_after_another_repeat(client):
    client.preregister(plan(bar=0.04))
    lucky = results(8, 0)
    client.run("trial", **lucky | {"challenger": lucky["challenger"][:-1]})
    client.run("trial", challenger=results(8, 0)["baseline"])
    assert client.run("trial", **lucky).primary.estimate == pytest.approx(4 / 80)


def test_a_column_that_a_new_guardrail_asks_for_is_no_blank_to_be_scored(client):
    metrics = {"score": {"value": "score"}, "safe": {"value": "safe", "missing": 0}}
    guardrail = {"metric": "safe", "compare": "challenger", "at_least": 0.9, "read": "observed"}
    client.preregister(plan())
    client.run("trial", **win())
    client.amend(plan(metrics=metrics, guardrails={"safe": guardrail}), "A new guardrail.")
    assert client.run("trial", **win(safe=1)).exit_status == 0


def test_the_first_run_sent_again_does_not_pay_for_a_rerun_of_its_failures(client):
    client.preregister(plan())
    tables, mended = results(10, 10), results(0, 0)["challenger"]
    client.run("trial", **tables | {"challenger": tables["challenger"][:-1]})
    client.run("trial", challenger=[*mended[10:20], mended[-1]])
    assert client.run("trial", **tables).outcome == "INVALID"


def test_a_new_run_is_not_taken_for_the_few_owed_rows_that_it_agrees_with(client):
    client.preregister(plan())
    client.run("trial", **blanked(win(), 3))
    client.run("trial", challenger=win()["challenger"][:3])
    client.expire("trial", "The model changed.")
    assert client.run("trial", **results(25, 2)).exit_status == 0


def test_owed_rows_are_not_taken_for_the_expired_run_that_they_agree_with(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.expire("trial", "The model changed.")
    client.run("trial", **blanked(results(25, 2), 3))
    assert client.run("trial", challenger=win()["challenger"][:3]).exit_status == 0


def test_a_test_with_a_broken_split_can_start_again_after_a_failed_repair(client):
    def table(prefix, treated):
        sizes = (("baseline", 500, 10), ("challenger", treated, 4))
        return {
            arm: [{"id": f"{prefix}{arm}{n}", "score": int(n % k == 0)} for n in range(size)] for arm, size, k in sizes
        }

    client.preregister(plan(design="randomized"))
    runs = (table("first", 900), table("first", 500), table("second", 500))
    assert [client.run("trial", **tables).exit_status for tables in runs] == [12, 12, 0]


def test_owed_rows_can_be_sent_alone_in_a_long_table(client):
    names = {"baseline": "old", "challenger": "new"}
    rows = [row | {"arm": names[arm]} for arm, table in win().items() for row in table]
    client.preregister(plan())
    with pytest.raises(onrecord.Refused, match="no results were given for baseline"):
        client.run("trial", rows[-3:])
    assert [client.run("trial", some).exit_status for some in (rows[:-3], rows[-3:])] == [12, 0]


def test_later_summaries_cannot_shed_a_segment(client):
    def table(**sizes):
        rows = ((arm, part, n) for arm in ("old", "new") for part, n in sizes.items())
        return [{"arm": a, "metric": "score", "part": p, "n": n, "mean": 0.1, "variance": 0.09} for a, p, n in rows]

    client.preregister(plan(design="randomized", evidence={"summaries": {}, "segment": "part"}))
    client.run("trial", table(web=1_000, app=900))
    assert not client.run("trial", table(web=5_000)).checks["cumulative"].passed


def test_a_table_of_every_unit_so_far_takes_the_place_of_a_full_pool(client):
    def units(start, stop):
        rates = (("baseline", 5), ("challenger", 2))
        return {arm: [{"id": f"{arm}{n}", "score": int(n % k == 0)} for n in range(start, stop)] for arm, k in rates}

    client.preregister(plan(design="randomized", horizon=240))
    for day in range(51):
        client.run("trial", **units(2 * day, 2 * day + 2))
    assert client.run("trial", **units(0, 110)).outcome == "INVALID"
    verdict = client.run("trial", **units(110, 120))
    assert (verdict.exit_status, verdict.primary.n, len(verdict.runs), client.verify().ok) == (0, 240, 2, True)


def test_a_rerun_under_fresh_labels_does_not_double_a_total(client):
    def turns(tables, *labels):
        return {arm: [row | {"turn": label} for row in rows for label in labels] for arm, rows in tables.items()}

    client.preregister(plan(metrics={"score": {"value": "score", "repeats": "sum"}}, evidence={"repeat": "turn"}))
    first = client.run("trial", **turns(tie(), 1, 2))
    again = client.run("trial", challenger=turns(tie(), 3, 4)["challenger"])
    assert (len(again.runs), again.primary.challenger) == (2, pytest.approx(first.primary.challenger))


@pytest.mark.parametrize("blanks", [80, 75])
def test_a_run_that_measured_next_to_nothing_bars_no_whole_one(client, blanks):
    client.preregister(plan())
    client.run("trial", **blanked(win(), blanks))
    client.expire("trial", "The judge was misnamed.")
    assert client.run("trial", **win()).exit_status == 0
