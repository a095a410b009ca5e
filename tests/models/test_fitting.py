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
from raygleason.models.graph.model import GraphModel
from raygleason.pipeline.cross_validate import FoldJob, plan_experiments
from raygleason.pipeline.inputs import inspect_features
from raygleason.runs.folder import RunFolder, read_parquet
from tests.cohorts import write_features


def first_fold(source, labels, config, out, tamper=lambda plan: plan):
    features = inspect_features(source, labels, config)
    [experiment], _ = plan_experiments(features, [(RunFolder.at(out), config)], None)
    job = FoldJob(replace(experiment, plans=[tamper(experiment.plans[0].copy())]), experiment.folds()[0])
    job.run(Worker())
    return job


SENSITIVE, STOPPING = {"threshold.sensitivity": 0.8}, {"train.stopping": "best"}
STUDIES = {
    "default": ("default", SENSITIVE),
    "graph": ("graph", STOPPING | SENSITIVE),
    "paper": ("paper-gs7", STOPPING),
    "own folds": ("default", {"labels.fold": "third", "task": "significant", "threshold.specificity": 0.8}),
    "own split": ("default", {"labels.split": "side", "model.kind": "attention"} | SENSITIVE),
    "drawn split": ("default", {"cv.test_share": 0.3, "task": "cancer", "model.kind": "pooled"}),
    "by patient": ("default", {"labels.level": "patient"} | SENSITIVE),
    "column": ("default", {"task": "column:relapse"} | SENSITIVE),
}


@pytest.mark.parametrize("study", STUDIES)
def test_no_fitted_step_sees_a_test_patient(study, tmp_path):
    """PCA, covariance, clusters, weights, stopping epoch, calibrations and outlier check are in the model's bytes."""
    source, labels = write_features(tmp_path, {"3+3": 6, "3+4": 12, "4+3": 12, "4+4": 6, "0+0": 6}, slides_each=2)
    table = pd.read_csv(labels)
    man = table["patient_id"].str[1:].astype(int)
    table.loc[table["slide_id"].str.endswith("-1") & man.between(6, 29), "gleason"] = "3+3"  # one of another grade
    sides = np.where(man % 3, "train", "test")
    table.assign(third=man % 3, side=sides, relapse=man // 2 % 2).to_csv(labels, index=False)
    name, settings = STUDIES[study]
    small = {"train.epochs": 5, "cv.folds": 3, "graph.components": 4, "labels.split": "none", "finetune.epochs": 0}
    config = load_config(name, small | settings)
    clean = first_fold(source, labels, config, tmp_path / "clean")
    [plan], results = clean.experiment.plans, clean.files.result.read_json()
    assert clean.experiment.unit == ("patient" if study in ("by patient", "column") else "slide")
    tested = plan[plan["scored"] & (plan["fold"] == clean.fold)]
    patients = plan["patient_id"].isin(tested["patient_id"])
    assert patients.sum() > tested["patient_id"].nunique()

    def corrupt(slide_ids):
        for slide_id in slide_ids:
            np.save(source / f"{slide_id}.npy", np.random.default_rng(list(slide_id.encode())).normal(9, 30, (300, 12)))

    def flip(plan):
        plan.loc[patients & plan["scored"], "label"] ^= 1
        plan["grade"] = plan["grade"].astype(object).where(~patients, pd.Series(Grade(5, (5, 5)), plan.index))
        return plan

    def said(job, model):
        """Of the one test slide that is left as it was."""
        table = read_parquet(job.files.predictions(model))
        return table.filter(regex="^(p_|threshold)").loc[tested.index[0]].dropna().to_dict()

    corrupt(set(plan["slide_id"][patients]) - {tested["slide_id"].iloc[0]})
    tampered = first_fold(source, labels, config, tmp_path / "tampered", flip)
    assert tampered.files.model.read() == clean.files.model.read()
    assert len(results["models"]) >= 4 and (results["threshold"] is None) == (config.threshold.target is None)
    for model in results["models"]:
        assert said(tampered, model) == pytest.approx(said(clean, model), abs=1e-5)

    corrupt(plan["slide_id"][~patients & (plan["label"] >= 0)][:1])
    control = first_fold(source, labels, config, tmp_path / "control")
    assert control.files.model.read() != clean.files.model.read()
    assert not results["threshold"] or control.files.result.read_json()["threshold"] != results["threshold"]


@pytest.mark.parametrize("diffpool", [True, False])
def test_a_saved_graph_model_grades_as_it_did_and_its_evidence_is_what_the_docs_say(diffpool, tmp_path):
    source, labels = write_features(tmp_path, {"3+3": 6, "3+4": 12, "4+3": 12, "4+4": 6})
    settings = {"train.epochs": 20, "cv.folds": 3, "cv.baselines": False, "graph.edges": "knn"}
    config = load_config("graph", settings | {"model.diffpool": diffpool})
    job = first_fold(source, labels, config, tmp_path / "out")
    model = GraphModel.from_bytes(job.files.model.read(), SimpleNamespace(graph=config.graph, model=config.model))
    said = read_parquet(job.files.predictions("raygleason"))
    bag = job.experiment.read(said["slide_id"].iloc[0])
    whole = GraphModel.predict([model], bag, TASKS["gs7"])
    assert whole.probabilities == pytest.approx(said[["p_3+4", "p_4+3"]].iloc[0].to_numpy())

    unconnected = replace(model, graph=config.graph.model_copy(update={"edges": "none"}))
    for row, evidence in enumerate(whole.patches["evidence"][:5]):
        low, high = GraphModel.predict([unconnected], Bag(bag.features[[row] * 25]), TASKS["gs7"]).probabilities
        assert np.log(high / low) == pytest.approx(evidence, abs=1e-3)
    among_others = GraphModel.predict([model], Bag(np.vstack([bag.features[:5], bag.features + 9])), TASKS["gs7"])
    assert among_others.patches["evidence"][:5] == pytest.approx(whole.patches["evidence"][:5], abs=1e-4)
