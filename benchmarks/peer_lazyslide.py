"""LazySlide's side of the peer benchmark. It runs in an environment of its own, and prints patches a second."""

import json
import os
import sys
import time

import lazyslide
import numpy as np
import safetensors.torch
import torch
import torchvision
from torchvision.transforms import v2
from wsidata import TileSpec, open_wsi
from wsidata.io import add_tiles

WARM_UP_PATCHES = 64


def main(slide: str, corners: str, weights: str) -> None:
    network = torchvision.models.resnet34()
    network.load_state_dict(safetensors.torch.load_file(weights))
    network.fc = torch.nn.Identity()
    network.register_forward_hook(lambda module, inputs, output: output.float())  # NumPy has no bf16
    normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalise])
    wsi, xy = open_wsi(slide, reader="openslide", store=None), np.load(corners)
    for key, places in {"warm": xy[:WARM_UP_PATCHES], "timed": xy}.items():
        add_tiles(wsi, key, places, TileSpec.from_wsidata(wsi, 256), np.zeros(len(places), int))

    rates = {}
    bf16 = {"amp": True, "autocast_dtype": torch.bfloat16}
    for name, options in {
        "as it comes": {},
        "with bf16 on": bf16,
        "with bf16, batches of 4": bf16 | {"batch_size": 4},
    }.items():
        for key in ("warm", "timed"):
            started = time.perf_counter()
            lazyslide.tl.feature_extraction(
                wsi,
                network.eval(),
                model_name="resnet34",
                transform=transform,
                tile_key=key,
                device="cpu",
                num_workers=len(os.sched_getaffinity(0)),
                pbar=False,
                **options,
            )
        rates[name] = len(xy) / (time.perf_counter() - started)
    print(json.dumps(rates))


if __name__ == "__main__":
    main(*sys.argv[1:])
