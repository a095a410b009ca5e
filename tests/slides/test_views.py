"""What is done to patches so that glass and the scanner stay out of their features."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygleason.features.embeddings import read_embeddings, write_embeddings
from raygleason.models.distribution import TrainingDistribution
from raygleason.slides.appearance import appearance
from raygleason.slides.batches import PatchBatch, split_positions, whole_slides
from raygleason.slides.glass import MASK_SIZE, fill_glass, patch_masks
from raygleason.slides.tiling import patch_means
from raygleason.slides.views import HELD_OUT_CHANGE, TRAINING_CHANGES, choose_views, make_view, on_another_scanner
from raygleason.storage.location import Location
from tests.slides.files import tissue

quick = settings(derandomize=True, max_examples=30, deadline=None, database=None)


@pytest.fixture(scope="module")
def patch():
    return cv2.resize(tissue(512, 512), (256, 256), interpolation=cv2.INTER_AREA)


@quick
@given(st.floats(0, 2 * np.pi), st.floats(0.25, 0.95), st.booleans(), st.sampled_from([64, 224, 256]))
def test_glass_is_covered_and_tissue_is_left_as_it_is(angle, share, is_strip, size):
    rows, columns = np.mgrid[:MASK_SIZE, :MASK_SIZE] - 15.5
    depth = rows * np.sin(angle) + columns * np.cos(angle)
    depth = np.abs(depth) if is_strip else depth
    mask = (depth <= np.quantile(depth, share)).astype(np.uint8)
    is_tissue = cv2.resize(mask, (size, size), interpolation=cv2.INTER_NEAREST) > 0
    pixels = np.where(is_tissue[..., None], np.random.default_rng(0).integers(0, 200, (size, size, 3), np.uint8), 255)
    filled = fill_glass(pixels, mask)
    assert np.array_equal(filled[is_tissue], pixels[is_tissue]) and (filled == 255).mean() < 0.01
    assert (pixels[~is_tissue] == 255).all()


def test_a_patchs_mask_is_its_part_of_the_slides_and_is_glass_past_the_edge():
    whole = cv2.blur(np.random.default_rng(0).random((100, 130)), (15, 15)) > 0.5
    positions = np.array([(0, 0), (3, 1), (1, 2)])
    masks = patch_masks(whole, positions, 30.5)
    np.testing.assert_allclose(masks.mean(axis=(1, 2)), patch_means(whole, positions, 30.5), atol=0.03)
    assert patch_masks(np.ones((48, 40), bool), np.array([(1, 1)]), 32).mean() == 0.5 * 0.25


def test_views_add_under_a_tenth_to_a_cohort_of_biopsies_and_little_to_a_large_slide():
    rng = np.random.default_rng(0)
    counts = Counter(change for size in rng.integers(20, 80, 100) for change in choose_views(size, size, rng))
    assert counts.keys() == {"", *TRAINING_CHANGES, HELD_OUT_CHANGE}
    assert 0.055 < 1 - counts[""] / counts.total() < 0.07
    assert 15 < sum(sum(map(bool, choose_views(250, 20_000, rng))) for _ in range(80)) < 35
    assert all(any(choose_views(1, 1, rng)) for _ in range(20))


@pytest.mark.parametrize("change", [*TRAINING_CHANGES, HELD_OUT_CHANGE])
def test_a_view_is_another_patch_and_the_same_for_the_same_seed(change, patch):
    first, second = (make_view(patch, change, np.random.default_rng(1)) for _ in range(2))
    assert (first.shape, first.dtype) == (patch.shape, np.uint8) and np.array_equal(first, second)
    assert cv2.absdiff(first, patch).mean() > 2


@quick
@given(st.integers(0, 99))
def test_each_view_stays_with_its_patch_through_batches_and_the_file(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    positions = np.argwhere(rng.random((12, 12)) < 0.7)[:, ::-1]
    parts, batches = split_positions(positions, 1024), []
    for index, part in enumerate(parts):
        changes, features = choose_views(len(part), len(positions), rng), part.astype(np.float32)
        batch = PatchBatch("a", index, len(parts), positions=part, blue_ratios=np.ones(len(part)), embeddings=features)
        views = 3 * features[np.array(changes) != ""]
        batches.append(replace(batch, tissue_shares=features[:, 0] + 1, changes=changes, view_embeddings=views))
    [slide] = whole_slides(PatchBatch.from_arrow(batches[n].to_arrow()) for n in rng.permutation(len(batches)))
    file = Location.of(tmp_path_factory.mktemp("views") / "a.parquet")
    write_embeddings(
        file, dict.fromkeys(["slide_id", "encoder", "fingerprint"], "a") | {"size": 1, "mpp": 1}, positions, slide
    )
    bag = read_embeddings(file.read())
    assert len(bag.views) == sum(len(batch.view_embeddings) for batch in batches) > 0
    assert np.array_equal(bag.views.shifts, 2 * bag.features[np.array(slide.changes) != ""]) and np.array_equal(
        bag.tissue, bag.xy[:, 0] + 1
    )


def dyed(patch, gains):
    return (255 * (patch / 255) ** np.array(gains)).astype(np.uint8)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (on_another_scanner, []),
        (lambda patch: dyed(patch, [0.7] * 3), []),
        (lambda patch: cv2.GaussianBlur(patch, (0, 0), 0.5), []),
        (lambda patch: cv2.GaussianBlur(patch, (0, 0), 3), ["softer focus"]),
        (lambda patch: dyed(patch, [0.35] * 3), ["paler stain"]),
        (lambda patch: dyed(patch, [2.2, 0.8, 0.8]), ["bluer stain"]),
        (lambda patch: dyed(patch, [0.8, 0.8, 2.2]), ["browner stain"]),
    ],
)
def test_only_a_difference_past_the_training_views_is_named(change, words, patch):
    usual = TrainingDistribution.fit(np.eye(2), np.ones(2), [appearance(patch).tolist()])
    assert usual.differences(appearance(change(patch)).tolist()) == words
