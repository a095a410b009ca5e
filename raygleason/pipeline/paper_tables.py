"""Tables 2 to 4 of Jiang et al. 2021, measured again."""

import contextlib
from typing import Any, NamedTuple

import pandas as pd

from raygleason.cluster.session import Session
from raygleason.config.loading import load_config
from raygleason.config.schema import Config, EncoderSettings
from raygleason.encoders.weights import WeightsUnavailable, fetch_weights
from raygleason.messages.errors import InputError
from raygleason.pipeline.cross_validate import cross_validate
from raygleason.pipeline.finetune import FinetuneJob, cache_patches, run_finetuning, split_patches
from raygleason.pipeline.inputs import Features, Slides
from raygleason.runs.folder import RunFolder
from raygleason.runs.splits import cohort_table, finetune_slides
from raygleason.storage.location import Location


class GraderRow(NamedTuple):
    metric: str
    diffpool: bool
    published_accuracy: float
    published_f1: float

    @property
    def name(self) -> str:
        return f"GCN + {self.metric.capitalize()}" + " + DiffPool" * self.diffpool


PUBLISHED_BACKBONES = {
    "vgg19": 0.7701,
    "googlenet": 0.7704,
    "resnet18": 0.8827,
    "resnet34": 0.8942,
    "resnet50": 0.8546,
    "densenet121": 0.8104,
}
GRADER_ROWS = {
    "table3": [
        GraderRow("euclidean", False, 0.753, 0.720),
        GraderRow("euclidean", True, 0.768, 0.741),
        GraderRow("mahalanobis", False, 0.779, 0.774),
        GraderRow("mahalanobis", True, 0.795, 0.775),
    ],
    "table4": [GraderRow("mahalanobis", True, 0.834, 0.820)],
}


def grader_table(
    rows: list[GraderRow], features: Features, root: Location, config: Config, session: Session
) -> pd.DataFrame:
    """Each row is a run folder of its own. The baselines would be the same in all, so only the last has them."""
    with contextlib.ExitStack() as stack:
        runs = []
        for row in rows:
            changes: dict[str, Any] = {
                "model.kind": "graph",
                "graph.metric": row.metric,
                "model.diffpool": row.diffpool,
                "cv.paper_protocol": True,
            }
            changes["cv.baselines"] = config.cv.baselines and row == rows[-1]
            folder = RunFolder(root / row.name.lower().replace(" + ", "-"))
            runs.append((stack.enter_context(folder.open_for_writing("training")), load_config(config, changes)))
        cross_validate(features, runs, session)
    measured = [folder.metrics_file.read_json() for folder, _ in runs]
    return pd.DataFrame(
        {
            "model": row.name,
            "accuracy": metrics["accuracy"],
            "paper_protocol_accuracy": metrics["paper_protocol"]["accuracy"],
            "published_accuracy": row.published_accuracy,
            "f1": metrics["f1"],
            "paper_protocol_f1": metrics["paper_protocol"]["f1"],
            "published_f1": row.published_f1,
            "auc": metrics["auc"],
            "isolated_share": metrics["graph"]["isolated_share"],
        }
        for row, metrics in zip(rows, measured, strict=True)
    )


def backbone_table(
    slides: Slides, second: Slides | None, folder: RunFolder, config: Config, session: Session
) -> pd.DataFrame:
    slides.manifest.require_usable()
    if not config.finetune.epochs:
        raise InputError("Table 2 is about tuning. Set finetune.epochs to 1 or more.")
    chosen = finetune_slides(slides.manifest.usable, config)
    train, tests = split_patches(slides, chosen, folder, config, session)
    if not tests["validation"]:
        raise InputError("Table 2 needs a readable patient to hold out, so two with 3+3 or two with 4+4. Add some.")
    if second:
        pure = cohort_table(second.manifest.usable, config).query("pattern in (3, 4)")
        unseen = pure[
            ~pure["fingerprint"].isin(chosen["fingerprint"]) & ~pure["patient_id"].isin(chosen["patient_id"].dropna())
        ]
        if unseen.empty:
            raise InputError("--test-slides has no 3+3 or 4+4 slide of a new patient. Give another cohort.")
        tests["test"] = list(cache_patches(second, unseen, folder, config, session).values())

    jobs, notes = {}, {}
    for name in PUBLISHED_BACKBONES:
        try:
            weights = fetch_weights(
                config.encoder
                if name == config.encoder.name
                else EncoderSettings(name=name, layer=config.encoder.layer)
            )
            jobs[name] = FinetuneJob(folder, config, weights, train, tests, probe=True)
        except WeightsUnavailable as error:
            notes[name] = "weights could not be downloaded"
            slides.manifest.note(str(error))
    if not jobs:
        raise WeightsUnavailable("No backbone's weights could be downloaded. Check the network.")
    run_finetuning(list(jobs.values()), session)

    def measured(result: dict[str, Any]) -> dict[str, float]:
        epochs, probe = result["accuracy"], result["linear_probe"]
        row = {"accuracy": epochs["validation"][-1], "paper_protocol_accuracy": max(epochs["validation"])}
        row["linear_probe"] = probe["validation"]
        return row | (
            {"test_accuracy": epochs["test"][-1], "test_linear_probe": probe["test"]} if "test" in epochs else {}
        )

    rows = pd.DataFrame(
        {"model": name} | (measured(jobs[name].result()) if name in jobs else {}) for name in PUBLISHED_BACKBONES
    )
    rows.insert(3, "published_accuracy", rows["model"].map(PUBLISHED_BACKBONES))
    return rows.assign(note=rows["model"].map(notes).fillna(""))
