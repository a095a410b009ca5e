"""A training step against torch-geometric's dense layers, and whole folds."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.nn import dense_diff_pool

from benchmarks.measure import raygleason, show, versus
from raygleason.config.loading import load_config
from raygleason.graphs.batch import GraphSet
from raygleason.graphs.edges import nearest_edges, threshold_edges
from raygleason.graphs.graph import Graph
from raygleason.models.graph.network import GraphNetwork
from raygleason.models.graph.trainer import Trainer

GRAPHS, NODES, FEATURES, CLUSTERS = 20, 1000, 32, 200


def step(work: Path) -> None:
    """With the paper's rule, which leaves few edges, and with eight neighbours, which leaves many."""
    nodes = (
        np.random.default_rng(0).normal(size=(GRAPHS, NODES, FEATURES)) / np.arange(1, FEATURES + 1) ** 0.5
    ).astype("f")
    for name, rule in {
        "paper's edges": partial(threshold_edges, factor=0.4),
        "8 neighbours": partial(nearest_edges, neighbours=8),
    }.items():
        joined = np.stack([rule(each) for each in nodes])
        ours, dense = _steps(nodes, joined)
        show(f"Training step, {name}", versus(1000 * _seconds(ours), 1000 * _seconds(dense), "ms"))


def folds(work: Path) -> None:
    """The paper's experiment at its own size, on generated features."""
    folder, rng = work / "features-194", np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    mixing = rng.normal(size=(64, 512)) / np.arange(1, 65)[:, None] ** 0.5
    for number in range(194):
        np.save(folder / f"{number}.npy", (rng.normal(size=(NODES, 64)) @ mixing).astype("f"))
    grades = pd.DataFrame({"slide_id": range(194), "gleason": ["3+4"] * 110 + ["4+3"] * 84})
    grades.to_csv(folder / "labels.csv", index=False)
    options = "--labels", folder / "labels.csv", "--config", "paper-gs7", "--set", "cv.baselines=false"
    cost = raygleason("train", folder, *options, out=work / "out")
    times = pd.DataFrame(pd.read_json(work / "out/metrics.json", typ="series")["folds"])
    training = times["finished"].max() - times["started"].min()
    show("10 folds of 1,000 epochs, 194 graphs", f"{training:.0f} s in the folds, {cost.seconds:.0f} s in all")


def _steps(nodes: np.ndarray, joined: np.ndarray) -> tuple[Callable[[], object], Callable[[], object]]:
    config, labels = load_config("paper-gs7"), np.arange(GRAPHS) % 2
    graphs = GraphSet(list(map(Graph.from_matrix, nodes, joined)))
    trainer = Trainer(GraphNetwork(FEATURES, CLUSTERS, config.model), graphs, labels, config.train)
    network = GraphNetwork(FEATURES, CLUSTERS, config.model)
    optimiser = torch.optim.Adam(network.parameters())
    x, adjacency, targets = torch.from_numpy(nodes), torch.from_numpy(joined).float(), torch.from_numpy(labels).float()

    def dense() -> None:
        z = x
        for layer in network.layers:
            z = layer(z, adjacency).relu()
        clusters, coarse, link, entropy = dense_diff_pool(z, adjacency, network.assign(z, adjacency))
        scores = network.head(network.coarse(clusters, coarse).relu().mean(dim=1))[:, 0]
        optimiser.zero_grad()
        (binary_cross_entropy_with_logits(scores, targets) + link + entropy).backward()
        optimiser.step()

    return partial(trainer.epoch, np.arange(GRAPHS)), dense


def _seconds(function: Callable[[], object]) -> float:
    times = []
    for _ in range(11):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return float(np.median(times[2:]))
