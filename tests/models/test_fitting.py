from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from raygleason.cluster.worker import Worker
from raygleason.cohort.grade import Grade
from raygleason.cohort.tasks import TASKS
from raygleason.config.loading import load_config
from raygleason.features.bag import Bag
from raygleason.features.recipe import FinetunePatients
from raygleason.models.graph.model import GraphModel
from raygleason.pipeline.cross_validate import Experiment
from raygleason.pipeline.inputs import inspect_features
from raygleason.runs.folder import RunFolder
from raygleason.runs.splits import plan_folds
from tests.cohorts import write_features


def first_fold(source, labels, config, out, tamper=lambda plan: plan):
    features = inspect_features(source, labels, config)
    for record in features.manifest.usable[1::7]:  # some patients also have a slide of another grade
        record.patient_id = features.manifest.usable[-1].patient_id if record.grade.group == 1 else "p10"
    folder = RunFolder.at(out)
    summaries = list(features.summarise(1000, 0, cache=folder.summaries_file).values())
    plan = plan_folds(features.manifest.usable, FinetunePatients(), config)
    fold = plan["fold"][plan["patient_id"] == "p10"].iloc[0]
    plan["fold"] = plan["fold"].replace({fold: 0, 0: fold})
    job = Experiment.of(folder, config, tamper(plan), features, summaries, folder.summaries_file).jobs[0]
    job.run(Worker())
    return job


@pytest.mark.parametrize("name", ["default", "graph", "paper-gs7"])
def test_no_fitted_step_sees_a_test_patient(name, tmp_path):
    """PCA, covariance, clusters, weights, stopping epoch, calibrations and outlier check are all in these bytes."""
    source, labels = write_features(tmp_path, {"3+3": 6, "3+4": 12, "4+3": 12, "4+4": 6, "0+0": 6}, slides_each=2)
    config = load_config(name, {"train.epochs": 5, "cv.folds": 3, "graph.components": 4})
    if name != "default":
        config = load_config(config, {"train.stopping": "best"})
    clean = first_fold(source, labels, config, tmp_path / "clean")
    plan = clean.experiment.plan
    patients = plan["patient_id"].isin(plan["patient_id"].iloc[clean.tested])
    assert (plan["label"][patients] == -1).any()
    untouched = plan["slide_id"].iloc[clean.tested[0]]

    def corrupt(slide_ids):
        for number, slide_id in enumerate(slide_ids):
            np.save(source / f"{slide_id}.npy", np.random.default_rng(number).normal(9, 30, (300, 12)))

    def flip(plan):
        plan.loc[patients & plan["scored"], "label"] ^= 1
        plan["grade"] = plan["grade"].where(~patients, pd.Series(Grade(5, (5, 5)), plan.index))
        return plan

    corrupt(set(plan["slide_id"][patients]) - {untouched})
    tampered = first_fold(source, labels, config, tmp_path / "tampered", flip)
    assert (tampered.files.model).read() == (clean.files.model).read()
    for baseline, probabilities in clean.files.result.read_json()["baselines"].items():
        assert tampered.files.result.read_json()["baselines"][baseline][0] == pytest.approx(probabilities[0], abs=1e-5)

    corrupt(plan["slide_id"][~patients & plan["scored"]][:1])
    control = first_fold(source, labels, config, tmp_path / "control")
    assert (control.files.model).read() != (clean.files.model).read()


@pytest.mark.parametrize("diffpool", [True, False])
def test_a_saved_graph_model_grades_as_it_did_and_its_evidence_is_what_the_docs_say(diffpool, tmp_path):
    source, labels = write_features(tmp_path, {"3+3": 6, "3+4": 12, "4+3": 12, "4+4": 6})
    settings = {"train.epochs": 20, "cv.folds": 3, "cv.baselines": False, "graph.edges": "knn"}
    config = load_config("graph", settings | {"model.diffpool": diffpool})
    job = first_fold(source, labels, config, tmp_path / "out")
    model = GraphModel.from_bytes(job.files.model.read(), SimpleNamespace(graph=config.graph, model=config.model))
    bag = job.experiment.files[job.experiment.plan["slide_id"][job.tested[0]]].read()[0]
    whole = GraphModel.predict([model], bag, TASKS["gs7"])
    assert whole.probabilities == pytest.approx(job.files.result.read_json()["probabilities"][0])

    unconnected = replace(model, graph=config.graph.model_copy(update={"edges": "none"}))
    for row, evidence in enumerate(whole.patches["evidence"][:5]):
        low, high = GraphModel.predict([unconnected], Bag(bag.features[[row] * 25]), TASKS["gs7"]).probabilities
        assert np.log(high / low) == pytest.approx(evidence, abs=1e-3)
    among_others = GraphModel.predict([model], Bag(np.vstack([bag.features[:5], bag.features + 9])), TASKS["gs7"])
    assert among_others.patches["evidence"][:5] == pytest.approx(whole.patches["evidence"][:5], abs=1e-4)
