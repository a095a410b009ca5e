"""Training the pattern network from slide labels alone."""

import math

import numpy as np
import torch
from torch.nn.functional import softplus

from raygleason.cohort.scores import steps_above_3
from raygleason.config.schema import Config
from raygleason.graphs.spatial import SpatialGraph
from raygleason.models.patterns.network import PatternNetwork, pattern_probabilities
from raygleason.training.checkpoints import Checkpoint, adam_state
from raygleason.training.seeding import reseed

BATCH_PATCHES = 65_536
MIN_STEPS = 100
LEARNING_RATE = 0.03
GRADE_LOSS_WEIGHT = 2.0


def train_patterns(
    graphs: list[SpatialGraph],
    shares: np.ndarray,
    held_out: np.ndarray,
    config: Config,
    seed: list[int],
    device: str,
    checkpoint: Checkpoint,
) -> tuple[PatternNetwork, np.ndarray]:
    """The network, and each epoch's training and validation loss.

    `shares` has each slide's nominal pattern shares, all 0 if it is benign. `held_out` is slides by members, and true
    where the member does not train on the slide.
    """
    reseed(seed)
    network = PatternNetwork(graphs[0].nodes.shape[1], held_out.shape[1], config.patterns).to(device)
    optimiser = _optimiser(network, config.patterns.penalty / math.sqrt(len(graphs)))
    graphs, loss_of = [graph.to(device) for graph in graphs], _Loss(shares, device)
    trains = torch.tensor(~held_out, dtype=torch.float32, device=device)

    batches = min(math.ceil(sum(map(len, graphs)) / BATCH_PATCHES), len(graphs))
    epochs = max(config.train.epochs, math.ceil(MIN_STEPS / batches))
    whole = SpatialGraph.joined(graphs) if batches == 1 else None
    history = torch.zeros(epochs, 2, device=device)
    state = {"history": history} | adam_state(optimiser, dict(network.named_parameters()))
    for epoch in checkpoint.epochs(epochs, state):
        order = np.arange(len(graphs)) if whole else np.random.default_rng([*seed, epoch]).permutation(len(graphs))
        for step, ids in enumerate(np.array_split(order, batches)):
            # Constant for half of the steps, then falling to zero
            decay = min(1, 2 * (1 - (epoch + step / batches) / epochs))
            for group in optimiser.param_groups:
                group["lr"] = group["initial_lr"] * decay
            batch = [graphs[index] for index in ids]
            joined = whole or SpatialGraph.joined(batch)
            tumour, severity = network(joined)
            losses = loss_of(tumour, severity, joined.tissue, list(map(len, batch)), ids)
            optimiser.zero_grad()
            ((losses * trains[ids]).sum() / len(ids)).backward()
            optimiser.step()
            history[epoch] += torch.stack([(losses.detach() * part).sum() for part in (trains[ids], 1 - trains[ids])])
    counts = np.array([(~held_out).sum(), held_out.sum()])
    return network.cpu().requires_grad_(False), history.cpu().numpy() / counts


class _Loss:
    """For each slide and member: whether there is cancer and, if there is, how far its shares are from its grade's."""

    def __init__(self, shares: np.ndarray, device: str) -> None:
        cancer = shares.any(axis=1)
        self.seen, self.knows_benign = np.asarray(shares.any(axis=0)), not cancer.all()
        # Cancer and benign weigh the same in all; the calibration restores the prevalence.
        balance = 0.5 / np.where(cancer, cancer.mean(), 1 - cancer.mean())
        columns = cancer, balance, steps_above_3(shares)
        self.targets = torch.tensor(np.column_stack(columns), dtype=torch.float32, device=device)

    def __call__(
        self, tumour: torch.Tensor, severity: torch.Tensor, tissue: torch.Tensor, sizes: list[int], ids: np.ndarray
    ) -> torch.Tensor:
        cancer, balance, target = self.targets[ids].T[..., None]
        lengths = torch.tensor(sizes, device=tumour.device)
        slide = torch.repeat_interleave(lengths, output_size=len(tumour))
        weights = (tissue / tissue.new_zeros(len(sizes)).index_add(0, slide, tissue)[slide])[:, None]

        def mean(values: torch.Tensor) -> torch.Tensor:
            return values.new_zeros(len(sizes), values.shape[1]).index_add(0, slide, weights * values)

        _, four, five = pattern_probabilities(severity, self.seen).unbind(-1)
        if not self.knows_benign:
            return GRADE_LOSS_WEIGHT * (mean(four + 2 * five) - target).square()
        # The mean of the odds is high if any patch is surely tumour, and low only if every patch is benign.
        log_odds = mean(tumour.clamp(-40, 40).exp()).log()
        mass = tumour.sigmoid() + 1e-6
        error = mean(mass * (four + 2 * five)) / mean(mass) - target
        return balance * softplus((1 - 2 * cancer) * log_odds) + GRADE_LOSS_WEIGHT * cancer * error.square()


def _optimiser(network: PatternNetwork, penalty: float) -> torch.optim.Adam:
    """Adam moves every parameter at one pace, so each gets a rate and an L2 penalty that suit its scale."""
    width = max(1, network.hidden.shape[2])
    rates_and_penalties = {
        "linear": (5, 1),
        "hidden": (5, 1.6 / width),
        "hidden_bias": (1, 0),
        "output": (4 / math.sqrt(width), 10),
        "bias": (2, 0),
    }
    groups = [
        {"params": [network.get_parameter(name)], "initial_lr": LEARNING_RATE * rate, "weight_decay": penalty * weight}
        for name, (rate, weight) in rates_and_penalties.items()
    ]
    return torch.optim.Adam(groups, betas=(0.8, 0.95))
