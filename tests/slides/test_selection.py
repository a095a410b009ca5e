import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygleason.config.schema import Selection, Tiling
from raygleason.slides.readers.image import ImageSlide
from raygleason.slides.selection import select, slide_rng
from raygleason.slides.slide import Level
from raygleason.slides.tiling import Grid, patch_means

quick = settings(derandomize=True, max_examples=50, deadline=None, database=None)
counts, seeds = st.integers(1, 15_000), st.integers(0, 2**31 - 1)
TENTH = {"top_fraction": 0.1, "min_patches": 1}


def choose(count, seed, damaged=0.0, slide_id="slide", **selection):
    """Each patch's score is its rank, from 0 for the best, negated."""
    ranks = np.random.default_rng(seed).permutation(count)
    scores = np.where(np.arange(count) < damaged * count, np.nan, -ranks)
    indices = select(
        count,
        scores.__getitem__,
        Selection(**{"top_fraction": 0.25, "max_patches": 1000} | selection),
        slide_rng(seed, slide_id),
    )
    return SimpleNamespace(indices=indices, ranks=ranks[indices])


@quick
@given(counts, seeds)
def test_exhaustive_selection_lies_in_the_true_top_tenth(count, seed):
    ranks = choose(count, seed, exhaustive=True, **TENTH).ranks
    assert len(ranks) == min(1000, math.ceil(count / 10))
    assert ranks.max() < math.ceil(count / 10)


@quick
@given(seeds)
def test_sampled_selection_is_nearly_a_sample_of_the_top_tenth(seed):
    ranks = choose(42_000, seed, **TENTH).ranks
    assert len(ranks) == 1000
    assert (ranks < 4200).mean() >= 0.95
    assert np.histogram(ranks, 4, (0, 4200))[0].min() > 125


def test_sampled_selection_has_95_percent_in_the_top_tenth():
    shares = [(choose(42_000, seed, **TENTH).ranks < 4200).mean() for seed in range(50)]
    assert np.quantile(shares, 0.1) >= 0.95


@quick
@given(counts, seeds, st.booleans())
def test_selection_is_ordered_distinct_repeatable_and_of_the_stated_size(count, seed, exhaustive):
    indices = choose(count, seed, exhaustive=exhaustive).indices
    assert len(indices) == min(count, 1000, max(256, math.ceil(count / 4)))
    assert (np.diff(indices) > 0).all()
    assert np.array_equal(indices, choose(count, seed, exhaustive=exhaustive).indices)


@quick
@given(st.integers(2, 15_000), seeds, st.booleans())
def test_damaged_patches_are_never_selected(count, seed, exhaustive):
    assert (choose(count, seed, damaged=0.95, exhaustive=exhaustive, **TENTH).indices >= 0.95 * count).all()


def test_slides_get_different_samples():
    assert not np.array_equal(*(choose(42_000, 0, slide_id=name).indices for name in "ab"))


@quick
@given(
    st.tuples(st.integers(4000, 30_000), st.integers(4000, 30_000)),
    st.floats(0.1, 0.625),
    st.sampled_from([(1,), (1, 4, 16), (1, 2.0005, 4.001), (1, 3, 9)]),
    st.sampled_from([224, 256, 512]),
)
def test_the_grid_has_the_wanted_scale_and_fills_the_slide_without_overlap(shape, mpp, downsamples, size):
    slide = ImageSlide("png", 1, 1, lambda: None)
    slide.levels = [Level(int(shape[0] / factor), int(shape[1] / factor), factor) for factor in downsamples]
    grid = Grid.plan(slide, mpp, Tiling(mpp=0.5, size=size))
    assert grid.base_side * mpp == pytest.approx(size * 0.5, rel=0.0501)
    assert grid.level == 0 or grid.side >= size
    corners = grid.base_corners(grid.positions(slide))
    assert len(np.unique(corners, axis=0)) == len(corners)
    for axis, length in zip(corners.T, shape, strict=True):
        assert (np.abs(np.diff(np.unique(axis)) - grid.base_side) < 1).all()
        assert -1 < length - (axis.max() + grid.base_side) < grid.base_side + grid.downsample


@quick
@given(st.integers(1, 12), seeds)
def test_cell_means_are_the_means_of_the_cells(side, seed):
    mask = np.random.default_rng(seed).random((3 * side, 4 * side)) < 0.5
    positions = np.array([(column, row) for row in range(3) for column in range(4)])
    assert np.allclose(patch_means(mask, positions, side), mask.reshape(3, side, 4, side).mean(axis=(1, 3)).ravel())


@pytest.mark.parametrize(("noise", "most_scored"), [(0.1, 2500), (0.7, 8000), (100, 10_500)])
def test_a_screen_saves_work_where_it_is_good_and_costs_no_accuracy_where_it_is_not(noise, most_scored):
    rng, scored = np.random.default_rng(0), []
    truth = rng.normal(size=42_000)
    estimate = truth + noise * rng.normal(size=len(truth))

    def score(indices):
        scored.extend(indices)
        return truth[indices]

    chosen = select(len(truth), score, Selection(top_fraction=0.1, max_patches=1000), rng, estimate.__getitem__)
    assert len(chosen) == 1000 and len(scored) <= most_scored
    assert (truth[chosen] >= np.quantile(truth, 0.9)).mean() >= 0.95
