"""Finished run folders of made-up grades."""

import html
import re

import numpy as np
import pandas as pd

from raygleason.cohort.grade import Grade
from raygleason.cohort.tasks import TASKS
from raygleason.config.loading import load_config
from raygleason.evaluation.summary import compute_metrics
from raygleason.pipeline.inputs import Features
from raygleason.pipeline.outputs import save_grades
from raygleason.reporting.pictures import jpeg
from raygleason.reporting.report import write_report
from raygleason.runs.folder import RunFolder
from raygleason.runs.manifest import Manifest, SlideRecord
from raygleason.storage.layout import file_name
from raygleason.storage.location import Location
from tests.cohorts import with_probabilities

GRADES = [Grade(2, (3, 4)), Grade(3, (4, 3)), Grade(4, (4, 4))]
NAMES = [f"slide-{number}" for number in range(24)]
HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(1)</script>",
    "=1+1",
    "$x$",
    "<!--",
    "a&b #1 100%'\"",
]


def make_run(
    path, names=NAMES, *, kind="training", settings=None, grades=GRADES, patients=True, embedded=True, seen=0, aside=()
):
    """A finished folder, written by the product from made-up grades. A slide's patient and site share its name."""
    folder, config = RunFolder(Location.of(path)), load_config("graph", {"cv.bootstrap": 100} | (settings or {}))
    task, rng = TASKS[config.task], np.random.default_rng(0)
    records = [
        SlideRecord(name, format="tiff", selected_patches=5 * number, grade=grades and grades[number % len(grades)])
        for number, name in enumerate(names)
    ]
    for number, record in enumerate(records):
        record.patient_id, record.site = (record.slide_id, names[number % 6]) if patients else (None, None)
        record.name = record.pictures = file_name(record.slide_id, str(number)) if embedded else None
    manifest = Manifest({record.slide_id: record for record in [*records, *aside]}, [f"A note on {names[0]}."])
    folder.update(format=1, kind=kind, seconds={"embed": 12.5, "train": 130.0}, encoder="resnet34", width=512)
    folder.set_config(config)

    labels = {
        each.slide_id: task.classes[task.label(each.grade)]
        for each in records
        if each.grade and task.label(each.grade) >= 0
    }
    graded = [record for record in records if kind == "prediction" or record.slide_id in labels]
    table = pd.DataFrame(
        [(each.slide_id, each.patient_id, each.site) for each in graded], columns=["slide_id", "patient_id", "site"]
    )
    table["fold"] = table.index % 3 if kind == "training" else pd.array([None] * len(table), "Int64")
    table["label"] = [labels.get(record.slide_id) for record in graded]
    ours, theirs = rng.dirichlet(np.ones(len(task.classes)), (2, len(table)))
    predictions, metrics = with_probabilities(table, ours, task), None
    if kind == "training":
        metrics = compute_metrics(predictions, {"logistic": with_probabilities(table, theirs, task)}, task, config)
        metrics["graph"] = {"mean_degree": 4.3, "isolated_share": 0.125}
        if config.cv.paper_protocol:
            metrics["paper_protocol"] = {"accuracy": 0.9, "f1": 0.8}
        losses = [(fold, epoch, 1 / epoch, 1.2 / epoch) for fold in range(3) for epoch in (1, 2, 3)]
        folder.write_table(
            "curves", pd.DataFrame(losses, columns=["fold", "epoch", "training_loss", "validation_loss"])
        )
    else:
        predictions["flags"] = np.where(table.index == 1, "very little tissue", "")
        predictions["seen_in_training"] = table.index < seen
        if labels:
            scored = predictions[predictions["label"].notna() & ~predictions["seen_in_training"]]
            metrics = compute_metrics(scored, {}, task, config)

    picture = jpeg(np.full((8, 8, 3), 200, np.uint8))
    for record in records[:30] if embedded else ():
        scan, why = folder.pictures(record.name), folder.explanations(record.slide_id)
        for file in (scan.mask, scan.blue_ratio, *(why.evidence, why.clusters, why.close_ups) * (record in graded)):
            file.write(picture)
    features = Features(manifest, {}, folder if embedded else None)
    save_grades(folder, features, predictions, table[["slide_id"]], metrics, task)
    return folder


def words(folder):
    """What the report says, less its markup."""
    write_report(folder)
    page = re.sub(r"<(script|style).*?</\1>", "", (folder.root / "report.html").read().decode(), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
