"""A graded slide's map and close-ups, numbered alike and each with a scale bar."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from raygleason.cohort.scores import PATTERNS
from raygleason.reporting.pictures import Canvas
from raygleason.slides.patch_file import PatchFile

MAP_PIXELS, LONGEST_SIDE, LARGEST_PATCH = 900_000, 1800, 128
# A map taller than this for its width, as a needle core's often is, is turned to fill a page's width.
TALLEST = 1.5
CLOSE_UPS, CLOSE_UP_SIDE, FRAME, GUTTER = 4, 256, 5, 4
FONT, BLACK, WHITE = cv2.FONT_HERSHEY_SIMPLEX, (0, 0, 0), (255, 255, 255)


@dataclass(frozen=True)
class CloseUp:
    patch: int
    title: str


def pattern_close_ups(patches: Mapping[str, Any], stored: np.ndarray) -> list[list[CloseUp]]:
    """A row for each cluster that the slide has, from pattern 5 down to benign, with its surest patches."""
    p_tumour = np.nan_to_num(patches["p_tumour"], nan=1)
    sureness = {pattern: p_tumour * patches[f"p_pattern_{pattern}"] for pattern in PATTERNS[::-1]} | {0: 1 - p_tumour}
    rows = [
        [
            CloseUp(patch, f"{f'pattern {cluster}' if cluster else 'benign'}, p {sure[patch]:.2f}")
            for patch in _highest(sure, stored & (patches["cluster"] == cluster))
        ]
        for cluster, sure in sureness.items()
    ]
    return [row for row in rows if row]


def evidence_close_ups(evidence: np.ndarray, stored: np.ndarray) -> list[list[CloseUp]]:
    """A row of the patches that speak most for the higher grade, and one for the lower, if any does."""
    rows = [
        [CloseUp(patch, f"log-odds {evidence[patch]:+.1f}") for patch in _highest(side, stored & (side > 0))]
        for side in (evidence, -evidence)
    ]
    return [row for row in rows if row]


def _highest(values: np.ndarray, allowed: np.ndarray) -> list[int]:
    rows = np.flatnonzero(allowed)
    return rows[np.argsort(-values[rows], kind="stable")[:CLOSE_UPS]].tolist()


def tissue_canvas(xy: np.ndarray, side: float, overview: Canvas | None) -> Canvas:
    """Cut to the patches, and as large as a page can show. Features that come without their slide get a blank one."""
    near, extent = xy.min(axis=0) - side / 2, np.ptp(xy, axis=0) + 2 * side
    scale = min(math.sqrt(MAP_PIXELS / extent.prod()), LONGEST_SIDE / extent.max(), LARGEST_PATCH / side)
    width, height = np.ceil(extent * scale).astype(int).tolist()
    if overview is None:
        return Canvas(np.full((height, width, 3), 245, np.uint8), scale, near)
    zoom = scale / overview.scale
    moved = np.column_stack([zoom * np.eye(2), (zoom - 1) / 2 - near * scale])
    return Canvas(cv2.warpAffine(overview.pixels, moved, (width, height), borderValue=WHITE), scale, near)


def sharpened(canvas: Canvas, xy: np.ndarray, side: float, file: PatchFile, rows: np.ndarray) -> Canvas:
    """With the stored patches pasted in. A biopsy's overview is too coarse to show its glands."""
    pixels = canvas.pixels.copy()
    for ((left, top), (right, bottom)), row in zip(canvas.boxes(xy, side), rows.tolist(), strict=True):
        place = pixels[top : bottom + 1, left : right + 1]
        place[:] = cv2.resize(file.patch(row, least_side=len(place)), place.shape[1::-1], interpolation=cv2.INTER_AREA)
    return replace(canvas, pixels=pixels)


