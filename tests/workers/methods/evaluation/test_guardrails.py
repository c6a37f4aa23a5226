import pytest
from pytest import approx

from tests.workers.methods.evaluation.support import LEAKS, WIN, joined, pairs, plan, run, table, verdict

SEGMENTED = {"segment": "s"}


def breached(packet):
    return {name: list(own.cases) for name, own in packet.guardrails.items() if own.status == "breached"}


def test_one_leak_outweighs_a_clear_gain():
    baseline, challenger = pairs(**WIN, leak=0)
    assert verdict(run(plan(**LEAKS), baseline, challenger)) == ("CONFIRMED", "adopt-challenger")
    challenger[4]["leak"] = 1
    packet = run(plan(**LEAKS), baseline, challenger)
    assert verdict(packet) == ("REFUTED", "reject-challenger")
    assert packet.reason == "Score rose from 0.52 to 0.8 on 100 cases, but guardrail no-leak was breached by 1 case."
    assert breached(packet) == {"no-leak": ["c00004"]}


LEAK = {"id": "c00004", "score": 1, "leak": 1}
DROPPING = {"score": {"missing": "drop"}, "metrics": {"leaks": LEAKS["metrics"]["leaks"] | {"missing": "drop"}}}


@pytest.mark.parametrize(
    ("fields", "change", "outcome"),
    [
        pytest.param({}, lambda old, new: (old, [*new, LEAK]), "INVALID", id="duplicated"),
        pytest.param({}, lambda old, new: (old[:4] + old[5:], [*new[:4], LEAK]), "INVALID", id="unpaired"),
        pytest.param({}, lambda old, new: ([], [LEAK]), "INVALID", id="no baseline"),
        pytest.param({}, lambda old, new: (old, [{"id": "c00004", "leak": 1}]), "INVALID", id="no primary column"),
        pytest.param(DROPPING, lambda old, new: (old[:4] + old[5:], [*new[:4], LEAK, *new[5:]]), "REFUTED", id="drop"),
        pytest.param(
            {}, lambda old, new: (old, [*new[:4], LEAK, new[5] | {"leak": -1}, *new[6:]]), "REFUTED", id="net"
        ),
        pytest.param(
            {},
            lambda old, new: (old, [row | {"repeat": "1"} for row in new] + [LEAK | {"repeat": "2"}]),
            "REFUTED",
            id="one repeat",
        ),
    ],
)
def test_a_breach_counts_wherever_its_row_lies(fields, change, outcome):
    packet = run(plan(**LEAKS | fields), *change(*pairs(**WIN, leak=0)))
    assert (packet.outcome, breached(packet)) == (outcome, {"no-leak": ["c00004"]})
    assert packet.guardrails["no-leak"].zero_tolerance


def test_zero_tolerance_does_not_hold_over_rows_that_were_dropped():
    baseline, challenger = pairs(**WIN, leak=0)
    assert run(plan(**LEAKS | DROPPING), baseline, challenger[1:]).guardrails["no-leak"].status == "unresolved"
    assert run(plan(**LEAKS | DROPPING), baseline[1:], challenger).outcome == "CONFIRMED"


def test_an_invalid_run_lists_the_breaches_of_every_challenger():
    baseline, challenger = pairs(**WIN, leak=0)
    packet = run(plan(arms={"other": {"name": "x"}}, **LEAKS), baseline, challenger, other=[LEAK])
    assert (packet.outcome, breached(packet)) == ("INVALID", {})
    assert breached(packet.rivals["other"]) == {"no-leak": ["c00004"]}


def test_a_breach_belongs_to_the_segment_that_its_own_row_names():
    guardrails = {"no-leak": LEAKS["guardrails"]["no-leak"] | {"segment": "a"}}
    segmented = plan(evidence=SEGMENTED, **LEAKS | {"guardrails": guardrails})
    baseline = table([0, 0], leak=0, segment="b")
    assert breached(run(segmented, baseline, table([0, 0], leak=1, segment=["a", "b"]))) == {"no-leak": ["c00000"]}


def floor(**fields):
    return {"metric": "score", "segment": "rare", "compare": "challenger", "at_least": 0.8, "read": "observed"} | fields


def with_rare(passes, fails):
    return joined(pairs(**WIN, segment="common"), pairs(passes, fails, prefix="r", segment="rare"))


@pytest.mark.parametrize(
    ("guardrail", "rare", "status", "expected"),
    [
        (floor(), (4, 1), "held", ("CONFIRMED", "adopt-challenger")),
        (floor(on_breach="reduce-scope"), (3, 1), "breached", ("REFUTED", "reduce-scope")),
        (floor(), (0, 0), "unresolved", ("INCONCLUSIVE", "acquire-evidence")),
        (floor(read="interval"), (5, 0), "unresolved", ("INCONCLUSIVE", "acquire-evidence")),
        (floor(read="interval"), (50, 1), "held", ("CONFIRMED", "adopt-challenger")),
    ],
)
def test_a_floor(guardrail, rare, status, expected):
    packet = run(plan(evidence=SEGMENTED, guardrails={"floor": guardrail}), *with_rare(*rare))
    assert (packet.guardrails["floor"].status, verdict(packet)) == (status, expected)
    assert packet.guardrails["floor"].cases == (("r00003",) if status == "breached" else ())


