"""The fine-tune step: cache the patches of slides of one pure pattern, then train the extractor to tell them apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from raygleason.cluster.datasets import from_slides, iter_batches, on_actors
from raygleason.cluster.session import Session
from raygleason.cluster.sizing import EmbeddingPools, training_pool
from raygleason.cluster.worker import Worker
from raygleason.config.schema import Config
from raygleason.encoders.weights import TUNED, Weights, fetch_weights
from raygleason.features.recipe import FinetunePatients
from raygleason.messages.console import progress, say
from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.pipeline.embed import Reader, Tiler, slide_input
from raygleason.pipeline.embed_context import EmbedContext, SlideResult, write_slides
from raygleason.pipeline.inputs import Slides
from raygleason.runs.folder import RunFolder
from raygleason.runs.splits import finetune_patients, finetune_slides
from raygleason.slides.batches import PatchBatch
from raygleason.slides.patch_file import count_patches, write_patch_file
from raygleason.storage.layout import JobFiles
from raygleason.storage.location import Location, digest

PatternSlides = list[tuple[Location, int]]
"""Each slide's file of patches, and its Gleason pattern."""

# Raise this when a change to the code changes what fine-tuning gives.
FINETUNE_VERSION = 1
JOB_BYTES = 6e9
# For the estimate: a 256 px patch's training cost against ResNet34's, and ResNet34's patches a second.
RELATIVE_COST = {"vgg19": 5.4, "googlenet": 0.8, "resnet18": 0.5, "resnet34": 1, "resnet50": 1.5, "densenet121": 1.7}
CORE_RATE, GPU_RATE = 8, 1500


def prepare_extractor(
    slides: Slides, folder: RunFolder, config: Config, session: Session
) -> tuple[Weights, FinetunePatients]:
    """The pretrained weights, fine-tuned if the config asks, and the patients whom they were trained on."""
    slides.require_usable(folder)
    weights = fetch_weights(config.encoder)
    if not config.finetune.epochs:
        return weights, FinetunePatients()
    chosen = finetune_slides(slides.manifest.usable, config)
    job = FinetuneJob(folder, config, weights, *split_patches(slides, chosen, folder, config, session))
    run_finetuning([job], session)
    tuned = weights.with_tuning(job.files.extractor.read())
    folder.extractor_file.write(tuned.files[TUNED].data)
    folder.finetune_log.write_json(job.result())
    return tuned, finetune_patients(chosen)


# Caching the patches, on Ray Data


def caching_chain(context: EmbedContext, slide_ids: list[str], pools: EmbeddingPools) -> Iterator[SlideResult]:
    """The embed step's first two stages. Colour is normalised later, as each batch is loaded."""
    batches = (
        from_slides(slide_ids, pools)
        .map_batches(**on_actors(pools.tilers, Tiler, context, decodes=True))
        .map_batches(**on_actors(pools.readers, Reader, context, decodes=True))
    )

    def write(slide: PatchBatch) -> dict[str, Any]:
        file = context.folder.finetune_patches(context.inputs[slide.slide_id].name)
        write_patch_file(file, slide.jpegs, slide.grid.base_corners(slide.positions), 0)
        return {}

    return write_slides(iter_batches(batches), write)


def cache_patches(
    slides: Slides, chosen: pd.DataFrame, folder: RunFolder, config: Config, session: Session
) -> dict[str, tuple[Location, int]]:
    cap = min(config.selection.max_patches or config.finetune.max_patches, config.finetune.max_patches)
    config = config.model_copy(update={"selection": config.selection.model_copy(update={"max_patches": cap})})
    records, settings = (
        slides.manifest.records,
        (config.seed, config.tiling, config.selection, config.robustness.fill_glass),
    )
    inputs = {slide_id: slide_input(slides, records[slide_id], config, settings) for slide_id in chosen["slide_id"]}
    files = {slide_id: folder.finetune_patches(each.name) for slide_id, each in inputs.items()}
    if missing := {slide_id: each for slide_id, each in inputs.items() if not files[slide_id].exists()}:
        context = EmbedContext(missing, folder, config, for_finetuning=True)
        with folder.timed("cache patches"), progress("Caching patches", len(missing)) as show:
            for count, result in enumerate(context.stream(partial(caching_chain, context), session), 1):
                if result.error:
                    records[result.slide_id].exclude(result.status, result.error)
                    del files[result.slide_id]
                show(count)
    patterns = dict(zip(chosen["slide_id"], chosen["pattern"].tolist(), strict=True))
    return {slide_id: (file, patterns[slide_id]) for slide_id, file in files.items()}


