"""The GPU targets."""

import os
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.embedding import PAPER, cosine
from benchmarks.measure import raygleason, show
from benchmarks.slides import large_slides
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.inference import Encoder
from raygleason.encoders.weights import fetch_weights
from raygleason.slides.generated import draw_slide

TCGA_SLIDES, TCGA_JPEG2000_SHARE = 449, 0.59


def encoder(work: Path) -> None:
    image = draw_slide(3, 4, seed=0)[0]
    corners = np.random.default_rng(0).integers(300, 1500, (1000, 2))
    patches = np.stack([image[y : y + 256, x : x + 256] for y, x in corners])
    fast = Encoder(fetch_weights(EncoderSettings()), "cuda", threads=4)
    exact = Encoder(fetch_weights(EncoderSettings(precision="fp32")), "cpu", threads=4)
    lowest = cosine(fast(patches)[:64], exact(patches[:64])).min()
    started = time.perf_counter()
    rate = sum(len(fast(patches)) for _ in range(40)) / (time.perf_counter() - started)
    show(f"Encoder on {torch.cuda.get_device_name()}", f"{rate:,.0f} patches/s, lowest cosine {lowest:.4f}")


def cohort(work: Path) -> None:
    """Links to the two large slides, in TCGA-PRAD's mix of codecs. They are read from memory, not from a disk."""
    slides, folder = large_slides(work), work / "cohort"
    count = 4 * len(os.sched_getaffinity(0))
    folder.mkdir(exist_ok=True)
    for number in range(count):
        codec = "jpeg2000" if number < TCGA_JPEG2000_SHARE * count else "jpeg"
        if not (link := folder / f"{number}.svs").exists():
            link.hardlink_to(slides / f"{codec}.svs")
    for name, options in {
        "all the tissue": (),
        "paper-gs7, sampled": (*PAPER, "--set", "selection.exhaustive=false"),
    }.items():
        seconds = raygleason("embed", folder, *options, out=work / "out").seconds
        projected = seconds / count * TCGA_SLIDES / 60
        show(f"{count} large slides, {name}", f"{seconds:.0f} s, so {projected:.1f} min for TCGA-PRAD's {TCGA_SLIDES}")
