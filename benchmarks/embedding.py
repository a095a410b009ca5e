"""`embed` against the ordinary way, with a check that both give the same."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import measure, raygleason, show, versus
from benchmarks.slides import biopsies, large_slides

MANY_PATCHES = ("--set", "tiling.size=80")
PAPER = ("--config", "paper-gs7", "--set", "finetune.epochs=0")


def large(work: Path) -> None:
    slides, reference, out = large_slides(work), work / "ordinary-large", work / "out"
    ordinary = measure(sys.executable, "-m", "benchmarks.ordinary", slides, reference, "paper-gs7")
    for name, options in {
        "paper-gs7": PAPER,
        "paper-gs7, sampled": (*PAPER, "--set", "selection.exhaustive=false"),
        "graph": ("--config", "graph"),
    }.items():
        cost = raygleason("embed", slides, *options, out=out)
        show(f"Two large slides, {name}", f"{versus(cost.seconds, ordinary.seconds)}, {cost.gigabytes:.1f} GB")
        for slide_id, ours in pd.read_parquet(out / "embeddings").groupby("slide_id"):
            agreement = _selection(ours, np.load(reference / f"{slide_id}.npz")) if name != "graph" else ""
            show(f"  {slide_id}", f"{len(ours)} patches{agreement}")


def whole(work: Path) -> None:
    """All the tissue of one large slide: under the default, and in ten times as many patches."""
    for name, options in {"default": (), "smaller patches": MANY_PATCHES}.items():
        cost = raygleason("embed", large_slides(work) / "jpeg2000.svs", *options, out=work / "out")
        patches = pd.read_parquet(work / "out/slides.parquet")["selected_patches"].sum()
        show(f"One large slide, {name}", f"{patches:,} patches, {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB")


def small(work: Path) -> None:
    slides, reference, out = biopsies(work), work / "ordinary-small", work / "out"
    ordinary = measure(sys.executable, "-m", "benchmarks.ordinary", slides, reference, "graph")
    cost = raygleason("embed", slides, "--config", "graph", out=out)
    show("200 small biopsies, graph", f"{versus(cost.seconds, ordinary.seconds)}, {cost.gigabytes:.1f} GB")
    same, cosines = 0, []
    for slide_id, ours in pd.read_parquet(out / "embeddings").groupby("slide_id"):
        theirs = np.load(reference / f"{slide_id}.npz")
        if np.array_equal(ours[["x", "y"]], theirs["xy"][theirs["chosen"]]):
            same += 1
            cosines += list(cosine(np.stack(list(ours["embedding"])), theirs["embeddings"]))
    show("", f"the same patches on {same} slides, {len(cosines)} in all; lowest cosine {min(cosines):.4f}")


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
