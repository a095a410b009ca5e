"""A run's slides for the viewer: each one's file, found and checked, and its map in that file's pixels."""

import contextlib
import functools
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raygleason.features.embeddings import read_metadata
from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.reporting.contents import RunContents
from raygleason.reporting.pictures import map_colours
from raygleason.reporting.regions import find_regions
from raygleason.slides.discovery import SlideFile, slides_among
from raygleason.slides.readers.opening import fingerprint, open_slide
from raygleason.slides.scale import resolve_scale
from raygleason.slides.tile_names import find_tiles
from raygleason.slides.watchdog import CRASHED
from raygleason.storage.listing import find_files
from raygleason.viewer.tiles import TilePyramid

OPEN_SLIDES = 4
GIVE_SLIDES = "Start the viewer again with --slides FOLDER."


@dataclass(frozen=True)
class ViewedSlide:
    """Without `tiles`, `problem` says why, and the map is shown alone. `patches` are in level-0 pixels."""

    patches: pd.DataFrame
    mpp: float | None
    tiles: TilePyramid | None = None
    problem: str = ""

    def description(self) -> dict[str, Any]:
        found: dict[str, Any] = {"mpp": self.mpp, "problem": self.problem, "patches": None, "regions": []}
        found["image"] = self.tiles and {"size": self.tiles.size.tolist(), "top": self.tiles.top}
        if len(patches := self.patches):
            values = patches.filter(regex="^(x|y|cluster|evidence|p_.*)$").astype(float).dropna(axis=1).round(3)
            colours = (map_colours(dict(patches)) @ np.array([1 << 16, 1 << 8, 1])).tolist()
            found["patches"] = values.to_dict("list") | {"size": float(patches["size"].iloc[0]), "colour": colours}
            found["regions"] = list(map(vars, find_regions(patches)))
        return found


class RunSlides:
    """`given` has the files that --slides found, which come before the places that the run recorded."""

    def __init__(self, run: RunContents, given: dict[str, SlideFile]) -> None:
        self.run, self._given = run, given
        self._records = run.slides.astype(object).where(run.slides.notna(), None)
        self._opened, self._lock = functools.lru_cache(OPEN_SLIDES)(self._open), threading.Lock()

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, number: int) -> ViewedSlide:
        with self._lock:
            return self._opened(number)

    def _open(self, number: int) -> ViewedSlide:
        record = self._records.iloc[number].to_dict()
        patches = self.run.folder.evidence_of(record["slide_id"]).dropna(subset="x")
        in_microns = len(patches) > 0 and patches["unit"].iloc[0] != "px"
        with contextlib.ExitStack() as stack:
            try:
                file = self._file(record)
                slide = stack.enter_context(
                    open_slide(file, self.run.config.slides.cache_gb, self.run.config.slides.scene)
                )
                self._require_same(record, fingerprint(file, slide.scene))
                mpp = record["mpp"]
                if not mpp:
                    with contextlib.nullcontext() if in_microns else contextlib.suppress(InputError):
                        mpp = resolve_scale(slide, np.inf, None, self.run.config.slides.mpp).mpp
                if len(patches):
                    slide.align(round(patches["size"].iloc[0]))
                base = slide.levels[0]
                divisor = base.downsample * (mpp if in_microns else 1)
                placed = patches.assign(**{key: patches[key] / divisor for key in ("x", "y", "size") if len(patches)})
                if len(placed) and (placed["x"].max() >= base.width or placed["y"].max() >= base.height):
                    raise InputError(f"Its patches lie outside {file.location.name}, so they are of another slide.")
            except (RaygleasonError, OSError) as error:
                return ViewedSlide(patches, 1.0 if in_microns else record["mpp"], problem=str(error))
            tiles = TilePyramid(slide)
            weakref.finalize(tiles, stack.pop_all().close)  # a request may still be reading when the cache drops it
            return ViewedSlide(placed, mpp and mpp * base.downsample, tiles)

    def _file(self, record: dict[str, Any]) -> SlideFile:
        if (record["reason"] or "").casefold() == CRASHED.casefold():
            raise InputError("It is not opened, since it would crash the viewer too.")
        if file := self._given.get(record["slide_id"]):
            return file
        if not (path := record["path"]):
            raise InputError(f"This run does not say where the slide is. {GIVE_SLIDES}")
        try:
            listing = find_files(path)
            is_tiles = record["format"] == "tiles"
            readings = find_tiles(listing, self.run.config.slides.tile_names) if is_tiles else [slides_among(listing)]
        except InputError:
            readings = []
        found = [
            each for slides in readings for each in slides if each.slide_id == record["slide_id"] or len(slides) == 1
        ]
        if not found:
            raise InputError(f"The slide is no longer at {path}. {GIVE_SLIDES}")
        return max(found, key=lambda each: each.slide_id == record["slide_id"])

    def _require_same(self, record: dict[str, Any], found: str) -> None:
        """A map over another scan of the same name would mislead. Format 1 has the fingerprint with the embeddings."""
        file = self.run.folder.embeddings_run().embeddings(record["name"] or "")
        metadata = read_metadata(file) if file.exists() else None
        if (record["fingerprint"] or (metadata or {}).get("fingerprint", found)) != found:
            raise InputError(f"The file of this name is not the one that was graded. {GIVE_SLIDES}")
