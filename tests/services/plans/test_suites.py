import pytest
from pytest import approx

from onrecord.inputs import gather
from onrecord.plans.guessing import Hints, infer_plan
from onrecord_schemas.errors import Refused
from onrecord_workers.methods.evaluation import evaluate
from tests.services.inputs.lm_eval_runs import run, scored
from tests.services.inputs.support import plan, rows

TWO_FILTERS = scored("exact_match", [1, 0], "strict") + scored("exact_match", [1, 1], "loose")
MIXED = {
    "maps": scored("acc", [1, 1, 1, 0]),
    "slips": scored("slipped", [0, 0, 0, 0, 1]),
    "sums": TWO_FILTERS,
    "prose": scored("word_perplexity", [[-4.0, 2], [-5.0, 1]]),
    "phrases": scored("bleu", [["a", "b"], ["a", "a"]]),
}


def suite(folder, tasks, **more):
    more |= {"higher_is_better": {"slips": {"slipped": False}}}
    return {key: run(folder / name, tasks, **more) for key, name in (("baseline", "old"), ("challenger", "new"))}


def judged(arms, **hints):
    """The guessed plan, the baseline's figure under it, and what the user is told."""
    remarks = []
    guessed = infer_plan(arms=arms, hints=Hints(**hints), remarks=remarks)
    return guessed, evaluate(guessed, gather(guessed, arms=arms).evidence, "").primary.baseline, " ".join(remarks)


def test_each_task_brings_its_own_metric_and_counts_the_same(tmp_path):
    guessed, figure, said = judged(suite(tmp_path, MIXED))
    assert figure == approx((0.75 + 0.8 + 0.5) / 3)
    assert guessed.metrics["log_word_perplexity"].per == "word_perplexity_denominator"
    assert all(task in said for task in MIXED)
    assert "'phrases', 'prose'" in guessed.hypothesis


def test_chosen_branch_must_have_its_column(tmp_path):
    arms = suite(tmp_path, {"maps": MIXED["maps"], "slips": MIXED["slips"]})
    with pytest.raises(Refused, match=r"samples_slips.*no column 'acc'"):
        gather(plan("acc if task != 'maps' else 1 - slipped"), arms=arms)


def test_given_metric_names_the_tasks_that_lack_it(tmp_path):
    _, figure, said = judged(suite(tmp_path, MIXED), metric="acc")
    assert figure == 0.75 and "'slips'" in said


def test_tasks_on_one_scale_keep_its_direction(tmp_path):
    tasks = {"news": scored("perplexity", [-1.0, -3.0]), "code": scored("perplexity", [-4.0] * 6)}
    guessed, figure, _ = judged(suite(tmp_path, tasks))
    assert (guessed.primary.at_most, figure) == (0, approx(3))


def test_ratios_of_sums_are_averaged_by_task(tmp_path):
    tasks = {
        "news": scored("word_perplexity", [[-1.0, 1], [-3.0, 1]]),
        "code": scored("word_perplexity", [[-40.0, 10]] * 2),
    }
    assert judged(suite(tmp_path, tasks))[1] == approx(3)


def test_percentages_are_not_averaged_with_shares(tmp_path):
    _, figure, said = judged(suite(tmp_path, {"maps": MIXED["maps"], "spans": scored("overlap", [40.0, 90.0])}))
    assert figure == 0.75 and "'spans' cannot be averaged" in said


def test_filter_that_scores_nothing_is_passed_over(tmp_path):
    results = {"sums": {"exact_match,strict": 0.0, "exact_match,loose": 1.0}}
    tasks = {"maps": MIXED["maps"], "sums": scored("exact_match", [0, 0], "strict") + TWO_FILTERS[2:]}
    assert judged(suite(tmp_path, tasks, results=results))[1] == approx(0.875)


def group(folder, figure, **others):
    results = {"exam": {"acc,none": figure}, "few": {"acc,none": 0.0}, "many": {"acc,none": 1.0}}
    tasks = {"few": scored("acc", [0, 0]), "many": scored("acc", [1] * 6)}
    return suite(folder, tasks | others, results=results, group_subtasks={"exam": ["part"], "part": list(tasks)})


@pytest.mark.parametrize("figure", [0.5, 0.75])
def test_group_keeps_its_weighting_and_counts_as_one_benchmark(tmp_path, figure):
    assert judged(group(tmp_path, figure))[1] == approx(figure)
    assert judged(group(tmp_path, figure, maps=scored("acc", [1, 0, 0, 0])))[1] == approx((figure + 0.25) / 2)


def test_plan_may_not_pool_a_group_that_the_harness_does_not(tmp_path):
    assert len(rows(gather(plan("acc"), arms=group(tmp_path, 0.75)))) == 8
    with pytest.raises(Refused, match="each task of 'exam' the same weight"):
        gather(plan("acc"), arms=group(tmp_path, 0.5))


def test_where_drops_a_task_only_by_name(tmp_path):
    arms = suite(tmp_path, {"maps": MIXED["maps"], "sums": TWO_FILTERS})
    with pytest.raises(Refused, match="no case of the tasks 'maps'"):
        judged(arms, where="filter == 'loose'")
    with pytest.raises(Refused, match="no case of the tasks 'maps'"):
        gather(plan("exact_match", where="filter == 'loose'"), arms=arms)
    assert judged(arms, where="filter == 'loose' or task in ['maps']")[1] == approx(0.875)
    assert judged(arms, where="filter == 'loose' and task not in ['maps']")[1] == 1


def test_settings_that_differ_become_identity(tmp_path):
    tasks = {"maps": MIXED["maps"]}
    arms = {
        key: run(tmp_path / key, tasks, **{"n-shot": {"maps": n}}) for key, n in (("baseline", 0), ("challenger", 5))
    }
    guessed, _, said = judged(arms)
    assert [arm.identity["num_fewshot"] for arm in guessed.arms.values()] == ["0", "5"] and "num_fewshot" in said
