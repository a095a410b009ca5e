import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygleason.config.loading import load_config
from raygleason.features.recipe import FinetunePatients
from raygleason.messages.errors import InputError
from raygleason.runs.splits import finetune_patients, finetune_slides, plan_folds
from tests.cohorts import records

MIXED = {"3+3": 10, "3+4": 20, "4+3": 15, "4+4": 8, "4+5": 12, "5+5": 2}


def plan(slides, excluded=None, **overrides):
    return plan_folds(slides, excluded or FinetunePatients(), load_config(None, overrides))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(2, 10), st.integers(0, 20), st.integers(0, 20), st.integers(1, 3), st.integers(0, 99))
def test_folds_are_grouped_by_patient_and_stratified(folds, low, high, slides_each, seed):
    table = plan(records({"3+4": folds + low, "4+3": folds + high}, slides_each), **{"cv.folds": folds, "seed": seed})
    assert (table.groupby("patient_id")["fold"].nunique() == 1).all()
    counts = table.groupby(["label", "fold"])["patient_id"].nunique().unstack()
    assert counts.shape == (2, folds) and ((counts.max(axis=1) - counts.min(axis=1)) <= 1).all()


def test_a_test_patients_other_grades_and_copies_stay_in_his_fold():
    slides = records(MIXED)
    slides[0].patient_id = slides[10].patient_id
    slides[11].fingerprints = slides[30].fingerprints
    table = plan(slides)
    assert table["fold"][0] == table["fold"][10] >= 0 and not table["scored"][0]
    assert table["fold"][11] == table["fold"][30]


def test_fewer_sites_than_folds_gives_a_fold_for_each_site():
    table = plan(records(MIXED, sites=4), **{"cv.group_by": "site"})
    assert sorted(table.groupby("site")["fold"].unique().map(list)) == [[0], [1], [2], [3]]


def test_too_few_patients_are_refused_with_the_counts_and_the_setting():
    with pytest.raises(InputError, match=r"3\+4 has 12, 4\+3 has 4.*cv.folds=4"):
        plan(records({"3+4": 12, "4+3": 4}, slides_each=3))


@pytest.mark.parametrize(
    ("task", "tuning"), [("gs7", {3: 10, 4: 8}), ("low-high", {3: 5, 4: 4, 5: 1}), ("isup", {3: 5, 4: 4, 5: 1})]
)
def test_no_patient_who_tunes_the_extractor_is_scored(task, tuning):
    slides, config = records(MIXED, slides_each=2), load_config(None, {"cv.folds": 3, "task": task})
    chosen = finetune_slides(slides, config)
    assert chosen.groupby("pattern")["patient_id"].nunique().to_dict() == tuning
    assert chosen["validate"].any() and (chosen.groupby("patient_id")["validate"].nunique() == 1).all()
    # A later table may spell the patients differently.
    for record in slides:
        record.patient_id = record.patient_id.upper()
    scored = plan_folds(slides, finetune_patients(chosen), config).query("scored")
    assert not set(scored["patient_id"].str.lower()) & set(chosen["patient_id"])
