from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygleason.messages.errors import SlideError
from raygleason.slides.batches import PatchBatch, split_positions, whole_slides
from raygleason.slides.patch_file import stored_patches
from raygleason.slides.tiling import Grid

quick = settings(derandomize=True, max_examples=30, deadline=None, database=None)


def tissue(seed, side):
    return np.argwhere(np.random.default_rng(seed).random((side, side)) < 0.6)[:, ::-1]


def encoded(slide_id, positions):
    parts = split_positions(positions, 1024)
    return [
        PatchBatch(
            slide_id, index, len(parts), positions=part, embeddings=part * 2.0, jpegs=tuple(map(bytes, part[:, 0]))
        )
        for index, part in enumerate(parts)
    ]


@quick
@given(st.integers(0, 99), st.integers(3, 200), st.sampled_from([32, 224, 256, 1024]))
def test_batches_are_bounded_in_rows_and_hold_each_cell_once(seed, side, size):
    positions = tissue(seed, side)
    batches = split_positions(positions, size)
    assert max(map(len, batches)) * size**2 * 3 <= 48 << 20
    assert all((np.diff(batch[:, 1]) >= 0).all() for batch in batches)
    assert sorted(np.concatenate(batches).tolist()) == sorted(positions.tolist())


@quick
@given(st.integers(0, 99), st.integers(3, 20))
def test_slides_come_out_whole_and_once_whatever_the_order_and_the_repeats(seed, side):
    positions = {"a": tissue(seed, side), "b": tissue(seed + 1, 9)}
    batches = [batch for name in positions for batch in encoded(name, positions[name])] * 2
    slides = list(whole_slides(batches[i] for i in np.random.default_rng(seed).permutation(len(batches))))
    assert sorted(slide.slide_id for slide in slides) == ["a", "b"]
    for slide in slides:
        assert np.array_equal(slide.positions, positions[slide.slide_id]) and np.array_equal(
            slide.embeddings, slide.positions * 2
        )
        assert list(map(len, slide.jpegs)) == list(slide.positions[:, 0])


def test_one_failed_batch_fails_its_slide_and_a_missing_one_holds_it_back():
    first, *rest = encoded("a", tissue(0, 12))
    assert list(whole_slides(rest)) == []
    assert [slide.error for slide in whole_slides([*rest, first.failed(SlideError("No.")), first])] == ["No."]


def test_damage_is_counted_once_and_a_wholly_damaged_batch_is_passed_over():
    first, second, *_ = (replace(batch, count=2) for batch in encoded("a", tissue(0, 12)))
    lost = PatchBatch("a", 1, 2, positions=second.positions[:0]).with_damage({(0, 1, 1), (0, 1, 2)})
    [slide] = whole_slides([lost, first.with_damage({(0, 1, 1)})])
    assert np.array_equal(slide.positions, first.positions) and len(slide.damaged_tiles) == 2


def test_every_batch_has_one_arrow_schema_and_pixels_are_not_copied():
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    batch = PatchBatch("é", grid=Grid(1, 9, 2.5, 8), positions=tissue(0, 3), pixels=pixels, jpegs=(b"", b"x"))
    back = PatchBatch.from_arrow(batch.to_arrow())
    np.testing.assert_equal(vars(back), vars(batch))
    assert np.shares_memory(back.pixels, pixels) and batch.to_arrow().schema == PatchBatch("a").to_arrow().schema


@pytest.mark.parametrize(("patches", "stored"), [(256, 256), (1024, 256), (20_480, 320)])
def test_the_stored_patches_do_not_grow_with_the_slide(patches, stored):
    counts = np.diff([*range(0, patches, 256), patches])
    assert sum(stored_patches(count, patches, 256).sum() for count in counts) == stored
