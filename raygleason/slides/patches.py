"""From an open slide to patches: its mask, the grid positions of its tissue, those selected, and their pixels."""

from dataclasses import dataclass

import numpy as np

from raygleason.config.schema import Selection, Tiling
from raygleason.messages.errors import SlideError
from raygleason.slides.blue_ratio import blue_ratio, blue_ratio_image
from raygleason.slides.overview import Overview, read_overview
from raygleason.slides.selection import select
from raygleason.slides.slide import Region, Slide
from raygleason.slides.threads import visit_regions
from raygleason.slides.tiling import Grid, patch_means, resized
from raygleason.slides.tissue import MASK_MPP, Masks, find_tissue, require_brightfield

MIN_MASK_PIXELS_PER_PATCH = 4
SCREEN_SHRINK = 4
MOST_THIN_INK = 1 / 3  # of a patch; most of that is the safety margin
MAX_PATCHES = 250_000
ALL_DAMAGED = "Every selected patch is damaged. Copy or scan the slide again."


@dataclass(frozen=True)
class SlideMask:
    overview: Overview
    masks: Masks


def mask_slide(slide: Slide, grid: Grid, mpp: float, threads: int = 1) -> SlideMask:
    overview = read_overview(slide, min(MASK_MPP / mpp, grid.base_side / MIN_MASK_PIXELS_PER_PATCH), threads)
    require_brightfield(overview.pixels)
    return SlideMask(overview, find_tissue(overview.pixels, mpp * overview.downsample))


def tissue_positions(slide: Slide, grid: Grid, mask: SlideMask, tiling: Tiling, selection: Selection) -> np.ndarray:
    """The (column, row) of each patch that has enough tissue and is not marred by ink."""
    positions, side = grid.positions(slide, tiling.pad), grid.base_side / mask.overview.downsample
    tissue = patch_means(mask.masks.tissue, positions, side) * grid.share_on_slide(slide, positions)
    positions = positions[tissue >= tiling.min_tissue]
    ink = patch_means(mask.masks.ink, positions, side)
    if selection.top_fraction < 1:
        # Ink outscores any nucleus, so a patch that so much as touches it would be chosen first.
        positions = positions[ink == 0]
    else:
        # Dust, a small fold or the dye on a core's edge leaves the rest of its patch as good as any.
        positions = positions[(ink <= MOST_THIN_INK) & (patch_means(mask.masks.pen, positions, side) == 0)]
    if not len(positions):
        raise SlideError(
            f"No {tiling.size * tiling.mpp:g} µm patch is {tiling.min_tissue:.0%} tissue and free of ink. "
            "The slide may be blank, or its tissue too thin: check it and its scale, or lower tiling.min_tissue."
        )
    return positions


def select_positions(
    slide: Slide, grid: Grid, positions: np.ndarray, selection: Selection, rng: np.random.Generator, threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The positions selected by blue ratio, and every patch's blue ratio: NaN where it was not scored in full."""
    scores = np.full(len(positions), np.nan)
    shrink = 1 if selection.exhaustive else selection.score_shrink

    def score(indices: np.ndarray) -> np.ndarray:
        found = _scores(slide, grid, positions[indices], shrink, threads)
        if shrink == 1:
            scores[indices] = found
        return found

    def screen(indices: np.ndarray) -> np.ndarray:
        return _scores(slide, grid, positions[indices], SCREEN_SHRINK, threads)

    can_screen = shrink == 1 and _cheapest_level(slide, grid, SCREEN_SHRINK) > grid.level
    selected = positions[select(len(positions), score, selection, rng, screen if can_screen else None)]
    if not len(selected):
        raise SlideError(ALL_DAMAGED)
    if len(selected) > MAX_PATCHES:
        raise SlideError(
            f"Its {len(selected):,} patches are over the limit of {MAX_PATCHES:,}. "
            "Raise tiling.mpp or tiling.size, or set selection.max_patches."
        )
    return selected, scores


def read_patches(slide: Slide, grid: Grid, positions: np.ndarray, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The undamaged positions and their pixels: in the scanner's colours, at the tiling's scale and size."""
    pixels, damaged = np.empty((len(positions), grid.size, grid.size, 3), np.uint8), np.zeros(len(positions), bool)

    def keep(index: int, region: Region) -> None:
        pixels[index], damaged[index] = resized(region.pixels, grid.size), region.damaged

    half = slide.halved if grid.side >= 2 * grid.size and grid.side % 2 == 0 else None
    side = grid.side // 2 if half else grid.side
    visit_regions(half or slide, grid.level, positions * side, side, keep, threads)
    return (positions[~damaged], pixels[~damaged]) if damaged.any() else (positions, pixels)


def estimated_blue_ratios(grid: Grid, overview: Overview, positions: np.ndarray) -> np.ndarray:
    return patch_means(blue_ratio_image(overview.pixels), positions, grid.base_side / overview.downsample)


def _scores(slide: Slide, grid: Grid, positions: np.ndarray, shrink: int, threads: int) -> np.ndarray:
    """Blue ratios of the patches shrunk this much, from the cheapest level that allows it."""
    level = _cheapest_level(slide, grid, shrink)
    scores = _level_scores(slide, grid, level, positions, grid.size // shrink, threads)
    # One coarse tile covers many patches, which may themselves be undamaged.
    if level != grid.level and slide.forget_damage(level):
        unscored = np.isnan(scores)
        scores[unscored] = _level_scores(slide, grid, grid.level, positions[unscored], grid.size // shrink, threads)
    return scores


def _cheapest_level(slide: Slide, grid: Grid, shrink: int) -> int:
    return slide.coarsest_level(grid.base_side / grid.size * shrink * 1.2) if shrink > 1 else grid.level


def _level_scores(slide: Slide, grid: Grid, level: int, positions: np.ndarray, size: int, threads: int) -> np.ndarray:
    side = grid.base_side / slide.levels[level].downsample
    scores = np.empty(len(positions))

    def score(index: int, region: Region) -> None:
        scores[index] = np.nan if region.damaged else blue_ratio(resized(region.pixels, size))

    visit_regions(slide, level, np.rint(positions * side).astype(int), round(side), score, threads)
    return scores
