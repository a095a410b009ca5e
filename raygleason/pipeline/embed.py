"""The embed step: slides in, a Parquet file of patch embeddings for each slide out. It does only what is missing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from raygleason.cluster.datasets import apply_stage, from_slides, iter_batches, on_actors, or_crashed
from raygleason.cluster.isolation import isolated_stream
from raygleason.cluster.session import Session
from raygleason.cluster.sizing import EmbeddingPools
from raygleason.cluster.worker import Worker
from raygleason.config.schema import Config
from raygleason.encoders.weights import Weights
from raygleason.features.embeddings import write_embeddings
from raygleason.features.recipe import FinetunePatients, Provenance, Recipe
from raygleason.messages.console import progress, say
from raygleason.messages.errors import SlideError
from raygleason.pipeline.inputs import Features, Slides
from raygleason.pipeline.slide_jobs import SlideJob, SlideResult, SlideTask, write_slides
from raygleason.reporting.pictures import draw_tiling
from raygleason.runs.folder import RunFolder
from raygleason.runs.manifest import SlideRecord
from raygleason.slides.batches import PatchBatch, split_cells
from raygleason.slides.blue_ratio import blue_ratio
from raygleason.slides.patch_file import compress, stored_patches, write_patch_file
from raygleason.slides.patches import mask_slide, read_patches, select_cells, tissue_cells
from raygleason.slides.reinhard import reinhard
from raygleason.slides.scale import resolve_scale
from raygleason.slides.selection import slide_rng
from raygleason.slides.slide import Slide
from raygleason.slides.tiling import Grid
from raygleason.slides.watchdog import watchdog
from raygleason.storage.layout import file_name
from raygleason.storage.location import digest

# Raise this when a change to the code changes which patches are selected or what they embed to.
EMBEDDING_VERSION = 1
# One slide of up to about this many batches is done sooner than Ray would start and share it out.
MAX_BATCHES_WITHOUT_RAY = 8


def embedding_chain(
    job: SlideJob, weights: Weights, slide_ids: list[str], pools: EmbeddingPools
) -> Iterator[SlideResult]:
    """The whole step as Ray Data runs it. Each row is a `PatchBatch`: up to 48 MiB of one slide's patches."""
    batches = (
        from_slides(slide_ids, pools)
        .map_batches(**on_actors(pools.tilers, Tiler, job, decodes=True))  # mask, tile, score, select
        .map_batches(**on_actors(pools.readers, Reader, job, decodes=True))  # read, normalise
        .map_batches(**on_actors(pools.encoders, PatchEncoder, weights))  # encode, on GPUs if there are any
    )
    return write_slides(iter_batches(batches), partial(write_parquet, job, weights.id.label))


# The stages


class Tiler:
    """A slide in; the places of its selected patches out, in batches."""

    def __init__(self, job: SlideJob, worker: Worker) -> None:
        self.job, self.threads = job, worker.threads

    def __call__(self, batch: PatchBatch) -> Iterator[PatchBatch]:
        try:
            with self.job.open(batch.slide_id) as slide:
                tiled = self._tile(slide, batch)
                parts = split_cells(tiled.cells, tiled.grid.size)
                for index, cells in enumerate(parts):
                    part = replace(tiled, index=index, count=len(parts), cells=cells)
                    yield with_pixels(part, slide, self.job, self.threads) if slide.is_slow_to_open else part
        except SlideError as error:
            yield batch.failed(error)

    def _tile(self, slide: Slide, batch: PatchBatch) -> PatchBatch:
        config, task, threads = self.job.config, self.job.tasks[batch.slide_id], self.threads
        with watchdog(config.slides.stall_seconds):
            scale = resolve_scale(slide, config.tiling.mpp, task.table_mpp, config.slides.mpp)
            grid = Grid.plan(slide, scale.mpp, config.tiling)
            mask = mask_slide(slide, grid, scale.mpp, threads)
            tissue = tissue_cells(slide, grid, mask, config.tiling)
            rng = slide_rng(config.seed, batch.slide_id)
            selected, scores = select_cells(slide, grid, tissue, config.selection, rng, threads)
        pictures = None if self.job.for_finetuning else self.job.folder.pictures(task.name)
        return replace(
            batch,
            format=slide.format,
            mpp=scale.mpp,
            note=scale.note,
            grid=grid,
            overview_scale=draw_tiling(pictures, grid, mask, tissue, scores, selected) if pictures else 0,
            tissue_patches=len(tissue),
            selected_patches=len(selected),
            cells=selected,
        ).with_damage(slide.damaged_tiles)


