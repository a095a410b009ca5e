"""Reading and embedding the same patches with ResNet34, at steady state, against LazySlide."""

import json
import os
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.embedding import cosine
from benchmarks.measure import show
from benchmarks.slides import large_slides
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.inference import Encoder
from raygleason.encoders.weights import fetch_weights
from raygleason.slides.discovery import find_slides
from raygleason.slides.readers.opening import open_slide
from raygleason.slides.slide import Region
from raygleason.slides.threads import visit_regions

CORES = len(os.sched_getaffinity(0))
SIDE = 256


def peer(work: Path) -> None:
    python, slide = _environment(work / "lazyslide"), large_slides(work) / "jpeg.svs"
    xy = np.array([(column, row) for row in range(130, 170, 2) for column in range(140, 220, 2)]) * SIDE
    weights = fetch_weights(EncoderSettings(layer=4))
    np.save(work / "corners.npy", xy)
    weights.files["model.safetensors"].tofile(work / "resnet34.safetensors")
    script = Path(__file__).with_name("peer_lazyslide.py")
    # Without -P, this folder's modules would shadow the peer's.
    printed = subprocess.check_output(
        [python, "-P", script, slide, work / "corners.npy", work / "resnet34.safetensors"]
    )

    patches, peers = np.zeros((len(xy), SIDE, SIDE, 3), np.uint8), json.loads(printed.splitlines()[-1])

    def keep(index: int, region: Region) -> None:
        patches[index] = region.pixels

    exact = Encoder(fetch_weights(EncoderSettings(layer=4, precision="fp32")), threads=CORES)
    for settings in (EncoderSettings(layer=4), EncoderSettings(layer=4, precision="int8")):
        encoder = Encoder(fetch_weights(settings), threads=CORES)
        encoder(patches[:64])
        started = time.perf_counter()
        with open_slide(find_slides(slide)[0]) as opened:
            visit_regions(opened, 0, xy, SIDE, keep, CORES)
        embeddings = encoder(patches)
        ours = len(xy) / (time.perf_counter() - started)
        for name, theirs in peers.items():
            show(
                f"{settings.precision} against LazySlide {name}",
                f"{ours / theirs:.1f}x ({ours:.0f} patches/s against {theirs:.0f})",
            )
        show("", f"lowest cosine to fp32 {cosine(embeddings[::8], exact(patches[::8])).min():.4f}")


def _environment(folder: Path) -> Path:
    python = folder / "bin/python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        same_torch = [f"{name}=={version(name)}" for name in ("torch", "torchvision")]
        subprocess.run([python, "-m", "pip", "install", "-q", "lazyslide", *same_torch], check=True)
        (folder / "ready").touch()
    return python
