"""What a Ray Data chain over slides is given, and what it gives back for each slide."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import cv2

from raygleason.cluster.session import Session
from raygleason.cluster.sizing import EmbeddingPools
from raygleason.config.schema import Config
from raygleason.runs.folder import RunFolder
from raygleason.slides.batches import PatchBatch, likely_batches, whole_slides
from raygleason.slides.discovery import SlideFile
from raygleason.slides.patches import ALL_DAMAGED
from raygleason.slides.readers.opening import open_slide
from raygleason.slides.slide import Slide
from raygleason.slides.watchdog import watchdog

WRITER_THREADS = 4


@dataclass(frozen=True)
class SlideInput:
    """`name` holds a key on the file and on the settings, so stale output is never mistaken for this slide's."""

    file: SlideFile
    name: str
    table_mpp: float | None
    fingerprint: str


@dataclass(frozen=True)
class SlideResult:
    slide_id: str
    status: str = "ok"
    error: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class EmbedContext:
    """`for_finetuning` keeps every patch as a JPEG of high quality, and draws no pictures."""

    inputs: dict[str, SlideInput]
    folder: RunFolder
    config: Config
    for_finetuning: bool = False

    @contextlib.contextmanager
    def open(self, slide_id: str) -> Iterator[Slide]:
        cv2.setNumThreads(1)  # each stage has threads of its own
        file, settings = self.inputs[slide_id].file, self.config.slides
        with contextlib.ExitStack() as stack:
            with watchdog(settings.stall_seconds):
                slide = stack.enter_context(open_slide(file, settings.cache_gb, settings.scene))
            yield slide

    def likely_batches(self) -> dict[str, int]:
        """Each slide's likely count, largest first: a large slide that started last would leave the cluster idle."""
        files = sorted((source.file for source in self.inputs.values()), key=lambda file: -file.size)
        return {file.slide_id: likely_batches(file.size, self.config) for file in files}

    def stream(
        self, chain: Callable[[list[str], EmbeddingPools], Iterator[SlideResult]], session: Session
    ) -> Iterator[SlideResult]:
        session.require_visible(self.folder.info_file, next(iter(self.inputs.values())).file.location)
        uses_gpus = not self.for_finetuning and self.config.encoder.precision != "int8"
        return session.stream(chain, self.likely_batches(), uses_gpus)


def write_slides(batches: Iterator[PatchBatch], write: Callable[[PatchBatch], dict[str, Any]]) -> Iterator[SlideResult]:
    """Gather each slide's batches, and write it while later slides go on. `write` gives the slide's metadata."""

    def finish(slide: PatchBatch) -> SlideResult:
        if slide.error:
            return SlideResult(slide.slide_id, slide.status, slide.error)
        if not len(slide.positions):
            return SlideResult(slide.slide_id, "failed", ALL_DAMAGED)
        return SlideResult(slide.slide_id, metadata=write(slide))

    with ThreadPoolExecutor(WRITER_THREADS) as pool:
        writing: list[Future[SlideResult]] = []
        for slide in whole_slides(batches):
            writing.append(pool.submit(finish, slide))
            while writing and (writing[0].done() or len(writing) > WRITER_THREADS):
                yield writing.pop(0).result()
        yield from (future.result() for future in writing)
