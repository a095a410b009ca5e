"""The baseline: the paper written the ordinary way, with OpenSlide, NumPy and fp32 PyTorch on all cores.

    python -m benchmarks.ordinary SLIDES OUT CONFIG

It borrows the product's mask, random draw and filling of glass, so that both sides work on the same patches. It embeds
no views.
"""

import functools
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import openslide
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import normalize, to_tensor

from raygleason.config.encoder_recipes import IMAGENET_MEAN, IMAGENET_STD
from raygleason.config.loading import load_config
from raygleason.config.schema import Config
from raygleason.encoders.backbone import load_backbone
from raygleason.encoders.weights import fetch_weights
from raygleason.slides.glass import fill_glass, patch_masks
from raygleason.slides.reinhard import LOG_LMS_TO_LAB, MAX_GAIN, RGB_TO_LMS
from raygleason.slides.selection import select, slide_rng
from raygleason.slides.tiling import patch_means
from raygleason.slides.tissue import MASK_MPP, find_tissue

CORES = len(os.sched_getaffinity(0))
open_slide = functools.lru_cache(1)(openslide.OpenSlide)


class Patches(Dataset):
    """Gives each patch's blue ratio or, with `for_network`, its normalised tensor."""

    def __init__(self, places: list[tuple[Path, int, int, int, Any]], config: Config, for_network: bool) -> None:
        self.places, self.config, self.for_network = places, config, for_network

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> torch.Tensor | float:
        path, x, y, side, mask = self.places[index]
        slide = open_slide(path)
        level = slide.get_best_level_for_downsample(side / self.config.tiling.size)
        image = slide.read_region((x, y), level, (round(side / slide.level_downsamples[level]),) * 2).convert("RGB")
        rgb = np.array(image.resize((self.config.tiling.size,) * 2, Image.Resampling.BOX))
        if self.for_network and self.config.robustness.fill_glass:
            rgb = fill_glass(rgb, mask)
        rgb = rgb.astype(np.float32)
        if not self.for_network:
            red, green, blue = rgb[..., 0], rgb[..., 1], rgb[..., 2]
            return float(np.mean(100 * blue / (1 + red + green) * 256 / (1 + red + green + blue)))
        rgb = gaussian_filter(rgb, self.config.robustness.smoothing, axes=(0, 1))
        lab = np.log10((rgb + 1) @ RGB_TO_LMS.T) @ LOG_LMS_TO_LAB.T
        gain = np.minimum(self.config.colour.std / lab.std(axis=(0, 1)), MAX_GAIN)
        lab = (lab - lab.mean(axis=(0, 1))) * gain + self.config.colour.mean
        rgb = 10 ** (lab @ np.linalg.inv(LOG_LMS_TO_LAB).T) @ np.linalg.inv(RGB_TO_LMS).T - 1
        return normalize(to_tensor(rgb.round().clip(0, 255).astype(np.uint8)), IMAGENET_MEAN, IMAGENET_STD)


def choose(path: Path, config: Config) -> dict[str, np.ndarray]:
    slide = openslide.OpenSlide(path)
    mpp, (width, height) = float(slide.properties["openslide.mpp-x"]), slide.dimensions
    shrink, side = round(MASK_MPP / mpp), round(config.tiling.size * config.tiling.mpp / mpp)
    level = slide.get_best_level_for_downsample(shrink)
    image = slide.read_region((0, 0), level, slide.level_dimensions[level]).convert("RGB")
    masks = find_tissue(np.asarray(image.resize((width // shrink, height // shrink), Image.Resampling.BOX)), MASK_MPP)
    positions = np.array([(column, row) for row in range(height // side) for column in range(width // side)])
    is_tissue = patch_means(masks.tissue, positions, side / shrink) >= config.tiling.min_tissue
    ink = masks.ink if config.selection.top_fraction < 1 else masks.pen
    xy = positions[is_tissue & (patch_means(ink, positions, side / shrink) == 0)] * side
    scores = np.full(len(xy), np.nan)

    def score(indices: np.ndarray) -> np.ndarray:
        patches = Patches([(path, x, y, side, None) for x, y in xy[indices].tolist()], config, False)
        scores[indices] = np.concatenate(list(DataLoader(patches, 256, num_workers=CORES)))
        return scores[indices]

    exhaustive = config.selection.model_copy(update={"exhaustive": True})
    chosen = select(len(xy), score, exhaustive, slide_rng(config.seed, path.stem))
    tissue = patch_masks(masks.tissue, xy[chosen] // side, side / shrink)
    return {"xy": xy, "scores": scores, "chosen": chosen, "side": np.array(side), "masks": tissue}


def main(slides: Path, out: Path, config: Config) -> None:
    found = {path: choose(path, config) for path in sorted(slides.glob("*.svs"))}
    places = [
        (path, x, y, int(f["side"]), mask)
        for path, f in found.items()
        for (x, y), mask in zip(f["xy"][f["chosen"]].tolist(), f["masks"], strict=True)
    ]
    network = load_backbone(fetch_weights(config.encoder)).network
    with torch.inference_mode():
        batches = DataLoader(Patches(places, config, True), 32, num_workers=CORES)
        embeddings = torch.cat([network(batch) for batch in batches]).split([len(f["chosen"]) for f in found.values()])
    out.mkdir(parents=True, exist_ok=True)
    for (path, arrays), part in zip(found.items(), embeddings, strict=True):
        np.savez(out / path.stem, allow_pickle=False, embeddings=part.numpy(), **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), load_config(sys.argv[3]))
