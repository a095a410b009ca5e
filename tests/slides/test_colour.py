import numpy as np
import pytest

from raygleason.config.schema import Colour
from raygleason.slides.blue_ratio import blue_ratio
from raygleason.slides.reinhard import reinhard
from tests.slides.files import difference, tissue

PATCHES = {"tissue": tissue(64, 64), "noise": np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)}
# Reinhard et al. 2001, equations 4 and 6
TO_LMS = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]])
TO_LAB = np.diag([3**-0.5, 6**-0.5, 2**-0.5]) @ [[1, 1, 1], [1, 1, -2], [1, -1, 0]]


@pytest.mark.parametrize("name", PATCHES)
def test_blue_ratio_follows_the_formula(name):
    red, green, blue = np.moveaxis(PATCHES[name].astype(np.float64), -1, 0)
    expected = 100 * blue / (1 + red + green) * 256 / (1 + red + green + blue)
    assert blue_ratio(PATCHES[name]) == pytest.approx(expected.mean(), rel=1e-6)


@pytest.mark.parametrize(("colour", "ratio"), [((10, 10, 10), 393), ((60, 30, 120), 160), ((0, 0, 0), 0)])
def test_blue_ratio_of_known_colours(colour, ratio):
    assert round(blue_ratio(np.full((8, 8, 3), colour, np.uint8))) == ratio


@pytest.mark.parametrize("template", [Colour(), Colour(mean=(3.5, 0.0, 0.03), std=(0.1, 0.03, 0.008))])
@pytest.mark.parametrize("name", PATCHES)
def test_reinhard_follows_the_formulas(name, template):
    lab = np.log10((PATCHES[name] + 1.0) @ TO_LMS.T) @ TO_LAB.T
    lab = (lab - lab.mean(axis=(0, 1))) / lab.std(axis=(0, 1)) * template.std + template.mean
    expected = 10 ** (lab @ np.linalg.inv(TO_LAB).T) @ np.linalg.inv(TO_LMS).T - 1
    assert np.abs(reinhard(PATCHES[name], template) - expected.clip(0, 255)).max() < 0.52


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (200, 120, 180)])
def test_a_flat_patch_stays_flat(colour):
    result = reinhard(np.full((64, 64, 3), colour, np.uint8), Colour())
    assert (result == result[0, 0]).all()
    assert 0 < result.min() <= result.max() < 255


@pytest.mark.parametrize("level", [1, 128, 254])
def test_noise_on_a_flat_patch_is_not_blown_up(level):
    noisy = (level + np.random.default_rng(0).integers(-1, 2, (64, 64, 3))).astype(np.uint8)
    result = reinhard(noisy, Colour())
    assert difference(result, np.median(result, axis=(0, 1))).mean() < 6
