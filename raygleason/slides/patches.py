"""A slide's way to its chosen patches: mask, tile, score, select, read."""

from dataclasses import dataclass

import numpy as np

from raygleason.config import Config
from raygleason.errors import SlideError
from raygleason.slides.blue_ratio import blue_ratio, blue_ratio_image
from raygleason.slides.overview import Overview, read_overview
from raygleason.slides.selection import select, slide_rng
from raygleason.slides.slide import Region, Slide
from raygleason.slides.threads import visit_regions
from raygleason.slides.tiling import Grid, cell_means, resized
from raygleason.slides.tissue import MASK_MPP, Masks, find_tissue, require_brightfield

MIN_MASK_PIXELS_PER_PATCH = 4
SCREEN_SHRINK = 4


@dataclass(frozen=True)
class Patches:
    """`xy`, `tissue_xy` and `side` are in level-0 pixels. `tissue_scores` is the blue-ratio map."""

    pixels: np.ndarray
    xy: np.ndarray
    blue_ratios: np.ndarray
    side: float
    overview: Overview
    masks: Masks
    tissue_xy: np.ndarray
    tissue_scores: np.ndarray


def choose_patches(slide: Slide, slide_id: str, mpp: float, config: Config, threads: int = 1) -> Patches:
    """The patches come in the scanner's colours, at the tiling's scale and size."""
    tiling, selection = config.tiling, config.selection
    grid = Grid.plan(slide, mpp, tiling)
    overview = read_overview(slide, min(MASK_MPP / mpp, grid.base_side / MIN_MASK_PIXELS_PER_PATCH), threads)
    require_brightfield(overview.pixels)
    masks = find_tissue(overview.pixels, mpp * overview.downsample)

    cells, cell_side = grid.cells(slide), grid.base_side / overview.downsample
    cells = cells[cell_means(masks.tissue, cells, cell_side) >= tiling.min_tissue]
    # Ink outscores any nucleus, so a patch that so much as touches it would be chosen first.
    cells = cells[cell_means(masks.ink, cells, cell_side) == 0]
    if not len(cells):
        raise SlideError(
            f"No {tiling.size * tiling.mpp:g} µm patch is {tiling.min_tissue:.0%} tissue and free of ink. "
            "The slide may be blank, or its tissue too thin: check it and its scale, or lower tiling.min_tissue."
        )

    exact_scores = np.full(len(cells), np.nan)
    shrink = 1 if selection.exhaustive else selection.score_shrink

    def score(indices: np.ndarray) -> np.ndarray:
        scores = _scores(slide, grid, cells[indices], tiling.size, shrink, threads)
        if shrink == 1:
            exact_scores[indices] = scores
        return scores

    def screen(indices: np.ndarray) -> np.ndarray:
        return _scores(slide, grid, cells[indices], tiling.size, SCREEN_SHRINK, threads)

    can_screen = shrink == 1 and _cheapest_level(slide, grid, tiling.size, SCREEN_SHRINK) > grid.level
    chosen = select(len(cells), score, selection, slide_rng(config.seed, slide_id), screen if can_screen else None)
    pixels = np.empty((len(chosen), tiling.size, tiling.size, 3), np.uint8)

    def keep(index: int, region: Region) -> None:
        pixels[index] = resized(region.pixels, tiling.size)
        exact_scores[chosen[index]] = np.nan if region.damaged else blue_ratio(pixels[index])

    visit_regions(slide, grid.level, cells[chosen] * grid.side, grid.side, keep, threads)
    sound = np.isfinite(exact_scores[chosen])
    if not sound.any():
        raise SlideError("Every chosen patch is damaged. Copy or scan the slide again.")
    if not sound.all():
        pixels, chosen = pixels[sound], chosen[sound]

    blue_ratios = exact_scores[chosen]
    if np.isnan(exact_scores).any():
        exact_scores = cell_means(blue_ratio_image(overview.pixels), cells, cell_side)
    corners = grid.base_corners(cells)
    return Patches(pixels, corners[chosen], blue_ratios, grid.base_side, overview, masks, corners, exact_scores)


def _scores(slide: Slide, grid: Grid, cells: np.ndarray, size: int, shrink: int, threads: int) -> np.ndarray:
    """Blue ratios of the patches shrunk `shrink` times, from the cheapest level that allows it."""
    level = _cheapest_level(slide, grid, size, shrink)
    scores = _level_scores(slide, grid, level, cells, size // shrink, threads)
    # One coarse tile covers many patches, which may themselves be sound.
    if level != grid.level and slide.forget_damage(level):
        unscored = np.isnan(scores)
        scores[unscored] = _level_scores(slide, grid, grid.level, cells[unscored], size // shrink, threads)
    return scores


def _cheapest_level(slide: Slide, grid: Grid, size: int, shrink: int) -> int:
    return slide.coarsest_level(grid.base_side / size * shrink * 1.2) if shrink > 1 else grid.level


def _level_scores(slide: Slide, grid: Grid, level: int, cells: np.ndarray, size: int, threads: int) -> np.ndarray:
    side = grid.base_side / slide.levels[level].downsample
    scores = np.empty(len(cells))

    def score(index: int, region: Region) -> None:
        scores[index] = np.nan if region.damaged else blue_ratio(resized(region.pixels, size))

    visit_regions(slide, level, np.rint(cells * side).astype(int), round(side), score, threads)
    return scores