class Reader:
    """A batch's places in; its pixels out, normalised, with their blue ratios and JPEGs as scanned."""

    def __init__(self, job: SlideJob, worker: Worker) -> None:
        self.job, self.threads = job, worker.threads

    def __call__(self, batch: PatchBatch) -> Iterator[PatchBatch]:
        try:
            if not batch.is_read:
                with self.job.open(batch.slide_id) as slide:
                    batch = with_pixels(batch, slide, self.job, self.threads)
        except SlideError as error:
            yield batch.failed(error)
            return
        colour, for_finetuning = self.job.config.colour, self.job.for_finetuning
        stored = for_finetuning | stored_patches(len(batch.cells), batch.selected_patches, batch.grid.size)
        with ThreadPoolExecutor(self.threads) as pool:
            jpegs = pool.map(lambda patch, keep: compress(patch, for_finetuning) if keep else b"", batch.pixels, stored)
            batch = replace(batch, jpegs=tuple(jpegs), blue_ratios=np.array(list(pool.map(blue_ratio, batch.pixels))))
            if colour.normalise and not for_finetuning:
                normalised = list(pool.map(partial(reinhard, template=colour), batch.pixels))
                batch = replace(batch, pixels=np.array(normalised, np.uint8))
        yield batch.without_pixels() if for_finetuning else batch


class PatchEncoder:
    """A batch's pixels in; their embeddings out."""

    def __init__(self, weights: Weights, worker: Worker) -> None:
        from raygleason.encoders.inference import Encoder  # only this stage needs torch

        self.encoder, self.worker = Encoder(weights, worker.device, worker.threads), worker

    def __call__(self, batch: PatchBatch) -> Iterator[PatchBatch]:
        if len(batch.cells):
            batch = replace(batch.without_pixels(), embeddings=self.encoder(batch.pixels), worker=self.worker.name)
        if not np.isfinite(batch.embeddings).all():
            batch = batch.failed(SlideError("The encoder gave NaN for it. Try --set encoder.precision=fp32."))
        yield batch


def write_parquet(job: SlideJob, encoder: str, slide: PatchBatch) -> dict[str, Any]:
    """The Parquet file is written last and all at once, so a slide is either finished or absent."""
    task, damaged, xy = job.tasks[slide.slide_id], len(slide.damaged_tiles), slide.grid.base_corners(slide.cells)
    loss = f"Damaged tiles: {damaged}. The patches on them were left out." if damaged else ""
    metadata = {
        "slide_id": slide.slide_id,
        "fingerprint": task.fingerprint,
        "format": slide.format,
        "mpp": slide.mpp,
        "size": round(slide.grid.base_side),
        "tissue_patches": slide.tissue_patches,
        "selected_patches": len(xy),
        "damaged_tiles": damaged,
        "note": f"{slide.note} {loss}".strip(),
        "encoder": encoder,
        "worker": slide.worker,
    }
    # It exists if the last attempt was lost between writing it and saying so.
    if not (file := job.folder.embeddings(task.name)).exists():
        write_patch_file(job.folder.pictures(task.name).patches, slide.jpegs, xy, slide.overview_scale)
        write_embeddings(file, metadata, xy, slide.blue_ratios, slide.embeddings)
    return metadata


