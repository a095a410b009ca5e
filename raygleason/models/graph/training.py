"""The training of one network, which can stop after any epoch and go on to the same result."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from raygleason.config.schema import Training
from raygleason.graphs.batch import GraphSet
from raygleason.models.graph.trainer import Trainer
from raygleason.training.checkpoints import Checkpoint
from raygleason.training.seeding import reseed


@dataclass(frozen=True)
class Trained:
    """`scores` covers every graph. `monitored` has each epoch's levels, and plays no part in choosing an epoch."""

    network: nn.Module
    scores: np.ndarray
    epoch: int
    losses: np.ndarray
    monitored: np.ndarray


def train_network(
    build: Callable[[], nn.Module],
    graphs: GraphSet,
    levels: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
    settings: Training,
    seed: list[int],
    checkpoint: Checkpoint,
    monitor: np.ndarray | None = None,
) -> Trained:
    """Learn from the split's first part. The second gives the learning curve and, if asked, the stopping epoch."""
    train, validate = split
    shown = validate if monitor is None else np.concatenate([validate, monitor])
    validate_ids = torch.from_numpy(validate).to(graphs.device)
    reseed(seed)
    trainer = Trainer(build(), graphs, levels, settings)
    weights = nn.utils.parameters_to_vector
    # All of this stays on the device, so that no epoch waits for a copy to the host.
    history = {
        "losses": torch.zeros(settings.epochs, 2),
        "monitored": torch.zeros(settings.epochs, len(shown) - len(validate)),
        "lowest": torch.tensor(torch.inf),
        "kept_epoch": torch.tensor(0),
        "kept": weights(trainer.parameters).detach().clone(),
    }
    history = {name: tensor.to(graphs.device) for name, tensor in history.items()}
    state = trainer.state() | history

    for epoch in checkpoint.epochs(settings.epochs, state):
        history["losses"][epoch, 0] = trainer.epoch(reseed([*seed, epoch + 1]).permutation(train))
        with torch.no_grad():
            scores = trainer.scores(shown)
            loss = trainer.loss(scores[: len(validate)], validate_ids).mean()
            history["losses"][epoch, 1], history["monitored"][epoch] = loss, trainer.levels(scores[len(validate) :])
            better = (loss < history["lowest"]) | (settings.stopping == "last")
            history["lowest"].copy_(loss.where(better, history["lowest"]))
            history["kept_epoch"].masked_fill_(better, epoch + 1)
            history["kept"].copy_(weights(trainer.parameters).where(better, history["kept"]))

    kept = history["kept"].split([parameter.numel() for parameter in trainer.parameters])
    for parameter, values in zip(trainer.parameters, kept, strict=True):
        parameter.detach().copy_(values.view_as(parameter))
    all_scores = trainer.scores(np.arange(len(graphs))).cpu().numpy()
    losses, monitored = history["losses"].cpu().numpy(), history["monitored"].cpu().numpy()
    return Trained(trainer.network.cpu().eval(), all_scores, int(history["kept_epoch"]), losses, monitored)
