"""A slide file in; its pictures and its normalised patches out."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from raygleason.config import Config
from raygleason.errors import SlideError
from raygleason.features.embeddings import read_facts
from raygleason.reporting.pictures import Canvas, blue_ratio_picture, jpeg, mask_picture
from raygleason.runs.folder import RunFolder
from raygleason.slides.discovery import SlideFile
from raygleason.slides.opening import open_slide
from raygleason.slides.patch_file import compress, write_patch_file
from raygleason.slides.patches import Patches, choose_patches
from raygleason.slides.reinhard import reinhard
from raygleason.slides.scale import resolve_scale
from raygleason.slides.watchdog import watchdog
from raygleason.stages.worker import Worker

MAX_TRIES = 3
CRASHED = "It crashes or hangs the image decoder. The file is probably damaged: copy or scan it again."


@dataclass(frozen=True)
class SlideTask:
    file: SlideFile
    name: str
    table_mpp: float | None
    fingerprint: str


@dataclass
class Parcel:
    """A slide on its way through the stages."""

    task: SlideTask
    error: SlideError | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def if_finished(cls, task: SlideTask, folder: RunFolder) -> "Parcel | None":
        """A worker may be lost between saving a slide and saying so, and then the slide comes round again."""
        file = folder.embeddings(task.name)
        return cls(task, facts=facts) if file.exists() and (facts := read_facts(file)) else None


class SlideReader:
    """`for_tuning` keeps the patches on disk in high quality, and passes none on."""

    def __init__(self, folder: RunFolder, config: Config, for_tuning: bool, worker: Worker) -> None:
        self.folder, self.config, self.for_tuning, self.threads = folder, config, for_tuning, worker.threads

    def __call__(self, task: SlideTask) -> Parcel:
        if finished := Parcel.if_finished(task, self.folder):
            return finished
        cv2.setNumThreads(1)
        # The count outlives a crash, which is how a slide that kills every reader comes to fail alone.
        tries = self.folder / f"work/tries/{task.name}"
        count = int(tries.read()) if tries.exists() else 0
        if count >= MAX_TRIES:
            return Parcel(task, SlideError(CRASHED))
        tries.write(str(count + 1))
        try:
            return self._read(task)
        except SlideError as error:
            return Parcel(task, error)
        finally:
            tries.remove()

    def _read(self, task: SlideTask) -> Parcel:
        config = self.config
        with watchdog(config.slides.stall_seconds), open_slide(task.file, config.slides.cache_gb) as slide:
            scale = resolve_scale(slide, config.tiling.mpp, task.table_mpp, config.slides.mpp)
            patches = choose_patches(slide, task.file.slide_id, scale.mpp, config, self.threads)
        damaged = len(slide.damaged_tiles)
        loss = f"Damaged tiles: {damaged}. The patches on them were left out." if damaged else ""
        facts = {
            "slide_id": task.file.slide_id,
            "fingerprint": task.fingerprint,
            "format": slide.format,
            "mpp": scale.mpp,
            "size": round(patches.side),
            "tissue_patches": len(patches.tissue_xy),
            "selected_patches": len(patches.xy),
            "damaged_tiles": damaged,
            "note": f"{scale.note} {loss}".strip(),
        }
        self._save_and_normalise(task.name, patches)
        arrays = {"pixels": patches.pixels, "xy": patches.xy, "blue_ratios": patches.blue_ratios}
        return Parcel(task, facts=facts, arrays={} if self.for_tuning else arrays)

    def _save_and_normalise(self, name: str, patches: Patches) -> None:
        def finish(patch: np.ndarray) -> bytes:
            as_scanned = compress(patch, self.for_tuning)
            if self.config.colour.normalise and not self.for_tuning:
                patch[:] = reinhard(patch, self.config.colour)
            return as_scanned

        with ThreadPoolExecutor(self.threads) as pool:
            jpegs = list(pool.map(finish, patches.pixels))
        if self.for_tuning:
            write_patch_file(self.folder / f"work/tuning-patches/{name}.arrow", jpegs, patches.xy, 0)
            return
        pictures, canvas = self.folder.pictures(name), Canvas.of(patches.overview.pixels, patches.overview.downsample)
        write_patch_file(pictures / "patches.arrow", jpegs, patches.xy, canvas.scale)
        (pictures / "overview.jpg").write(jpeg(canvas.pixels))
        (pictures / "mask.jpg").write(jpeg(mask_picture(canvas, patches)))
        (pictures / "blue-ratio.jpg").write(jpeg(blue_ratio_picture(canvas, patches)))
