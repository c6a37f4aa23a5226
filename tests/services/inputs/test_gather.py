import numpy as np
import pytest

from onrecord.inputs import gather, read_cases, read_manifest, write_manifest
from onrecord_schemas.errors import Refused
from onrecord_workers.evidence import Labels, encode
from tests.services.inputs.support import both, plan, rows, upload

OLD, NEW = upload("id,score\na,0\nb,1\n"), upload("id,score\nb,0.5\na,1\n")
LONG = upload("id,model,score\na,old,0\nb,old,1\na,other,broken\nb,new,0.5\na,new,1\n")


def test_long_wide_and_separate_files_agree():
    separate = gather(plan(), arms={"baseline": OLD, "challenger": NEW})
    long = gather(plan(arm="model"), LONG)
    mapped = plan(arms=({"columns": {"score": "v1"}}, {"columns": {"score": "v2"}}))
    wide = gather(mapped, upload("id,v1,v2\na,0,1\nb,1,0.5\n"))
    assert encode(separate.evidence) == encode(long.evidence) == encode(wide.evidence)
    assert [(s.arm, s.rows, s.left_out) for s in long.sources] == [("baseline", 2, 1), ("challenger", 2, 0)]


def test_only_the_plans_columns_are_stored():
    assert b"secret" not in encode(both([{"id": "a", "score": 1, "prompt": "secret"}]).evidence)


@pytest.mark.parametrize(
    ("of", "results", "arms", "message"),
    [
        (plan(), OLD, {}, "nothing says which arm"),
        (plan(), None, {"baseline": OLD}, "no results were given for 'challenger'"),
        (plan(), OLD, {"baseline": OLD, "challenger": NEW}, "not both"),
        (plan(), None, {"third": OLD}, "no arm 'third'"),
        (plan(names=("old", "newer"), arm="model"), LONG, {}, "no arm 'newer'.*'old', 'other', 'new'"),
        (plan(), upload("id,arm,score\na,old,1\na,new,1\nb,New,0\n"), {}, "'New' differs.*only in case"),
        (plan(), upload("id,arm,score\na,old,1\na,new,1\nb,,0\n"), {}, "line 4.*the arm is blank"),
        (plan(arm="m"), None, {"baseline": [{"id": 1, "m": "new", "score": 1}], "challenger": NEW}, "given for the"),
        (plan(), None, {"baseline": [{"id": 1, "arm": "new", "score": 1}], "challenger": NEW}, "given for the"),
    ],
)
def test_arms_are_never_guessed(of, results, arms, message):
    with pytest.raises(Refused, match=message):
        gather(of, results, arms)


def test_column_called_arm_may_mean_something_else():
    assert rows(both(upload("id,arm,score\na,left,1\nb,right,0\n"))) == [("a", 1), ("b", 0)]


def test_where_leaves_rows_out_and_counts_them():
    table = upload("id,split,score\na,test,1\nb,train,unreadable\nfailed,,\n")
    gathered = both(table, plan(where="split == 'test'"))
    assert rows(gathered) == [("a", 1), ("failed", None)]
    assert [(source.rows, source.left_out) for source in gathered.sources] == [(2, 1), (2, 1)]


@pytest.mark.parametrize(
    ("row", "message"),
    [("b,,0", "line 3.*blank"), ("b,Test,0", "case or spacing"), ("b,dev,0", "leaves no row.*'dev', 'train'")],
)
def test_where_that_would_lose_rows_unseen_is_refused(row, message):
    with pytest.raises(Refused, match=message):
        both(upload(f"id,split,score\na,train,1\n{row}\n"), plan(where="split == 'test'"))


@pytest.mark.parametrize("other", ["Maps", "maps."])
def test_two_spellings_of_a_segment_are_refused(other):
    with pytest.raises(Refused, match=f"'{other}'.* differ only"):
        both(upload(f"id,topic,score\na,maps,1\nb,{other},0\n"), plan(segment="topic"))


def test_compared_columns_are_numbers_only_if_both_are_in_every_arm():
    numeric, worded = upload("id,got,want\na,1.0,1\n"), upload("id,got,want\na,none,1\n")
    assert rows(both(numeric, plan("got == want"))) == [("a", 1, 1)]
    assert rows(gather(plan("got == want"), arms={"baseline": numeric, "challenger": worded})) == [("a", "1.0", "1")]


def test_side_table_adds_columns_by_id():
    side = upload("ID,family\nz,f9\nb,f1\n", "families.csv")
    gathered = both(OLD, plan(cluster="family"), side=side)
    assert rows(gathered) == [("a", None, 0), ("b", "f1", 1)]
    assert (gathered.sources[-1].name, gathered.sources[-1].arm) == ("families.csv", None)


@pytest.mark.parametrize(
    ("side", "message"), [("id,x\na,1\na,2\n", "line 3.*appears twice"), ("id,score\na,1\n", "another value")]
)
def test_ambiguous_side_table_is_refused(side, message):
    with pytest.raises(Refused, match=message):
        both(OLD, side=upload(side))


def test_side_table_does_not_fill_in_for_a_failed_case():
    assert rows(both(upload("id,score\na,\nb,1\n"), side=upload("id,score\na,1\n"))) == [("a", None), ("b", 1)]


def test_manifest_joins_the_ids():
    evidence = both(OLD, manifest=Labels.of(["b", "c"])).evidence
    assert evidence.ids.tolist() == ["a", "b", "c"]
    assert np.array_equal(evidence.listed, [False, True, True])


def test_summaries():
    table = upload("metric,arm,users,mean,variance,note\nclicks,old,10,0.5,0.25,x\nclicks,new,12,0.6,,y\n")
    gathered = gather(plan("clicks", top={"design": "randomized"}, summaries={"n": "users"}), table)
    assert sorted(gathered.evidence.arms["baseline"].columns) == ["@mean", "@n", "@variance"]
    assert rows(gathered, "challenger") == [("clicks", 0.6, 12, None)]


def test_manifest_holds_any_id():
    cases = read_cases({"id": ["two\nlines", '"quoted"', 'a "b"', "007", "x\u2028y", "#1", "007"]})
    assert len(cases) == 6
    assert read_manifest(upload(write_manifest(cases))) == cases


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_manifest_as_people_save_it(encoding):
    assert read_manifest(upload("é \r\n\r\n b\r\nb".encode(encoding))).tolist() == ["b", "é"]
