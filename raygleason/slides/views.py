"""Views: a few of a slide's patches, changed as another scanner or laboratory would change them.

A model learns from the training views which changes in the features to ignore. The held-out views are made by other
operations, and only measure its stability. All pixels are RGB uint8.
"""

import itertools
from collections.abc import Callable

import cv2
import numpy as np

# Each view is one more patch to embed.
VIEWS_PER_PATCH, MAX_VIEWS_PER_SLIDE = 1 / 16, 24

# Optical densities of haematoxylin and of eosin (Ruifrok and Johnston 2001), and the direction that neither explains
_DYES = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
_STAINS = np.vstack([_DYES, np.cross(*_DYES)])


def restained(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With another strength and hue of each stain, and another white balance."""
    strengths = np.exp(rng.uniform(-0.3, 0.3) + rng.uniform(-0.35, 0.35, (3, 1)))
    mixing = np.linalg.inv(_STAINS) @ (strengths * (_STAINS + rng.normal(0, 0.08, (3, 3))))
    density = cv2.transform(-cv2.log((patch.astype(np.float32) + 1) / 256), mixing.T)
    return _as_bytes(256 * cv2.exp(-density) * rng.uniform(0.9, 1.03, 3).astype(np.float32) - 1)


def refocused(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Softer or sharper, with sensor noise, and compressed as JPEG."""
    sharpening = rng.uniform(-1, 1)
    blurred = cv2.GaussianBlur(patch, (0, 0), rng.uniform(0.5, 1.3))
    pixels = cv2.addWeighted(patch, 1 + sharpening, blurred, -sharpening, 0, dtype=cv2.CV_32F)
    noisy = _as_bytes(pixels + rng.uniform(0, 4) * rng.standard_normal(patch.shape, np.float32))
    return _compressed(noisy, ".jpg", cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 100)))


def moved(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turned, shifted and slightly rescaled. What leaves at one edge comes back at the other, so no tissue is new."""
    size = len(patch)
    matrix = cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(0, 360), np.exp(rng.uniform(-0.08, 0.08)))
    matrix[:, 2] = matrix[:, 2] + rng.uniform(-size / 2, size / 2, 2)
    return cv2.warpAffine(patch, matrix, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


def on_another_scanner(image: np.ndarray) -> np.ndarray:
    """Bluer, less saturated and darker, with three quarters of the resolution, and compressed as WebP."""
    hsv = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    hue, saturation, value = cv2.split(hsv)
    rgb = _as_bytes(255 * cv2.cvtColor(cv2.merge([(hue - 12) % 360, 0.85 * saturation, value**1.3]), cv2.COLOR_HSV2RGB))
    coarse = cv2.resize(rgb, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA)
    resampled = cv2.resize(coarse, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return _compressed(resampled, ".webp", cv2.IMWRITE_WEBP_QUALITY, 80)


# Embeddings store these names.
TRAINING_CHANGES: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "stain and focus": lambda patch, rng: refocused(restained(patch, rng), rng),
    "position": moved,
}
HELD_OUT_CHANGE = "scanner"
# Views take these changes in turn. A larger share of "position" weakens the protection from the rest.
_TURNS = [*["stain and focus"] * 5, "position", HELD_OUT_CHANGE]


def choose_views(patches: int, slide_patches: int, rng: np.random.Generator) -> tuple[str, ...]:
    """For each of a batch's patches, the change that its view has, or "" if it has no view."""
    expected = patches * min(VIEWS_PER_PATCH, MAX_VIEWS_PER_SLIDE / slide_patches)
    count = max(int(expected + rng.random()), int(patches == slide_patches))
    turns = itertools.islice(itertools.cycle(_TURNS), int(rng.integers(len(_TURNS))), None)
    chosen = dict(zip(rng.choice(patches, count, replace=False).tolist(), turns, strict=False))
    return tuple(chosen.get(row, "") for row in range(patches))


def make_view(patch: np.ndarray, change: str, rng: np.random.Generator) -> np.ndarray:
    return on_another_scanner(patch) if change == HELD_OUT_CHANGE else TRAINING_CHANGES[change](patch, rng)


def _compressed(image: np.ndarray, suffix: str, *options: int) -> np.ndarray:
    content = cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1]
    return cv2.cvtColor(np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    return pixels.round().clip(0, 255).astype(np.uint8)
