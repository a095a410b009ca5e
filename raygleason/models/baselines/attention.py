"""Gated attention MIL (Ilse et al. 2018). An ensemble's members lie side by side, so that one pass trains them all."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from raygleason.config.schema import Config
from raygleason.features.bag import Bag
from raygleason.models.baselines.ensemble import Ensemble, Trained, Weights
from raygleason.models.training_set import TrainingSet
from raygleason.training.checkpoints import Checkpoint, adam_state
from raygleason.training.dropout import dropout
from raygleason.training.seeding import reseed

WIDTH, DROPOUT = 64, 0.25
MAX_EPOCHS, BATCH_SLIDES, LEARNING_RATE, WEIGHT_DECAY = 30, 25, 1e-3, 0.01
# Training stops when no member has improved for this many epochs.
PATIENCE = 5
# A batch goes through in parts of about this many patches, which bounds the memory.
PATCHES_AT_ONCE = 4096

Parameters = Mapping[str, torch.Tensor]


class AttentionModel(Ensemble):
    @staticmethod
    def train(
        slides: TrainingSet, held_out: np.ndarray, config: Config, seed: list[int], device: str, checkpoint: Checkpoint
    ) -> Trained:
        """Each member keeps the epoch with the lowest loss on the slides that it holds out."""
        reseed(seed)
        levels, members = slides.levels(config.train.all_grades), held_out.shape[1]
        steps = np.arange(max(1, math.ceil(levels.max())))
        targets = torch.tensor((levels[:, None] - steps).clip(0, 1), dtype=torch.float32, device=device)
        trains = torch.tensor(~held_out.T, dtype=torch.float32, device=device)
        bags = [torch.from_numpy(bag.features).to(device) for bag in slides.bags]
        parameters = _initial(bags[0].shape[1], members, len(steps), device)
        optimiser = torch.optim.AdamW(parameters.values(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

        def passes(
            some: Parameters, rows: np.ndarray, rate: float
        ) -> Iterator[tuple[np.ndarray, torch.Tensor, torch.Tensor]]:
            """Each part's rows, and its scores and losses by member and slide."""
            starts = np.cumsum([0, *(len(bags[row]) for row in rows[:-1])]) // PATCHES_AT_ONCE
            for part in np.split(rows, np.flatnonzero(np.diff(starts)) + 1):
                scores, _ = _forward(some, [bags[row] for row in part], rate)
                # The cuts are centred, so that the members share a zero.
                logits = scores[..., None] - (some["cuts"] - some["cuts"].mean(dim=-1, keepdim=True))
                wanted = targets[part].expand_as(logits)
                yield part, scores, binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(dim=-1)

        epochs = min(MAX_EPOCHS, config.train.epochs)
        kept = {name: each.detach().clone() for name, each in parameters.items()}
        history = {
            "losses": torch.zeros(epochs, 2, members, device=device),
            "scores": torch.full((epochs, len(bags)), torch.nan, device=device),
        }
        state = adam_state(optimiser, parameters) | history | {f"kept.{name}": each for name, each in kept.items()}
        for epoch in checkpoint.epochs(epochs, state):
            order, losses = reseed([*seed, epoch + 1]).permutation(len(bags)), history["losses"]
            if epoch and losses[:epoch, 1].argmin(dim=0).max() < epoch - PATIENCE:
                break
            for batch in np.array_split(order, math.ceil(len(bags) / BATCH_SLIDES)):
                optimiser.zero_grad()
                for rows, _, loss in passes(parameters, batch, DROPOUT):
                    counted = (loss * trains[:, rows]).sum(dim=1)
                    (counted.sum() / len(batch)).backward()
                    losses[epoch, 0] += counted.detach() / trains.sum(dim=1)
                optimiser.step()
            for number, out in enumerate(held_out.T):
                member = {name: each.detach()[number : number + 1] for name, each in parameters.items()}
                for rows, scores, loss in passes(member, np.flatnonzero(out), 0):
                    history["scores"][epoch, rows] = scores[0]
                    losses[epoch, 1, number] += loss.sum() / out.sum()
            is_best = losses[: epoch + 1, 1].argmin(dim=0) == epoch
            for name, each in parameters.items():
                kept[name].copy_(each.detach().where(is_best[:, None, None], kept[name]))

        curves = history["losses"].cpu().numpy()
        curves = curves[curves.any(axis=(1, 2))]
        best = curves[:, 1].argmin(axis=0)
        found = history["scores"].cpu().numpy()[best[held_out.argmax(axis=1)], np.arange(len(bags))]
        weights = {name: each.cpu().numpy() for name, each in kept.items()}
        return Trained(weights, found, curves.mean(axis=2), (best + 1).tolist())

    def score(self, weights: Weights, bag: Bag) -> tuple[float, np.ndarray]:
        parameters = {name: torch.tensor(each) for name, each in weights.items()}
        whole, patches = _forward(parameters, [torch.from_numpy(self.projection.nodes(bag.features))], 0)
        return float(whole.mean()), patches.mean(dim=0).numpy()


def _initial(inputs: int, members: int, cuts: int, device: str) -> dict[str, torch.Tensor]:
    """Each layer starts as `nn.Linear` does."""
    parameters = {"cuts": torch.arange(float(cuts)).repeat(members, 1, 1)}
    layers = {"embed": (inputs, WIDTH), "content": (WIDTH, WIDTH // 2), "gate": (WIDTH, WIDTH // 2)}
    for name, (fan_in, fan_out) in (layers | {"attend": (WIDTH // 2, 1), "head": (WIDTH, 1)}).items():
        for part, rows in (("weight", fan_in), ("bias", 1)):
            parameters[f"{name}.{part}"] = torch.empty(members, rows, fan_out).uniform_(-1, 1) / math.sqrt(fan_in)
    return {name: each.to(device).requires_grad_() for name, each in parameters.items()}


def _forward(parameters: Parameters, bags: list[torch.Tensor], rate: float) -> tuple[torch.Tensor, torch.Tensor]:
    """By member, each bag's score and each patch's. The head is linear, so it can come before the pooling."""

    def layer(name: str, inputs: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(parameters[f"{name}.bias"], inputs, parameters[f"{name}.weight"])

    patches, members = torch.cat(bags), len(parameters["cuts"])
    nodes = layer("embed", patches.expand(members, -1, -1)).relu_()
    nodes = dropout(nodes, rate) if rate else nodes
    logits = layer("attend", layer("content", nodes).tanh_() * layer("gate", nodes).sigmoid_())[..., 0]
    scores = layer("head", nodes)[..., 0]
    bag_of = torch.repeat_interleave(torch.tensor(list(map(len, bags)))).to(patches.device)

    def sums(values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(members, len(bags)).index_add(1, bag_of, values)

    attention = logits.clamp(-40, 40).exp()
    return sums(attention * scores) / sums(attention), scores
