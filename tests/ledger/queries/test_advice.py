"""Each piece of advice is followed, from each state in which it is printed, to a binding verdict or an override."""

import random
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import onrecord
from onrecord import cli
from onrecord_ledger.queries.next_step import after_plan
from onrecord_ledger.queries.reports import report_data
from onrecord_ledger.rules.trials import MAX_POOL
from onrecord_workers.judge import fail, judge
from tests.support import NO_LEAKS, plan, queue, write_csv

CASES = 200
GAINS_AND_LOSSES = {"win": (95, 0), "tie": (35, 25), "loss": (0, 75)}
COMMAND = re.compile("`onrecord ([^`]*)`")


def case_ids(prefix="case", size=CASES):
    return [f"{prefix}-{number:03}" for number in range(size)]


class Team:
    """Keeps a plan and its latest results, and does what it is told through the command line."""

    def __init__(self, client, member, shape):
        self.client, self.member, self.shape = client, member, shape
        self.random, self.commit, self.cases, self.printed, self.verdict = (
            random.Random(0),
            "c1",
            case_ids(),
            None,
            None,
        )
        self.signers, self.sent, self.right_tables = {}, {}, None

    def preregister(self, **fields):
        self.plan = plan(**fields)
        arms = self.plan["arms"]
        arms |= {"rival": {"name": "other"}} if "rivals" in self.shape else {}
        for arm in self.challengers if "standing" in self.shape else ():
            arms[arm]["per_run"] = ["commit"]
        self.printed = " ".join(after_plan(self.client.preregister(self.plan)))

    def amend(self, **fields):
        self.plan |= fields
        self.printed = " ".join(after_plan(self.client.amend(self.plan, "As advised.")))

    def amend_bar(self, bar):
        self.amend(primary={"metric": "score", "at_least": bar})

    def list_cases(self, cases):
        Path("cases.txt").write_text("\n".join(cases))
        return {"manifest": "cases.txt"}

    @property
    def challengers(self):
        return [arm for arm in self.plan["arms"] if arm != "baseline"]

    def evaluate(self, outcome="win", cases=None, **columns):
        """New results. The baseline passes every other case, and a rival never does better than a tie."""
        self.cases = cases = cases or self.cases

        def rows(gains, losses):
            picks = (self.random.sample(cases[at::2], n * len(cases) // CASES) for at, n in enumerate((gains, losses)))
            flipped = {case for pick in picks for case in pick}
            return [
                {"id": case, "score": at % 2 ^ (case in flipped), "leak": 0, **columns} for at, case in enumerate(cases)
            ]

        outcomes = {"challenger": GAINS_AND_LOSSES[outcome], "rival": (0, 75) if outcome == "loss" else (10, 10)}
        self.tables = {arm: rows(*outcomes.get(arm, (0, 0))) for arm in self.plan["arms"]}
        return self.tables

    def send(self, tables):
        identities = {arm: self.naming()["identity"] for arm in self.challengers}
        self.verdict = self.client.run(self.plan["id"], arms=tables, arm_identity=identities)
        self.printed, self.sent[self.verdict.run] = self.verdict.next_step, tables

    def run(self, outcome="win", cases=None, **columns):
        self.send(self.evaluate(outcome, cases, **columns))

    def run_flawed(self, flaw, outcome="win"):
        tables = self.evaluate(outcome)
        self.send({arm: rows if arm == "baseline" else flaw(rows) for arm, rows in tables.items()})

    def fresh_cases(self, size=CASES):
        return case_ids(f"fresh{self.random.randrange(10**6)}", size)

    def naming(self):
        return {"arm": "challenger", "identity": {"commit": self.commit} if "standing" in self.shape else {}}

    def override(self, disposition):
        self.client.override(self.plan["id"], disposition, "A reason.", **self.naming())
        self.read_memo()

    def read_memo(self):
        memo = report_data(self.client.reader(), self.plan["id"])
        self.printed, self.verdict = memo.next_step, memo.verdict

    def type_in(self, verb, home=None):
        """Runs the printed command that has this verb, with its placeholders filled in."""
        [command] = [shlex.split(line) for line in COMMAND.findall(self.printed) if line.startswith(verb)]
        for at, word in enumerate(command):
            if word.endswith("PATH"):
                arm = word.partition("=")[0] if "=" in word else command[at - 1].removeprefix("--")
                command[at] = word.replace("PATH", str(write_csv(Path(f"{arm}.csv"), self.tables[arm])))
        command = [word.replace("VALUE", self.commit) for word in command]
        result = CliRunner().invoke(cli.onrecord, command, env=home and {"ONRECORD_HOME": home}, catch_exceptions=False)
        assert result.exit_code in ((0, 10, 11) if verb in ("run", "retry") else (0,)), result.output
        if verb in ("run", "retry"):
            self.verdict = self.client.verdict(self.plan["id"], self.client.show(self.plan["id"]).verdicts[-1].seq)
            self.printed = self.verdict.next_step
        return result.output

    def add_signer(self, name):
        self.signers[name] = f"new-home-of-{name}"
        with onrecord.open(home=self.signers[name]) as signer:
            self.client.grant(name, signer.key.public, ["owner"])


WAYS = {}


def when_told(words):
    def register(follow):
        WAYS[follow.__name__] = re.compile(words), follow
        return follow

    return register


@when_told("Produce the results|Submit any new results")
def produce(team):
    team.evaluate()
    team.type_in("run")


@when_told(r"[Ss]end (the same|the|its) results (of run \d+ )?again")
def resend(team):
    if named := re.search(r"results of run (\d+)", team.printed):
        team.tables = team.sent[int(named[1])]
    team.type_in("run") if "`onrecord run" in team.printed else team.send(team.tables)


@when_told("Run the evaluation again")
def rerun(team):
    team.run()


@when_told("submit fresh cases|Run cases that this candidate has not been run on")
def fresh_cases(team):
    cases = team.fresh_cases()
    if "amending the plan to a list of just those" in team.printed:
        team.amend(evidence=team.list_cases(cases))
    team.run(cases=cases)


@when_told("test (that as )?a new candidate")
def new_candidate(team):
    team.commit = "c2"
    if "standing" not in team.shape:
        team.amend(arms=team.plan["arms"] | {"challenger": {"name": "newer"}})
    team.run()


@when_told("preregister a new plan, and run it on fresh cases")
def new_plan_on_fresh_cases(team):
    team.preregister(id="second")
    team.run(cases=team.fresh_cases())


@when_told("preregister a new plan, .* or on a new candidate")
def new_plan_for_a_new_candidate(team):
    team.preregister(id="second", challenger={"name": "newer"})
    team.run()


@when_told("Send more cases")
def more_cases(team):
    size = re.search(r"about ([\d,]+) more cases", team.printed)
    cases = team.fresh_cases(int(size[1].replace(",", "")) // 2 * 2)
    number = int(re.search(r"as try (\d+)", team.printed)[1])
    if "the higher count" in team.printed:
        team.amend(evidence={"count": len(team.cases + cases)})
    elif "the longer case list" in team.printed:
        team.amend(evidence=team.list_cases(team.cases + cases))
    team.run(cases=cases)
    assert team.verdict.try_number == number and len(team.verdict.runs) > 1


@when_told("another repeat of both arms")
def repeat(team):
    team.run()
    assert len(team.verdict.runs) > 1


@when_told("Carry on to look")
def next_look(team):
    size = int(re.search(r"at (\d+) cases", team.printed)[1])
    team.run(cases=case_ids(size=size)[len(team.cases) :])
    assert team.verdict.try_number == 1


@when_told("[Rr]epair (the results, and|it and) send")
def repair(team):
    if "amend the plan's count or case list first" in team.printed:
        team.amend(evidence={"count": CASES} if "count" in team.plan["evidence"] else team.list_cases(team.cases))
    team.send(team.tables)


@when_told("Run the cases still owed")
def owed_alone(team):
    owed = re.search(r"still owed \((.*?)\)", team.printed)[1].split(", ")
    arms = team.tables if "in every arm" in team.printed else team.challengers
    team.send({arm: [row for row in team.tables[arm] if row["id"] in owed] for arm in arms})


@when_told("still owed .* or with the rest")
def owed_with_the_rest(team):
    team.send(team.tables)


@when_told("Run the rest of the cases")
def the_rest(team):
    team.run(cases=team.fresh_cases(team.plan["evidence"]["count"] - len(team.cases)))


@when_told("`onrecord affect .* then run it anew")
def affect_and_rerun(team):
    team.type_in("affect")
    for run in re.findall(r"and (?:likewise )?run (\d+)", team.printed):
        team.client.affect("trial", int(run), "The same mistake.")
    team.run()


@when_told("`onrecord affect .* then send the right ones")
def affect_and_send_the_right_cases(team):
    team.type_in("affect")
    team.send(team.right_tables or team.tables)


@when_told("Amend the plan with a later `expires`, then run")
def extend(team):
    team.amend(expires="2999-01-01")
    team.run()


@when_told("Wait for a worker")
def wait(team):
    for run in team.client.reader().pending(10):
        judge(team.client.sender(), run)
    team.read_memo()


@when_told("`onrecord retry")
def retry(team):
    team.type_in("retry")


@when_told("`onrecord report")
def read_the_newer_verdict(team):
    assert "Repair the results" in team.type_in("report")
    team.send(team.tables)


@when_told("`onrecord gate")
def deploy(team):
    team.type_in("gate")


def grant_as_told(team):
    for name in re.findall(r"An admin must first give (\S+) a key", team.printed):
        team.add_signer(name)


@when_told("`onrecord cosign")
def cosign(team):
    grant_as_told(team)
    team.type_in("cosign", team.signers[re.search(r"waits for (\S+):", team.printed)[1]])


@when_told("`onrecord override")
def override(team):
    grant_as_told(team)
    needs_cosigner = "must cosign" in team.printed
    team.type_in("override", team.signers.get(team.plan.get("owner")))
    if needs_cosigner:
        team.read_memo()
        cosign(team)


WITHOUT_A_RUN = {"deploy", "cosign", "override"}
JOURNEYS = []


def leads_on_by(*ways, shapes=("plain", "standing-rivals")):
    """Declares a state, and all the ways forward that its advice must offer."""

    def register(arrange):
        for shape in shapes:
            for way in ways:
                JOURNEYS.append(pytest.param(arrange, shape, way, ways, id=f"{arrange.__name__}-{shape}-{way}"))
        return arrange

    return register


TOP_UP = ("more_cases", "repeat", "override")
OWED = ("owed_alone", "owed_with_the_rest", "affect_and_send_the_right_cases", "override")
SPOILT = ("repair", "affect_and_send_the_right_cases", "override")
NEW_PLAN = ("new_plan_on_fresh_cases", "new_plan_for_a_new_candidate")
ELSEWHERE = ("fresh_cases", "new_candidate")


def with_duplicate(rows):
    return rows + rows[:1]


@leads_on_by("produce", shapes=("plain", "standing", "rivals", "standing-rivals"))
def untested(team):
    team.preregister()


@leads_on_by("produce")
def untested_in_the_memo(team):
    team.preregister()
    team.read_memo()


@leads_on_by("deploy")
def passed(team):
    team.preregister()
    team.run()


@leads_on_by("deploy", "repair")
def passed_then_invalid(team):
    passed(team)
    team.run_flawed(with_duplicate)


@leads_on_by(*TOP_UP)
def undecided(team, **fields):
    team.preregister(**fields)
    team.run("tie")


@leads_on_by(*TOP_UP)
def undecided_with_a_count(team):
    undecided(team, evidence={"count": CASES})


@leads_on_by(*TOP_UP)
def undecided_with_a_case_list(team):
    undecided(team, evidence=team.list_cases(team.cases))


@leads_on_by(*TOP_UP)
def undecided_at_the_last_look(team):
    undecided(team, horizon=CASES, looks=[0.5, 1.0])


@leads_on_by(*TOP_UP)
def undecided_with_a_cosigner_who_has_no_key(team):
    undecided(team, second_signer="auditor")


@leads_on_by("read_the_newer_verdict", "override")
def undecided_then_invalid_in_the_memo(team):
    undecided(team)
    team.run_flawed(with_duplicate)
    team.read_memo()


@leads_on_by("next_look", "override")
def open_look(team):
    undecided(team, horizon=2 * CASES, looks=[0.5, 1.0])


@leads_on_by("next_look", "override")
def between_looks(team):
    open_look(team)
    team.run("tie", case_ids(size=CASES + 20)[CASES:])
    team.cases = case_ids(size=CASES + 20)


@leads_on_by(*SPOILT)
def spoilt(team):
    team.preregister()
    team.run_flawed(with_duplicate)


def miscounted(team, size, evidence):
    team.preregister(evidence=evidence)
    team.right_tables = team.evaluate(cases=case_ids(size=size))
    team.run(cases=case_ids())


@leads_on_by(*SPOILT)
def more_cases_than_the_list(team):
    miscounted(team, CASES - 2, team.list_cases(team.cases[:-2]))


@leads_on_by(*SPOILT)
def more_cases_than_the_count(team):
    miscounted(team, CASES - 2, {"count": CASES - 2})


@leads_on_by("the_rest", "affect_and_send_the_right_cases", "override")
def fewer_cases_than_the_count(team):
    miscounted(team, CASES + 20, {"count": CASES + 20})


@leads_on_by(*OWED)
def absent_cases(team):
    team.preregister()
    team.run_flawed(lambda rows: rows[3:])
    assert "metrics.score.missing" in team.printed


@leads_on_by(*OWED)
def timeouts(team):
    team.preregister()
    team.run_flawed(lambda rows: [row | {"score": None} for row in rows[:3]] + rows[3:])
    assert "metrics.score.missing" in team.printed


@leads_on_by("owed_alone", "owed_with_the_rest", "affect_and_rerun", "override")
def repeat_that_lacks_cases(team):
    undecided(team)
    team.run_flawed(lambda rows: rows[3:])
    assert "further repeat" in team.printed and "missing" not in team.printed


@leads_on_by(*OWED)
def wrong_cases_before_the_right_ones(team):
    team.preregister()
    team.cases = team.fresh_cases(4)
    team.run_flawed(with_duplicate)
    wrong = team.tables
    team.run(cases=case_ids())
    team.right_tables, team.tables = team.tables, {arm: rows + wrong[arm] for arm, rows in team.tables.items()}


@leads_on_by("affect_and_rerun", "override")
def refuted(team):
    team.preregister()
    team.run("loss")


@leads_on_by("affect_and_rerun", "override")
def refuted_then_run_again(team):
    refuted(team)
    team.run()


@leads_on_by("affect_and_rerun", "override")
def refuted_twice(team):
    refuted(team)
    team.run("loss")


@leads_on_by("affect_and_rerun", "override")
def refuted_by_a_watch(team):
    passed(team)
    team.run("loss")


@leads_on_by("affect_and_rerun", "override")
def aborted(team):
    tolerances = {"leaks": {"metric": "leaks", "at_most": 1, "consequence": "abort"}}
    team.preregister(metrics=NO_LEAKS["metrics"], tolerances=tolerances)
    team.run(leak=1)


@leads_on_by("new_candidate", "override")
def breach(team):
    team.preregister(**NO_LEAKS)
    team.run(leak=1)


@leads_on_by("rerun")
def expired(team):
    passed(team)
    team.client.expire("trial", "The model changed.")
    team.read_memo()


@leads_on_by("rerun")
def expired_after_owed_rows(team):
    absent_cases(team)
    owed_alone(team)
    team.client.expire("trial", "The model changed.")
    team.read_memo()


@leads_on_by("extend")
def past_its_date(team):
    passed(team)
    team.amend(expires="2001-01-01")
    team.read_memo()


@leads_on_by("rerun")
def affected(team, arrange=passed):
    arrange(team)
    team.client.affect("trial", team.verdict.run, "A wrong label.")
    team.read_memo()


@leads_on_by("rerun")
def refutation_set_aside(team):
    affected(team, refuted)


@leads_on_by("rerun")
def affected_then_stricter(team):
    affected(team)
    team.amend_bar(0.01)
    team.read_memo()


@leads_on_by("rerun", "override")
def sent_again(team):
    expired(team)
    team.send(team.tables)


@leads_on_by("rerun", "override")
def erased(team):
    undecided(team)
    team.client.erase("trial", "Personal data.", run=team.verdict.run)
    team.read_memo()


@leads_on_by(*NEW_PLAN)
def withdrawn(team):
    undecided(team)
    team.client.withdraw("trial", "A reason.")
    team.read_memo()


@leads_on_by("produce")
def rule_kept(team):
    undecided(team)
    team.amend(mechanism="Reworded.")


@leads_on_by("resend")
def rule_stricter(team):
    passed(team)
    team.amend_bar(0.01)


@leads_on_by("resend")
def rule_stricter_in_the_memo(team):
    undecided(team)
    team.run(cases=team.fresh_cases())
    team.amend_bar(0.01)
    team.read_memo()


@leads_on_by("resend", "fresh_cases")
def rule_eased_after_a_pass(team):
    passed(team)
    team.amend_bar(-0.01)


@leads_on_by("resend")
def rule_eased_after_a_pass_in_the_memo(team):
    rule_eased_after_a_pass(team)
    team.read_memo()


@leads_on_by("resend", "override")
def rule_eased_after_a_pass_and_a_watch_sent_again(team):
    passed(team)
    team.run()
    team.amend_bar(-0.01)
    team.send(team.tables)


@leads_on_by(*ELSEWHERE)
def rule_eased(team, **fields):
    undecided(team, **fields)
    team.amend_bar(-0.01)
    team.read_memo()


@leads_on_by(*ELSEWHERE, "override")
def rule_eased_and_run_again(team, **fields):
    rule_eased(team, **fields)
    team.run()


@leads_on_by(*ELSEWHERE, "override")
def rule_eased_with_a_case_list(team):
    rule_eased_and_run_again(team, evidence=team.list_cases(team.cases))


@leads_on_by(*ELSEWHERE)
def rule_eased_then_affected(team):
    affected(team, rule_eased_and_run_again)


@leads_on_by(*NEW_PLAN, shapes=["plain"])
def compared(team, outcome="win"):
    team.plan = plan()
    tables = team.evaluate(outcome)
    team.verdict = team.client.compare(tables["baseline"], tables["challenger"])
    team.printed = team.verdict.next_step


@leads_on_by(*NEW_PLAN, shapes=["plain"])
def compared_and_lost(team):
    compared(team, "loss")


@leads_on_by(*ELSEWHERE, shapes=["plain", "standing"])
def seen_by_compare(team):
    compared(team)
    team.preregister()
    team.send(team.tables)


@leads_on_by(*NEW_PLAN, "override", shapes=["plain", "standing"])
def retrospective(team, outcome="win"):
    team.preregister(challenger={"preexisting": True})
    team.run(outcome)


@leads_on_by(*NEW_PLAN, "override", shapes=["plain"])
def retrospective_and_lost(team):
    retrospective(team, "loss")


@leads_on_by(*ELSEWHERE, "override")
def look_spent_in_another_experiment(team):
    undecided(team, id="earlier")
    team.preregister()
    team.run()


@leads_on_by("affect_and_rerun", "override", shapes=["plain"])
def pool_full(team):
    team.preregister()
    for _ in range(MAX_POOL):
        team.run("tie", team.fresh_cases(2))
    team.cases = case_ids()


@leads_on_by("wait", shapes=["plain", "standing"])
def pending(team, arrange=untested):
    arrange(team)
    team.waiting = queue(team.client, team.evaluate(), **team.naming()["identity"])
    team.read_memo()


@leads_on_by("retry", "affect_and_rerun", shapes=["plain", "standing"])
def failed(team, arrange=untested):
    pending(team, arrange)
    fail(team.client.sender(), team.waiting, "Out of memory.")
    team.read_memo()


@leads_on_by("retry", "affect_and_rerun", shapes=["plain"])
def undecided_then_failed(team):
    failed(team, undecided)


@leads_on_by("cosign")
def proposal_waiting(team):
    undecided(team, second_signer="auditor")
    team.override("adopt-challenger")


@leads_on_by(*TOP_UP)
def proposal_void(team):
    proposal_waiting(team)
    team.amend(owner="successor")
    team.add_signer("auditor")
    team.read_memo()


@leads_on_by(*TOP_UP, shapes=["plain"])
def proposal_by_a_revoked_key(team):
    undecided(team, owner="lead", second_signer="auditor")
    team.add_signer("auditor")
    team.member("lead", "owner").override("trial", "adopt-challenger", "A reason.")
    team.client.revoke("lead", "The key was lost.")
    team.read_memo()


@leads_on_by("rerun")
def reopened_after_a_refuting_watch(team):
    refuted_by_a_watch(team)
    team.override("acquire-evidence")


@leads_on_by("more_cases", "repeat")
def reopened_by_the_owner(team):
    undecided(team)
    team.override("acquire-evidence")


@leads_on_by("new_candidate")
def vetoed(team):
    passed(team)
    team.override("revise")


@pytest.mark.parametrize(("arrange", "shape", "way", "offered"), JOURNEYS)
def test_a_sound_system_that_follows_the_advice_opens_the_gate(
    client, member, tmp_path, monkeypatch, arrange, shape, way, offered
):
    monkeypatch.chdir(tmp_path)
    team = Team(client, member, shape)
    arrange(team)
    assert {name for name, (words, _) in WAYS.items() if words.search(team.printed)} == set(offered), team.printed
    before = team.verdict
    WAYS[way][1](team)
    assert client.gate(team.plan["id"], **team.naming()).open, team.printed
    assert way in WITHOUT_A_RUN or (team.verdict.binding and team.verdict != before)
