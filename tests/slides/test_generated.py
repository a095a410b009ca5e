import csv

import cv2
import numpy as np
import openslide
import pytest

from raygleason.slides.generated import draw_slide, write_cohort, write_slide
from raygleason.slides.tissue import find_tissue

SMALL = (768, 1024)


@pytest.fixture(scope="module")
def slides():
    return [draw_slide(*grade, seed) for seed, grade in enumerate([(3, 4), (4, 3)] * 3)]


def test_the_primary_pattern_is_70_percent_of_the_tumour(slides):
    for (_, patterns), primary in zip(slides, [3, 4] * 3, strict=True):
        assert (patterns == primary).sum() / (patterns > 0).sum() == pytest.approx(0.7, abs=0.02)


def test_a_slide_has_about_40_tissue_patches_and_no_ink(slides):
    for image, _ in slides:
        masks = find_tissue(cv2.resize(image, (160, 128), interpolation=cv2.INTER_AREA), 8.0)
        assert 35 <= (masks.tissue.reshape(8, 16, 10, 16).mean(axis=(1, 3)) >= 0.7).sum() <= 45
        assert not masks.ink.any()


def test_patterns_3_and_4_have_the_same_colour(slides):
    gaps = [
        np.subtract(*(cv2.mean(image, (patterns == pattern).view(np.uint8)) for pattern in (3, 4)))
        for image, patterns in slides
    ]
    assert np.abs(np.mean(gaps, axis=0)).max() < 2


def test_pattern_4_has_more_and_smaller_lumens_and_pattern_5_none():
    def lumen_areas(pattern):
        image, patterns = draw_slide(pattern, pattern, 0, SMALL)
        areas = cv2.connectedComponentsWithStats(((image[..., 1] > 232) & (patterns > 0)).view(np.uint8))[2][1:, 4]
        return areas[areas > 100]

    separate, fused, solid = map(lumen_areas, (3, 4, 5))
    assert len(fused) > 3 * len(separate)
    assert np.median(fused) < np.median(separate) / 3
    assert len(solid) <= 2


@pytest.mark.parametrize("size", [(64, 64), (301, 517), (1024, 6000)])
@pytest.mark.parametrize("grade", [(0, 0), (4, 5)])
def test_any_size_holds_the_patterns_asked_for(grade, size):
    image, patterns = draw_slide(*grade, 1, size)
    assert (image.shape, image.dtype, patterns.shape, patterns.dtype) == ((*size, 3), np.uint8, size, np.uint8)
    assert set(np.flatnonzero(np.bincount(patterns.ravel()))) == {0, *grade}


def test_an_unknown_pattern_is_refused():
    with pytest.raises(ValueError, match=r"2\+4"):
        draw_slide(2, 4, 0)


@pytest.mark.parametrize(("codec", "mpp", "downsamples"), [("jpeg", 0.5, (1, 4, 16)), ("jpeg2000", 0.25, (1, 2, 4))])
def test_openslide_reads_the_colours_and_the_scale(tmp_path, codec, mpp, downsamples):
    image, _ = draw_slide(3, 4, 0, SMALL)
    write_slide(tmp_path / "a.svs", image, mpp, codec, downsamples)
    with openslide.OpenSlide(tmp_path / "a.svs") as slide:
        assert slide.properties["openslide.vendor"] == "aperio"
        assert "generated" in slide.properties["openslide.comment"]
        assert float(slide.properties["openslide.mpp-x"]) == mpp
        assert slide.level_downsamples == downsamples
        read = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    assert cv2.absdiff(read, image).mean() < 2


def test_a_slide_can_be_written_without_a_scale(tmp_path):
    write_slide(tmp_path / "a.svs", draw_slide(3, 3, 0, SMALL)[0], mpp=None)
    with openslide.OpenSlide(tmp_path / "a.svs") as slide:
        assert not {"openslide.mpp-x", "openslide.objective-power"} & set(slide.properties)


def test_a_cohort_is_labelled_repeatable_and_cached(tmp_path):
    def write(name):
        slides, labels = write_cohort(tmp_path / name, {(3, 4): 2, (4, 3): 2}, seed=7, size=(256, 512))
        return sorted(slides.iterdir()), list(csv.DictReader(labels.read_text().splitlines()))

    files, rows = write("a")
    assert [file.name for file in files] == [f"generated-7-00{n}.svs" for n in range(4)]
    assert [row["slide_id"] for row in rows] == [file.stem for file in files]
    assert [row["gleason"] for row in rows] == ["3+4", "3+4", "4+3", "4+3"]
    assert (len({row["patient_id"] for row in rows}), len({row["site"] for row in rows})) == (4, 3)
    assert len({file.read_bytes() for file in files}) == 4
    assert [file.read_bytes() for file in write("b")[0]] == [file.read_bytes() for file in files]

    files[0].write_bytes(b"kept")
    write("a")
    assert files[0].read_bytes() == b"kept"
