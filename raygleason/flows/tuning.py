"""Extractor tuning: cache the pure slides' patches, say how long it will take, and run it."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from raygleason.cluster.session import Session, Stage
from raygleason.cluster.sizing import cpu_pool
from raygleason.config import Config
from raygleason.console import progress, say
from raygleason.encoders.weights import TUNED, Weights
from raygleason.errors import InputError
from raygleason.features.recipe import Tutors
from raygleason.flows.embedding import largest_first, slide_task
from raygleason.flows.inspecting import Slides
from raygleason.models.card import EXTRACTOR
from raygleason.runs.folder import RunFolder
from raygleason.runs.plan import tuning_slides, tutors_of
from raygleason.slides.patch_file import count_patches
from raygleason.stages.reading import SlideReader
from raygleason.stages.tuning import PatternSlides, TuningJob
from raygleason.storage import Location

# For the estimate: a 256 px patch's training cost against ResNet34's, and ResNet34's patches a second.
RELATIVE_COST = {"vgg19": 5.4, "googlenet": 0.8, "resnet18": 0.5, "resnet34": 1, "resnet50": 1.5, "densenet121": 1.7}
CORE_RATE, GPU_RATE = 8, 1500


def tune_extractor(
    slides: Slides, folder: RunFolder, config: Config, weights: Weights, session: Session
) -> tuple[Weights, Tutors]:
    chosen = tuning_slides(slides.roster.usable, config)
    job = TuningJob(folder, config, weights, *split_patches(slides, chosen, folder, config, session))
    run_tuning([job], session)
    tuned = job.tuned()
    (folder / f"extractor/{EXTRACTOR}").write(tuned.files[TUNED].data)
    (folder / "extractor/tuning.json").write_json(job.result())
    return tuned, tutors_of(chosen)


def split_patches(
    slides: Slides, chosen: pd.DataFrame, folder: RunFolder, config: Config, session: Session
) -> tuple[PatternSlides, dict[str, PatternSlides]]:
    """The patch files to learn from, and those of the validation patients."""
    cached = cache_patches(slides, chosen, folder, config, session)
    held_out = set(chosen["slide_id"][chosen["validate"]])
    learn = [patches for slide_id, patches in cached.items() if slide_id not in held_out]
    if len({pattern for _, pattern in learn}) < 2:
        problems = "\n".join(slides.roster.problems())
        raise InputError(
            f"Too few pure slides could be read to tune on. Mend them, or --set finetune.epochs=0.\n{problems}"
        )
    return learn, {"validation": [patches for slide_id, patches in cached.items() if slide_id in held_out]}


def cache_patches(
    slides: Slides, chosen: pd.DataFrame, folder: RunFolder, config: Config, session: Session
) -> dict[str, tuple[Location, int]]:
    cap = min(config.selection.max_patches, config.finetune.max_patches)
    config = config.model_copy(update={"selection": config.selection.model_copy(update={"max_patches": cap})})
    entries = [slides.roster.entries[slide_id] for slide_id in chosen["slide_id"]]
    settings = config.seed, config.tiling, config.selection
    tasks = {entry.slide_id: slide_task(slides, entry, config, settings) for entry in entries}
    files = {slide_id: folder / f"work/tuning-patches/{task.name}.arrow" for slide_id, task in tasks.items()}
    if missing := {slide_id: task for slide_id, task in tasks.items() if not files[slide_id].exists()}:
        reader = partial(SlideReader, folder, config, True)
        with folder.timed("cache patches"), progress("Caching patches", len(missing)) as show:
            parcels = session.stream(
                largest_first(missing, folder, session),
                lambda nodes, count: [Stage(reader, cpu_pool(nodes, count, config.cluster))],
            )
            for count, parcel in enumerate(parcels, 1):
                if parcel.error:
                    slides.roster.entries[parcel.task.file.slide_id].set_aside(parcel.error.status, str(parcel.error))
                    del files[parcel.task.file.slide_id]
                show(count)
    patterns = dict(zip(chosen["slide_id"], chosen["pattern"].tolist(), strict=True))
    return {slide_id: (file, patterns[slide_id]) for slide_id, file in files.items()}


def run_tuning(jobs: Sequence[TuningJob], session: Session) -> None:
    if not (left := [job for job in jobs if not job.is_done()]):
        return
    folder, epochs = jobs[0].folder, jobs[0].config.finetune.epochs
    patches = sum(count_patches(file) for file, _ in jobs[0].learn)
    nodes = session.nodes()
    gpus = min(sum(node.gpus for node in nodes), len(left)) if session.limits.gpus != 0 else 0
    rate = gpus * GPU_RATE or CORE_RATE * sum(sorted(node.cpus for node in nodes)[-len(left) :])
    minutes = patches * epochs * sum(RELATIVE_COST.get(job.weights.id.settings.name, 5) for job in left) / rate / 60
    estimate = f"{minutes / 60:.0f} hours" if minutes > 120 else f"{max(1, round(minutes))} min"
    say(f"Tuning on {patches:,} patches for {epochs} epochs. Estimated time: {estimate} on {'GPU' if gpus else 'CPU'}.")
    with folder.timed("tune"):
        session.share_out("Tuning epochs", jobs, folder / "work/ray", per_gpu=1, bytes_each=6e9)
