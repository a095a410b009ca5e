"""The embed step: slides in, a Parquet file of patch embeddings for each slide out. It does only what is missing."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from raygleason.cluster.datasets import apply_stage, from_slides, iter_batches, on_actors
from raygleason.cluster.isolation import ChildCrashed, isolated_stream
from raygleason.cluster.session import Session
from raygleason.cluster.sizing import CPU_GROUP, EmbeddingPools
from raygleason.cluster.worker import Worker
from raygleason.config.schema import Config
from raygleason.encoders.weights import Weights
from raygleason.features.embeddings import write_embeddings
from raygleason.features.recipe import FinetunePatients, Provenance, Recipe
from raygleason.messages.console import progress, say
from raygleason.messages.errors import SlideError
from raygleason.pipeline.embed_context import EmbedContext, SlideInput, SlideResult, write_slides
from raygleason.reporting.pictures import draw_mask, draw_tiling
from raygleason.runs.folder import RunFolder
from raygleason.slides.appearance import appearance
from raygleason.slides.batches import PatchBatch, split_positions
from raygleason.slides.blue_ratio import blue_ratio
from raygleason.slides.glass import fill_glass, patch_masks
from raygleason.slides.normalisation import normalise
from raygleason.slides.patch_file import compress, stored_patches, write_patch_file
from raygleason.slides.patches import SlideMask, mask_slide, read_patches, select_positions, tissue_positions
from raygleason.slides.scale import resolve_scale
from raygleason.slides.selection import slide_rng
from raygleason.slides.slide import Slide
from raygleason.slides.tiling import Grid
from raygleason.slides.views import choose_views, make_view
from raygleason.slides.watchdog import CRASHED, watchdog
from raygleason.storage.layout import file_name
from raygleason.storage.location import digest

if TYPE_CHECKING:  # each actor imports this file, and has no use for the label readers
    from raygleason.pipeline.inputs import Features, Slides
    from raygleason.runs.manifest import SlideRecord

# Raise this when a change to the code changes which patches are selected or what they embed to.
EMBEDDING_VERSION = 4
# This little, such as one patient's cores, is done sooner than Ray would start and share it out.
MAX_SLIDES_WITHOUT_RAY, MAX_BYTES_WITHOUT_RAY = 32, 160e6


def embedding_chain(
    context: EmbedContext, weights: Weights, slide_ids: list[str], pools: EmbeddingPools
) -> Iterator[SlideResult]:
    """The whole step as Ray Data runs it. Each row is a `PatchBatch`: up to 48 MiB of one slide's patches.

    `on_actors` builds a stage once in each actor of its pool. This function, and so the writing, runs in a supervisor
    actor beside the driver, which starts it again on the unfinished slides if a node is lost.
    """
    batches = (
        from_slides(slide_ids, pools)
        .map_batches(**on_actors(pools.tilers, Tiler, context, decodes=True))  # mask, tile, score, select
        .map_batches(**on_actors(pools.readers, Reader, context, decodes=True))  # read, normalise, make views
        .map_batches(**on_actors(pools.encoders, BatchEncoder, weights))  # ResNet34 or another, on any GPUs
    )
    return write_slides(
        iter_batches(batches), partial(write_parquet, context, Recipe.of(context.config, weights.id).label)
    )


# The stages


class Tiler:
    """A slide in; the grid positions of its selected patches out, in batches."""

    def __init__(self, context: EmbedContext, worker: Worker) -> None:
        self.context, self.threads = context, worker.threads

    def __call__(self, batch: PatchBatch) -> Iterator[PatchBatch]:
        try:
            with self.context.open(batch.slide_id) as slide:
                tiled, mask = self._tile(slide, batch)
                parts = split_positions(tiled.positions, tiled.grid.size)
                for index, positions in enumerate(parts):
                    part = replace(tiled, index=index, count=len(parts), positions=positions)
                    if self.context.config.robustness.fill_glass:
                        side = tiled.grid.base_side / mask.overview.downsample
                        part = replace(part, masks=patch_masks(mask.masks.tissue, positions, side))
                    # A slide that had to be copied or decoded whole is read here, so that no reader does it again.
                    yield with_pixels(part, slide, self.context, self.threads) if slide.is_slow_to_open else part
        except SlideError as error:
            yield batch.failed(error)

    def _tile(self, slide: Slide, batch: PatchBatch) -> tuple[PatchBatch, SlideMask]:
        config, source, threads = self.context.config, self.context.inputs[batch.slide_id], self.threads
        pictures = None if self.context.for_finetuning else self.context.folder.pictures(source.name)
        with watchdog(config.slides.stall_seconds):
            scale = resolve_scale(slide, config.tiling.mpp, source.table_mpp, config.slides.mpp)
            grid = Grid.plan(slide, scale.mpp, config.tiling)
            mask = mask_slide(slide, grid, scale.mpp, threads)
            try:
                tissue = tissue_positions(slide, grid, mask, config.tiling, config.selection)
            except SlideError:
                if pictures:
                    draw_mask(pictures, grid, mask, np.empty((0, 2)))  # it shows why there is no patch
                raise
            # By content, so that a renamed slide gives the same result. The paper's configs keep their released draw.
            rng = slide_rng(config.seed, batch.slide_id if config.selection.exhaustive else source.fingerprint)
            selected, scores = select_positions(slide, grid, tissue, config.selection, rng, threads)
        tiled = replace(
            batch,
            format=slide.format,
            mpp=scale.mpp,
            bounds_x=slide.bounds_x,
            bounds_y=slide.bounds_y,
            note=scale.note,
            grid=grid,
            overview_scale=draw_tiling(pictures, grid, mask, tissue, scores, selected) if pictures else 0,
            tissue_patches=len(tissue),
            selected_patches=len(selected),
            positions=selected,
        )
        return tiled.with_damage(slide.damaged_tiles), mask


class Reader:
    """A batch's positions in; its pixels out, ready for the encoder, with their blue ratios and JPEGs as scanned."""

    def __init__(self, context: EmbedContext, worker: Worker) -> None:
        self.context, self.threads = context, worker.threads

    def __call__(self, batch: PatchBatch) -> Iterator[PatchBatch]:
        try:
            if not batch.is_read:
                with self.context.open(batch.slide_id) as slide:
                    batch = with_pixels(batch, slide, self.context, self.threads)
        except SlideError as error:
            yield batch.failed(error)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            patches = list(pool.map(fill_glass, batch.pixels, batch.masks) if len(batch.masks) else batch.pixels)
            if self.context.for_finetuning:
                batch = replace(batch.without("pixels"), jpegs=tuple(pool.map(lambda p: compress(p, True), patches)))
            elif patches:
                batch = self._for_encoder(batch, patches, pool)
        yield batch.without("masks")

    def _for_encoder(self, batch: PatchBatch, patches: list[np.ndarray], pool: ThreadPoolExecutor) -> PatchBatch:
        config, fingerprint = self.context.config, self.context.inputs[batch.slide_id].fingerprint
        rng = slide_rng(config.seed, f"{fingerprint} views {batch.index}")
        changes = choose_views(len(patches), batch.selected_patches, rng) if config.robustness.views else ()
        views = [make_view(patch, change, rng) for change, patch in zip(changes, patches, strict=False) if change]
        normalised = pool.map(partial(normalise, config=config), patches + views)
        stored = stored_patches(len(patches), batch.selected_patches, batch.grid.size)
        return replace(
            batch,
            pixels=np.array(list(normalised)),
            blue_ratios=np.array(list(pool.map(blue_ratio, batch.pixels))),
            jpegs=tuple(pool.map(lambda patch, keep: compress(patch, False) if keep else b"", batch.pixels, stored)),
            tissue_shares=np.array([max(mask.mean(), 1 / mask.size) for mask in batch.masks], np.float32),
            appearances=np.array(list(pool.map(appearance, patches))),
            changes=changes,
        )


