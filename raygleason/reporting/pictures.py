"""Each slide's pictures, drawn over an overview of the scan itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import simplejpeg

from raygleason.cohort.scores import PATTERNS
from raygleason.slides.patches import SlideMask, estimated_blue_ratios
from raygleason.slides.tiling import Grid
from raygleason.slides.tissue import Masks
from raygleason.storage.layout import SlidePictures

LONGEST_SIDE, SHORTEST_LONG_SIDE = 1200, 600
EVIDENCE_RANGE = 6.0
PATCH_GREEN, INK_YELLOW, GLASS_GREY = (0, 120, 40), (255, 210, 0), (150, 165, 180)
LOW_BLUE, HIGH_RED = (33, 102, 172), (200, 30, 30)
# Patterns 3, 4 and 5, from Okabe and Ito's colours, each darker than the last
PATTERN_COLOURS = np.array([(240, 200, 0), (213, 94, 0), (90, 30, 130)], np.uint8)
BENIGN_COLOUR = (150, 205, 235)
# Okabe and Ito's, which colour-blind readers can tell apart.
CLUSTER_COLOURS = np.array(
    [
        list(bytes.fromhex(code))
        for code in ("e69f00", "56b4e9", "009e73", "f0e442", "0072b2", "d55e00", "cc79a7", "000000")
    ],
    np.uint8,
)


@dataclass(frozen=True)
class Canvas:
    """`scale` is these pixels for each unit of the patches' coordinates, and `origin` where their corner lies."""

    pixels: np.ndarray
    scale: float
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2))

    @classmethod
    def of(cls, overview: np.ndarray, downsample: float) -> "Canvas":
        zoom = np.clip(max(overview.shape), SHORTEST_LONG_SIDE, LONGEST_SIDE) / max(overview.shape)
        size = [max(1, round(side * zoom)) for side in overview.shape[1::-1]]
        pixels = cv2.resize(overview, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
        return cls(pixels, zoom / downsample)

    def boxes(self, xy: np.ndarray, size: float) -> list[list[list[int]]]:
        near, far = (np.rint((corner - self.origin) * self.scale) for corner in (xy, xy + size))
        return np.stack([near, np.maximum(far - 1, near)], axis=1).astype(int).tolist()

    def painted(self, xy: np.ndarray, size: float, colours: np.ndarray) -> np.ndarray:
        """Over grey tissue, since pink and purple would shift the colours' meaning."""
        grey = cv2.cvtColor(cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        paint = grey.copy()
        for (near, far), colour in zip(self.boxes(xy, size), colours.tolist(), strict=True):
            cv2.rectangle(paint, near, far, colour, cv2.FILLED)
        return cv2.addWeighted(grey, 0.55, paint, 0.45, 0)


def jpeg(pixels: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 85, colorsubsampling="444")


def draw_tiling(
    pictures: SlidePictures, grid: Grid, mask: SlideMask, tissue: np.ndarray, scores: np.ndarray, selected: np.ndarray
) -> float:
    """Save the overview, the mask and the blue-ratio map, and give their scale."""
    canvas = draw_mask(pictures, grid, mask, selected)
    if np.isnan(scores).any():
        scores = estimated_blue_ratios(grid, mask.overview, tissue)
    pictures.overview.write(jpeg(canvas.pixels))
    pictures.blue_ratio.write(jpeg(canvas.painted(grid.base_corners(tissue), grid.base_side, _viridis(scores))))
    return canvas.scale


def draw_mask(pictures: SlidePictures, grid: Grid, mask: SlideMask, selected: np.ndarray) -> Canvas:
    canvas = Canvas.of(mask.overview.pixels, mask.overview.downsample)
    pictures.mask.write(jpeg(_mask_picture(canvas, mask.masks, grid.base_corners(selected), grid.base_side)))
    return canvas


def _mask_picture(canvas: Canvas, masks: Masks, xy: np.ndarray, side: float) -> np.ndarray:
    """Background greyed, ink in yellow, and the selected patches outlined."""
    paint = canvas.pixels.copy()
    for mask, colour in ((~masks.tissue, GLASS_GREY), (masks.ink, INK_YELLOW)):
        fitted = cv2.resize(mask.view(np.uint8), paint.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        cv2.copyTo(cv2.rectangle(np.empty_like(paint), (0, 0), paint.shape[1::-1], colour, cv2.FILLED), fitted, paint)
    picture = cv2.addWeighted(canvas.pixels, 0.5, paint, 0.5, 0)
    for near, far in canvas.boxes(xy, side):
        cv2.rectangle(picture, near, far, PATCH_GREEN)
    return picture


def _viridis(scores: np.ndarray) -> np.ndarray:
    """As in the paper's figure 3, from the slide's lowest scores in dark blue to its highest in yellow."""
    low, high = np.quantile(scores, [0.01, 0.99])
    shades = np.interp(scores, [low, high + 1e-6], [0, 255]).astype(np.uint8)
    return cv2.applyColorMap(shades[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]


def map_colours(patches: Mapping[str, Any]) -> np.ndarray:
    """Of one slide's evidence table: its patterns if the model has any, and otherwise its evidence."""
    return pattern_colours(patches) if "p_tumour" in patches else evidence_colours(np.asarray(patches["evidence"]))


def evidence_colours(evidence: np.ndarray) -> np.ndarray:
    """One scale for every slide, so that pictures can be compared."""
    stops = np.array([LOW_BLUE, (255, 255, 255), HIGH_RED])
    channels = [np.interp(evidence, [-EVIDENCE_RANGE, 0, EVIDENCE_RANGE], channel) for channel in stops.T]
    return np.column_stack(channels).astype(np.uint8)


def pattern_colours(patches: Mapping[str, Any]) -> np.ndarray:
    """Each patch's likeliest pattern, fading to benign as its probability of tumour falls from 0.7 to 0.3."""
    likeliest = np.column_stack([patches[f"p_pattern_{pattern}"] for pattern in PATTERNS]).argmax(axis=1)
    strength = np.interp(np.nan_to_num(patches["p_tumour"], nan=1), [0.3, 0.7], [0, 1])[:, None]
    return (strength * PATTERN_COLOURS[likeliest] + (1 - strength) * BENIGN_COLOUR).astype(np.uint8)


def cluster_colours(clusters: np.ndarray) -> np.ndarray:
    """By size, largest first. Clusters past the last colour are grey."""
    _, members, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    places = np.argsort(np.argsort(-sizes, kind="stable"))[members]
    return np.vstack([CLUSTER_COLOURS, np.full(3, 160, np.uint8)])[np.minimum(places, len(CLUSTER_COLOURS))]