def with_pixels(batch: PatchBatch, slide: Slide, job: SlideJob, threads: int) -> PatchBatch:
    with watchdog(job.config.slides.stall_seconds):
        cells, pixels = read_patches(slide, batch.grid, batch.cells, threads)
    return replace(batch, cells=cells, pixels=pixels).with_damage(slide.damaged_tiles)


# The driver's side


def embed_slides(
    slides: Slides, weights: Weights, patients: FinetunePatients, folder: RunFolder, config: Config, session: Session
) -> Features:
    """`patients` are those whom the weights were fine-tuned on."""
    manifest, recipe = slides.manifest, Recipe.of(config, weights.id)
    config = config.model_copy(update={"encoder": weights.id.settings})  # it now has the revision
    folder.set_config(config)
    tasks = {each.slide_id: slide_task(slides, each, config, config.seed, recipe.content) for each in manifest.usable}
    earlier_table = folder.table("slides").read() if folder.has_table("slides") else None
    # Until it is written again, nothing takes this folder for a finished one.
    folder.table("slides").remove()
    found = folder.keep_embeddings({task.name for task in tasks.values()})
    folder.set_provenance(Provenance(config=config, recipe=recipe, tutors=patients))

    done = {slide_id: found[task.name] for slide_id, task in tasks.items() if task.name in found}
    results = [SlideResult(slide_id, metadata=metadata) for slide_id, metadata in done.items()]
    if done:
        say(f"Already embedded: {len(done):,} slides.")
    if missing := {slide_id: task for slide_id, task in tasks.items() if slide_id not in done}:
        job = SlideJob(missing, folder, config)
        with folder.timed("embed"), progress("Embedding slides", len(missing)) as show:
            if len(missing) == 1 and not session.has_ray and sum(job.batches().values()) <= MAX_BATCHES_WITHOUT_RAY:
                embedded = _embed_without_ray(job, weights, session)
            else:
                embedded = job.stream(partial(embedding_chain, job, weights), session)
            for result in embedded:
                results.append(result)
                show(len(results) - len(done))
    for result in results:
        if result.error:
            manifest.records[result.slide_id].exclude(result.status, result.error)
        else:
            manifest.records[result.slide_id].set_embedded(tasks[result.slide_id].name, result.metadata)

    if done.keys() != {record.slide_id for record in manifest.usable}:
        folder.archive_results()
    if earlier_table and folder.has_table("predictions"):
        # The results still stand, and their table also has the grades and the explanations.
        folder.table("slides").write(earlier_table)
    else:
        folder.write_table("slides", manifest.table())
    folder.update(notes=manifest.notes, embedded=True, embeddings_in=None)
    manifest.require_usable()
    return Features.of_run(folder, manifest)


def slide_task(slides: Slides, record: SlideRecord, config: Config, *settings: object) -> SlideTask:
    file, fingerprint = slides.files[record.slide_id], record.fingerprints[0]
    # A remote file that must be copied to be opened has no known scale yet.
    scale = record.mpp if record.format else (record.table_mpp, config.slides.mpp)
    key = digest(EMBEDDING_VERSION, record.slide_id, fingerprint, file.size, file.modified, (scale, *settings))
    return SlideTask(file, file_name(record.slide_id, key), record.table_mpp, fingerprint)


def _embed_without_ray(job: SlideJob, weights: Weights, session: Session) -> Iterator[SlideResult]:
    """The same stages for one small slide. A child reads while this process encodes."""
    [slide_id], worker = job.tasks, Worker(threads=session.local_cpus)
    tiler, reader = Tiler(job, worker), Reader(job, worker)
    with isolated_stream(lambda: apply_stage(reader, tiler(PatchBatch(slide_id)))) as batches:
        encoded = apply_stage(PatchEncoder(weights, session.local_worker()), or_crashed(batches, slide_id))
        yield from write_slides(encoded, partial(write_parquet, job, weights.id.label))