class BatchEncoder:
    """A batch's pixels in; their embeddings out."""

    def __init__(self, weights: Weights, worker: Worker) -> None:
        from raygleason.encoders.inference import Encoder  # only this stage needs torch

        self.encoder, self.worker = Encoder(weights, worker.device, worker.threads), worker

    def __call__(self, batch: PatchBatch) -> Iterator[PatchBatch]:
        if not len(batch.positions):
            yield batch
        elif np.isfinite(found := self.encoder(batch.pixels)).all():
            patches, views = np.split(found, [len(batch.positions)])
            yield replace(batch.without("pixels"), embeddings=patches, view_embeddings=views, worker=self.worker.name)
        else:
            yield batch.failed(SlideError("The encoder gave NaN for it. Try --set encoder.precision=fp32."))


def write_parquet(context: EmbedContext, encoder: str, whole: PatchBatch) -> dict[str, Any]:
    """The Parquet file is written last and all at once, so a slide is either finished or absent."""
    source, damaged, xy = (
        context.inputs[whole.slide_id],
        len(whole.damaged_tiles),
        whole.grid.base_corners(whole.positions),
    )
    damage_note = f"Damaged tiles: {damaged}. The patches on them were left out." if damaged else ""
    metadata = {
        "slide_id": whole.slide_id,
        "fingerprint": source.fingerprint,
        "format": whole.format,
        "mpp": whole.mpp,
        "bounds_origin": [whole.bounds_x, whole.bounds_y],
        "size": round(whole.grid.base_side),
        "tissue_patches": whole.tissue_patches,
        "selected_patches": len(xy),
        "damaged_tiles": damaged,
        "note": f"{whole.note} {damage_note}".strip(),
        "encoder": encoder,
        "appearance": np.median(whole.appearances, axis=0).tolist(),
        "worker": whole.worker,
    }
    # It exists if the last attempt was lost between writing it and saying so.
    if not (file := context.folder.embeddings(source.name)).exists():
        write_patch_file(context.folder.pictures(source.name).patches, whole.jpegs, xy, whole.overview_scale)
        write_embeddings(file, metadata, xy, whole)
    return metadata


