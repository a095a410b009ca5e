"""Saved outputs are reused while their `*_VERSION` stands, so a change to what a step gives must raise it.

versions.json holds each step's version, with numbers that it gave. After raising one, record the new numbers with
RAYGLEASON_RECORD_VERSIONS=1 pytest tests/test_versions.py, which refuses new numbers under an old version.
"""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import raygleason
from raygleason.cluster.worker import Worker
from raygleason.config.loading import load_config
from raygleason.encoders.weights import fetch_weights
from raygleason.features import summary
from raygleason.features.files import find_features
from raygleason.pipeline import cross_validate, embed, finetune
from raygleason.pipeline.embed_context import EmbedContext, SlideInput
from raygleason.runs.folder import RunFolder
from raygleason.slides.batches import PatchBatch
from raygleason.slides.discovery import find_slides
from raygleason.slides.patch_file import compress, write_patch_file
from tests.cohorts import write_cores

RECORD = Path(__file__).with_name("versions.json")
SLIDE = Path(__file__).parent / "formats/1-slides/slides/generated-0.svs"


def embedding(folder):
    numbers = []
    for name in ("default", "graph", "paper-gs7"):
        small = {"tiling.size": 48, "selection.min_patches": 2, "finetune.epochs": 0, "encoder.precision": "fp32"}
        config, [file] = load_config(name, small), find_slides(SLIDE)
        context = EmbedContext({file.slide_id: SlideInput(file, "name", None, "content")}, RunFolder.at(folder), config)
        [batch] = embed.Tiler(context, Worker())(PatchBatch(file.slide_id))
        [batch] = embed.Reader(context, Worker())(batch)
        [batch] = embed.BatchEncoder(fetch_weights(config.encoder), Worker())(batch)
        numbers += [*batch.embeddings.shape, *batch.positions.sum(axis=0), *batch.embeddings.mean(axis=0)[:6]]
    return numbers


def summaries(folder):
    files = find_features(write_cores(folder, {"3+4": 1})[0])
    [found] = summary.summarise_files(summary.Sampling(20, 0, 2**18), files)
    return [*found.pooled[:, 0], *found.sample[:, 0]]


def training(folder):
    features, labels, _ = write_cores(folder, {"0+0": 4, "3+3": 4, "3+4": 6, "4+3": 6})
    numbers = []
    for name in ("default", "graph"):
        small = {"cv.folds": 2, "train.epochs": 2, "cv.bootstrap": 100}
        result = raygleason.train(features, labels, folder / name, config=name, overrides=small)
        simpler = RunFolder.at(folder / name).read_table("baselines").groupby("baseline")["p_4+3"].first()
        numbers += [*result.predictions["p_4+3"][::3], *simpler]
    return numbers


def finetuning(folder):
    rng, run = np.random.default_rng(0), RunFolder.at(folder)
    slides = [(run.finetune_patches(str(pattern)), pattern) for pattern in (3, 4, 5)]
    for file, _ in slides:
        jpegs = [compress(patch, True) for patch in rng.integers(0, 256, (4, 64, 64, 3), np.uint8)]
        write_patch_file(file, jpegs, np.zeros((4, 2), int), 0)
    config = load_config("paper-low-high", {"finetune.epochs": 1})
    job = finetune.FinetuneJob(run, config, fetch_weights(config.encoder), slides, {})
    job.run(Worker())
    tuned = safetensors.numpy.load(job.files.extractor.read())
    untuned = safetensors.numpy.load(job.weights.files["model.safetensors"].tobytes())
    steps = [tuned[f"network.{name}"] - untuned[name] for name in ("layer4.2.bn2.bias", "bn1.running_mean")]
    return [value for step in steps for value in (np.log(np.abs(step).mean()), *(step / np.abs(step).max())[:4])]


STEPS = {
    "EMBEDDING_VERSION": (embed, embedding),
    "SUMMARY_VERSION": (summary, summaries),
    "TRAINING_VERSION": (cross_validate, training),
    "FINETUNE_VERSION": (finetune, finetuning),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_gives_what_it_gave_unless_its_version_is_raised(name, tmp_path, folds_in_process, monkeypatch):
    monkeypatch.setattr("raygleason.encoders.finetune.fast_dtype", lambda device: torch.float32)
    (module, step), records = STEPS[name], json.loads(RECORD.read_text())
    version, numbers = getattr(module, name), np.round(np.array(step(tmp_path), float), 4).tolist()
    if os.environ.get("RAYGLEASON_RECORD_VERSIONS") and version > records.get(name, {"version": 0})["version"]:
        records[name] = {"version": version, "numbers": numbers}
        RECORD.write_text(json.dumps(records, indent=1) + "\n")
    assert version == records[name]["version"], "Record the new version's numbers; see the top of this file."
    assert numbers == pytest.approx(records[name]["numbers"], abs=0.01), f"The output has changed. Raise {name}."


def test_every_version_is_watched():
    source = "".join(file.read_text() for file in Path(raygleason.__file__).parent.rglob("*.py"))
    assert {line.split()[0] for line in source.splitlines() if re.match(r"\w+_VERSION =", line)} == STEPS.keys()