def draw_map(
    canvas: Canvas, xy: np.ndarray, side: float, colours: np.ndarray, marked: Sequence[int], mpp: float | None
) -> np.ndarray:
    """`marked` has the close-ups' patches, in the order of their numbers."""
    pixels, boxes = canvas.painted(xy, side, colours), np.array(canvas.boxes(xy[list(marked)], side)).reshape(-1, 2, 2)
    if is_turned := len(pixels) > TALLEST * pixels.shape[1]:
        pixels, boxes = np.ascontiguousarray(np.rot90(pixels)), boxes[..., ::-1] * [1, -1] + [0, pixels.shape[1] - 1]
    pixels = cv2.copyMakeBorder(pixels, 0, 34, 0, max(0, 420 - pixels.shape[1]), cv2.BORDER_CONSTANT, value=WHITE)
    for near, far in boxes.tolist():
        cv2.rectangle(pixels, near, far, BLACK, 2)
    for number, (near, far) in enumerate(np.sort(boxes, axis=1).tolist(), 1):
        # Inside the patch where there is room, and beside it where there is not
        _badge(pixels, str(number), *(near if far[0] - near[0] > 50 else (far[0] + 1, near[1])))
    if mpp:
        _scale_bar(pixels, 12, len(pixels) - 11, mpp / canvas.scale, pixels.shape[1] / 5)
    if is_turned:
        cv2.putText(
            pixels, "turned 90 deg left", (pixels.shape[1] - 165, len(pixels) - 11), FONT, 0.5, BLACK, 1, cv2.LINE_AA
        )
    return pixels


def draw_close_ups(
    rows: list[list[CloseUp]], patches: Mapping[int, np.ndarray], colours: np.ndarray, microns: float | None
) -> np.ndarray:
    """Each is framed in its colour on the map. `microns` is a patch's side."""
    pitch, number = CLOSE_UP_SIDE + 2 * FRAME + GUTTER, 0
    sheet = np.full((len(rows) * (pitch + 26), CLOSE_UPS * pitch, 3), 255, np.uint8)
    for row, close_ups in enumerate(rows):
        for column, each in enumerate(close_ups):
            x, y, number = column * pitch, row * (pitch + 26), number + 1
            place = sheet[y : y + pitch - GUTTER, x : x + pitch - GUTTER]
            place[:] = colours[each.patch]
            place[FRAME:-FRAME, FRAME:-FRAME] = cv2.resize(patches[each.patch], (CLOSE_UP_SIDE, CLOSE_UP_SIDE))
            _badge(sheet, str(number), x, y)
            cv2.putText(sheet, each.title, (x + 2, y + pitch + 13), FONT, 0.48, BLACK, 1, cv2.LINE_AA)
            if microns:
                cv2.rectangle(
                    place, (FRAME, len(place) - 28), (len(place) // 2 + 24, len(place) - FRAME - 1), WHITE, cv2.FILLED
                )
                _scale_bar(place, 10, len(place) - 11, microns / CLOSE_UP_SIDE, 70)
    return sheet


def _badge(pixels: np.ndarray, text: str, x: int, y: int) -> None:
    width = 10 + 13 * len(text)
    x = min(x, pixels.shape[1] - width)
    cv2.rectangle(pixels, (x, y), (x + width, y + 24), BLACK, cv2.FILLED)
    cv2.putText(pixels, text, (x + 5, y + 19), FONT, 0.65, WHITE, 2, cv2.LINE_AA)


def _scale_bar(pixels: np.ndarray, x: int, y: int, mpp: float, longest: float) -> None:
    """Of a round length in millimetres, since the font has no µ."""
    decade = 10 ** math.floor(math.log10(longest * mpp))
    microns = max(step * decade for step in (1, 2, 5) if step * decade <= longest * mpp)
    end = x + round(microns / mpp)
    cv2.rectangle(pixels, (x, y - 7), (end - 1, y - 3), BLACK, cv2.FILLED)
    cv2.putText(pixels, f"{microns / 1000:g} mm", (end + 6, y), FONT, 0.5, BLACK, 1, cv2.LINE_AA)
