"""`embed` against the ordinary way, with a check that both give the same."""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import ON_RAY, measure, raygleason, show, versus
from benchmarks.slides import biopsies, large_slides

PAPER = ("--config", "paper-gs7", "--set", "finetune.epochs=0")
INT8 = ("--set", "encoder.precision=int8")
VARIANTS = {"default": (), "int8": INT8, "default, on Ray": ON_RAY, "int8, on Ray": (*INT8, *ON_RAY)}
AVX2 = ("env", "ONEDNN_MAX_CPU_ISA=AVX2", "ATEN_CPU_CAPABILITY=avx2")


def default(work: Path) -> None:
    _against_ordinary("Two large slides", large_slides(work), "default", VARIANTS, work)


def avx2(work: Path) -> None:
    """The same with PyTorch held to AVX2, as on most laptops. The decoders are not held back."""
    _against_ordinary(
        "Two large slides, AVX2", large_slides(work), "default", {"default": (), "int8": INT8}, work, AVX2
    )


def paper(work: Path) -> None:
    variants = {"paper-gs7": PAPER, "sampled": (*PAPER, "--set", "selection.exhaustive=false")}
    variants["sampled, int8"] = (*variants["sampled"], *INT8)
    _against_ordinary("Two large slides", large_slides(work), "paper-gs7", variants, work)


def small(work: Path) -> None:
    _against_ordinary("60 biopsies", biopsies(work, 60), "default", VARIANTS, work)


def _against_ordinary(
    title: str,
    slides: Path,
    config: str,
    variants: Mapping[str, tuple[str, ...]],
    work: Path,
    prefix: tuple[str, ...] = (),
) -> None:
    reference, out = work / f"ordinary-{slides.parent.name}-{config}", work / "out"
    ordinary = measure(*prefix, sys.executable, "-m", "benchmarks.ordinary", slides, reference, config)
    for name, options in variants.items():
        cost = raygleason("embed", slides, *options, out=out, prefix=prefix)
        show(f"{title}, {name}", f"{versus(cost.seconds, ordinary.seconds)}, {cost.gigabytes:.1f} GB")
        ours = pd.read_parquet(out / "embeddings")
        theirs = {slide_id: dict(np.load(reference / f"{slide_id}.npz")) for slide_id in ours["slide_id"].unique()}
        if config == "default":
            show("", _agreement(ours, theirs))
        else:
            for slide_id, own in ours.groupby("slide_id"):
                show(f"  {slide_id}", f"{len(own)} patches{_selection(own, theirs[slide_id])}")


def _agreement(ours: pd.DataFrame, theirs: dict[str, dict[str, np.ndarray]]) -> str:
    table = pd.concat(
        pd.DataFrame(each["xy"][each["chosen"]], columns=["x", "y"]).assign(
            slide_id=name, theirs=list(each["embeddings"])
        )
        for name, each in theirs.items()
    )
    both = ours.merge(table, on=["slide_id", "x", "y"])
    lowest = cosine(np.stack(list(both["embedding"])), np.stack(list(both["theirs"]))).min()
    return f"{len(ours):,} patches and {len(table):,}, {len(both):,} in common; lowest cosine {lowest:.4f}"


def cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def _selection(ours: pd.DataFrame, theirs: dict[str, np.ndarray]) -> str:
    truth = pd.DataFrame(theirs["xy"], columns=["x", "y"]).assign(score=theirs["scores"])
    # Generated tissue repeats, so scores tie; a tie counts at its best rank.
    truth["top"] = truth["score"].rank(ascending=False, method="min", pct=True)
    both = ours.merge(truth, on=["x", "y"])
    error = (both["blue_ratio"] / both["score"] - 1).abs().max()
    inside = (both["top"] <= 0.1).sum() / len(ours)
    return f", blue ratio within {error:.3%}, {inside:.1%} in the top tenth, median rank {both['top'].median():.1%}"