def test_the_most_severe_consequence_applies():
    guardrails = {"a": floor(on_breach="reduce-scope"), "b": floor(on_breach="revise"), "c": floor(at_least=0.1)}
    packet = run(plan(evidence=SEGMENTED, guardrails=guardrails), *with_rare(1, 1))
    assert verdict(packet) == ("REFUTED", "revise")
    assert {item.segment for item in packet.negative_evidence if item.kind == "guardrail-breached"} == {"rare"}


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ({"compare": "challenger", "at_most": 0.3}, "held"),
        ({"compare": "challenger", "at_most": 0.299999}, "breached"),
        ({"compare": "difference", "at_most": 0}, "held"),
    ],
)
def test_rounding_does_not_decide(limit, status):
    budget = plan(metrics={"cost": {"value": "cost", "summary": "sum"}}, guardrails={"g": {"metric": "cost"} | limit})
    packet = run(budget, table([0, 0], cost=[0.3, 0]), table([1, 1], cost=[0.1, 0.2]))
    assert packet.guardrails["g"].status == status


def test_an_interval_that_touches_its_bar_has_not_cleared_it():
    packet = run(plan(primary={"compare": "challenger", "at_least": 0}), *pairs(neither=50))
    assert (packet.primary.low, packet.outcome) == (approx(0), "INCONCLUSIVE")


def test_repeats_do_not_average_a_slow_tail_away():
    def arm(scores, slow):
        times = [[800 + (7 * case + 13 * r) % 50 + slow * (r == 0) for case in range(100)] for r in range(10)]
        return [row for r in range(10) for row in table(scores, repeat=str(r), ms=times[r])]

    latency = plan(
        metrics={"p95": {"value": "ms", "summary": "p95"}}, guardrails={"fast": {"metric": "p95", "at_most": 250}}
    )
    reading = run(latency, arm([0] * 100, 0), arm([1] * 100, 900)).guardrails["fast"]
    assert (reading.status, reading.n, reading.estimate) == ("breached", 100, approx(877, abs=5))


def truncating(cut, **tolerance):
    limited = plan(
        metrics={"cut": {"value": "cut"}}, tolerances={"cap": {"metric": "cut", "at_most": 0.02} | tolerance}
    )
    return run(limited, pairs(**WIN, cut=[1] * cut + [0] * (100 - cut))[0], pairs(**WIN, cut=0)[1])


@pytest.mark.parametrize(
    ("cut", "tolerance", "status", "expected"),
    [
        (2, {"consequence": "abort"}, "within", ("CONFIRMED", "adopt-challenger")),
        (3, {"consequence": "abort"}, "exceeded", ("INCONCLUSIVE", "retain-baseline")),
        (5, {"consequence": "proceed", "ceiling": 0.05}, "under-ceiling", ("CONFIRMED", "adopt-challenger")),
        (6, {"consequence": "proceed", "ceiling": 0.05}, "exceeded", ("INCONCLUSIVE", "retain-baseline")),
        (2, {"consequence": "recalibrate"}, "within", ("CONFIRMED", "adopt-challenger")),
    ],
)
def test_a_tolerance_has_its_consequence_whichever_arm_exceeds_it(cut, tolerance, status, expected):
    packet = truncating(cut, **tolerance)
    assert (packet.tolerances["cap"].status, verdict(packet)) == (status, expected)


def test_recalibration_voids_the_run_so_that_no_result_is_seen():
    packet = truncating(3, consequence="recalibrate")
    assert (verdict(packet), packet.primary) == (("INVALID", "rerun"), None)
    assert "recalibrate" in packet.reason


def limited(metric=None, score=None, **limit):
    guardrail = {"metric": "leaks", "compare": "challenger"} | limit
    return plan(score=score, metrics={"leaks": {"value": "leak"} | (metric or {})}, guardrails={"g": guardrail})


def test_a_rate_of_at_most_zero_is_zero_tolerance_unless_its_values_have_a_sign():
    baseline, challenger = pairs(**WIN, leak=[1] + [0] * 99)
    assert breached(run(limited(at_most=0), baseline, challenger[:-1])) == {"g": ["c00000"]}
    signed = run(limited(at_most=0), *pairs(**WIN, leak=[1] + [-1] * 99)).guardrails["g"]
    assert (signed.status, signed.zero_tolerance) == ("held", False)


def test_a_counted_limit_does_not_hold_over_cases_that_were_dropped():
    baseline, challenger = pairs(**WIN, leak=[1, 1] + [0] * 98)
    dropping = limited({"summary": "sum", "missing": "drop"}, {"missing": "drop"}, at_most=1)
    assert run(dropping, baseline[1:], challenger).guardrails["g"].status == "unresolved"


def test_any_count_is_more_than_a_multiple_of_none():
    rows = pairs(**WIN, leak=0)[0], pairs(**WIN, leak=1)[1]
    assert run(limited({"summary": "sum"}, compare="ratio", at_most=2), *rows).guardrails["g"].status == "breached"


@pytest.mark.parametrize(("errors", "status"), [(30, "breached"), (2, "unresolved"), (0, "unresolved")])
def test_a_clear_rise_from_nothing_breaches_a_ratio(errors, status):
    old, new = pairs(**WIN, error=0)[0], pairs(**WIN, error=[1] * errors + [0] * (100 - errors))[1]
    guardrail = {"metric": "errors", "compare": "ratio", "at_most": 1.1}
    packet = run(plan(metrics={"errors": {"value": "error"}}, guardrails={"g": guardrail}), old, new)
    assert packet.guardrails["g"].status == status


def test_zero_tolerance_on_a_rate_holds_when_no_case_breaches_it():
    rate = plan(metrics={"leaks": {"value": "leak"}}, guardrails=LEAKS["guardrails"])
    assert run(rate, *pairs(**WIN, leak=0)).outcome == "CONFIRMED"