def split_patches(
    slides: Slides, chosen: pd.DataFrame, folder: RunFolder, config: Config, session: Session
) -> tuple[PatternSlides, dict[str, PatternSlides]]:
    """The patch files to train on, and those of the validation patients."""
    cached = cache_patches(slides, chosen, folder, config, session)
    held_out = set(chosen["slide_id"][chosen["validate"]])
    train = [patches for slide_id, patches in cached.items() if slide_id not in held_out]
    if len({pattern for _, pattern in train}) < 2:
        problems = "\n".join(slides.manifest.problems())
        raise InputError(
            f"Too few pure slides could be read to tune on. Fix them, or --set finetune.epochs=0.\n{problems}"
        )
    return train, {"validation": [patches for slide_id, patches in cached.items() if slide_id in held_out]}


# Training, on Ray Train


@dataclass(frozen=True)
class FinetuneJob:
    """`tests` are measured after each epoch and, with `probe`, also by a linear model on the untuned backbone."""

    folder: RunFolder
    config: Config
    weights: Weights
    train: PatternSlides
    tests: dict[str, PatternSlides]
    probe: bool = False

    def run(self, worker: Worker) -> None:
        # The driver makes these jobs, and has no use for torch.
        import safetensors.torch

        from raygleason.encoders.backbone import load_backbone
        from raygleason.encoders.finetune import Tuner
        from raygleason.encoders.patch_set import PatchSet
        from raygleason.training.checkpoints import Checkpoint

        config, files = self.config, self.files
        train = PatchSet(self.train, config, worker.threads)
        tests = {name: PatchSet(slides, config, worker.threads) for name, slides in self.tests.items() if slides}
        tuner = Tuner(load_backbone(self.weights), train, config.finetune, config.seed, worker.device)
        probe = tuner.probe(tests) if self.probe else {}
        checkpoint = Checkpoint(files.checkpoints, config.cluster.checkpoint_seconds)
        accuracies = tuner.tune(tests, checkpoint, lambda epoch: (files.epochs / str(epoch)).write(""))
        state = {name: tensor.cpu().contiguous() for name, tensor in tuner.backbone.state_dict().items()}
        if not all(tensor.isfinite().all() for tensor in state.values()):
            files.checkpoints.remove()
            raise RaygleasonError("Fine-tuning's loss became NaN or infinite. Lower finetune.learning_rate.")
        files.extractor.write(safetensors.torch.save(state))
        files.result.write_json({"patches": len(train), "accuracy": accuracies, "linear_probe": probe})
        files.checkpoints.remove()

    @property
    def files(self) -> JobFiles:
        parts = {"learn": self.train} | self.tests  # that word is in the keys of saved runs
        slides = {part: [(file.name, pattern) for file, pattern in parts[part]] for part in parts}
        config = self.config
        settings = config.seed, config.colour, config.robustness.smoothing, config.finetune, self.weights.id.content
        return self.folder.finetune_job(digest(FINETUNE_VERSION, settings, slides, self.probe))

    @property
    def steps(self) -> int:
        return self.config.finetune.epochs

    def steps_done(self) -> int:
        return self.steps if self.is_done() else min(len(self.files.epochs.files()), self.steps - 1)

    def is_done(self) -> bool:
        return self.files.result.exists()

    def result(self) -> dict[str, Any]:
        return self.files.result.read_json()


def run_finetuning(jobs: Sequence[FinetuneJob], session: Session) -> None:
    """Say how long it will take, then run each job on a worker of its own."""
    if not (left := [job for job in jobs if not job.is_done()]):
        return
    folder, epochs = jobs[0].folder, jobs[0].config.finetune.epochs
    patches = sum(count_patches(file) for file, _ in jobs[0].train)
    pool = training_pool(session.nodes(), len(left), 1, session.limits, JOB_BYTES)
    rate = pool.size * (GPU_RATE if pool.gpus else CORE_RATE * pool.threads)
    minutes = patches * epochs * sum(RELATIVE_COST.get(job.weights.id.settings.name, 5) for job in left) / rate / 60
    estimate = f"{minutes / 60:.0f} hours" if minutes > 120 else f"{max(1, round(minutes))} min"
    device = "GPU" if pool.gpus else "CPU"
    say(f"Tuning on {patches:,} patches for {epochs} epochs. Estimated time: {estimate} on {device}.")
    with folder.timed("tune"):
        session.run_jobs("Tuning epochs", jobs, folder.ray_train_storage, per_gpu=1, bytes_each=JOB_BYTES)
