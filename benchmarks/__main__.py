"""Run the named benchmarks, or all that suit this machine. Close other programs first."""

import argparse
from pathlib import Path

import torch

from benchmarks import commands, embedding, gpu, growth, peer, training, viewer

CPU = {
    "default": embedding.default,
    "avx2": embedding.avx2,
    "biopsies": embedding.small,
    "peer": peer.peer,
    "paper": embedding.paper,
    "start": commands.start,
    "tcga": commands.tcga,
    "commands": commands.commands,
    "viewer": viewer.viewer,
    "step": training.step,
    "slides": growth.slides,
    "bags": growth.bags,
    "cohort": growth.cohort,
}
GPU = {"gpu-encoder": gpu.encoder, "gpu-folds": training.folds, "gpu-cohort": gpu.cohort}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CPU | GPU))
parser.add_argument("--work", type=Path, default=Path("benchmark-work"), help="for generated inputs, up to 10 GB")
arguments = parser.parse_args()
if unknown := set(arguments.names) - (CPU | GPU).keys():
    parser.error(f"no benchmark is called {unknown.pop()}")
arguments.work.mkdir(parents=True, exist_ok=True)
for name in arguments.names or (GPU if torch.cuda.is_available() else CPU):
    (CPU | GPU)[name](arguments.work.resolve())