def with_pixels(batch: PatchBatch, slide: Slide, context: EmbedContext, threads: int) -> PatchBatch:
    with watchdog(context.config.slides.stall_seconds):
        positions, pixels = read_patches(slide, batch.grid, batch.positions, threads)
    kept = (batch.positions[:, None] == positions).all(axis=2).any(axis=1)
    masks = batch.masks[kept] if len(batch.masks) else batch.masks
    return replace(batch, positions=positions, masks=masks, pixels=pixels).with_damage(slide.damaged_tiles)


# The driver's side


def embed_slides(
    slides: "Slides", weights: Weights, patients: FinetunePatients, folder: RunFolder, config: Config, session: Session
) -> "Features":
    """`patients` are those whom the weights were fine-tuned on."""
    manifest, recipe = slides.manifest, Recipe.of(config, weights.id)
    config = config.model_copy(update={"encoder": weights.id.settings})  # it now has the revision
    folder.set_config(config)
    settings = config.seed, recipe.content, config.robustness.views
    inputs = {each.slide_id: slide_input(slides, each, config, *settings) for each in manifest.usable}
    found = folder.keep_embeddings({source.name for source in inputs.values()})
    if not folder.has_table("predictions"):
        folder.table("slides").remove()  # until it is written again, nothing takes this folder for a finished one
    folder.set_provenance(Provenance(config=config, recipe=recipe, finetune_patients=patients))

    done = {slide_id: found[source.name] for slide_id, source in inputs.items() if source.name in found}
    results = [SlideResult(slide_id, metadata=metadata) for slide_id, metadata in done.items()]
    if done:
        say(f"Already embedded: {len(done):,} slides.")
    if missing := {slide_id: source for slide_id, source in inputs.items() if slide_id not in done}:
        context = EmbedContext(missing, folder, config)
        with folder.timed("embed"), progress("Embedding slides", len(missing)) as show:
            if not session.needs_ray and is_quicker_without_ray(missing.values(), session.local_cpus):
                embedded = _embed_without_ray(context, weights, session)
            else:
                embedded = context.stream(partial(embedding_chain, context, weights), session)
            for result in embedded:
                results.append(result)
                show(len(results) - len(done))
    for result in results:
        if result.error:
            manifest.records[result.slide_id].exclude(result.status, result.error)
            manifest.records[result.slide_id].pictures = inputs[result.slide_id].name
        else:
            manifest.records[result.slide_id].set_embedded(inputs[result.slide_id].name, result.metadata)

    if done.keys() != {record.slide_id for record in manifest.usable}:
        folder.archive_results()
    # Where earlier results still stand, so does their table, which also has the grades and the explanations.
    if not folder.has_table("predictions") or not folder.has_table("slides"):
        folder.write_table("slides", manifest.table())
    folder.update(notes=manifest.notes, embedded=True, embeddings_in=None)
    manifest.require_usable()
    return slides.embedded_in(folder)


def slide_input(slides: "Slides", record: "SlideRecord", config: Config, *settings: object) -> SlideInput:
    file, fingerprint = slides.files[record.slide_id], record.fingerprints[0]
    # A remote file that must be copied to be opened has no known scale yet.
    scale = record.mpp if record.format else (record.table_mpp, config.slides.mpp)
    content = fingerprint, file.size, file.modified, file.tiles
    key = digest(EMBEDDING_VERSION, record.slide_id, content, (scale, *settings))
    return SlideInput(file, file_name(record.slide_id, key), record.table_mpp, fingerprint)


def is_quicker_without_ray(slides: Collection[SlideInput], cores: int) -> bool:
    """On cores that one actor of each stage would fill, Ray has nothing to share out but the wait for remote files."""
    if cores <= CPU_GROUP and all(slide.file.location.is_local for slide in slides):
        return True
    return len(slides) <= MAX_SLIDES_WITHOUT_RAY and sum(slide.file.size for slide in slides) <= MAX_BYTES_WITHOUT_RAY


def _embed_without_ray(context: EmbedContext, weights: Weights, session: Session) -> Iterator[SlideResult]:
    """The same stages, one slide after another. A child reads while this process encodes."""
    left, worker, encoder = list(context.inputs), Worker(threads=session.local_cpus), None
    tiler, reader = Tiler(context, worker), Reader(context, worker)

    def read(slide_ids: list[str]) -> Iterator[PatchBatch]:
        for slide_id in slide_ids:
            for batch in apply_stage(reader, tiler(PatchBatch(slide_id))):
                yield batch
                if batch.error:
                    break

    def encoded() -> Iterator[PatchBatch]:
        nonlocal encoder
        while left:
            with isolated_stream(partial(read, list(left))) as batches:
                encoder = encoder or BatchEncoder(weights, session.local_worker())
                try:
                    for batch in batches:
                        if batch.error or batch.index + 1 == batch.count:
                            left.remove(batch.slide_id)
                        yield from apply_stage(encoder, [batch])
                except ChildCrashed:  # it reads in order, so the slide was the first that is not done
                    if left:
                        yield PatchBatch(left.pop(0)).failed(SlideError(CRASHED))

    return write_slides(encoded(), partial(write_parquet, context, Recipe.of(context.config, weights.id).label))
