"""Fine-tuning a backbone to tell Gleason patterns apart, to the paper's recipe."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn.functional import cross_entropy

from raygleason.config.schema import Finetune
from raygleason.encoders.network import Backbone
from raygleason.encoders.patch_set import PatchSet
from raygleason.training.checkpoints import Checkpoint
from raygleason.training.precision import fast_dtype
from raygleason.training.seeding import reseed

MOMENTUM = 0.9
PROBE_PATCHES = 20_000


class Tuner:
    def __init__(self, backbone: Backbone, train: PatchSet, settings: Finetune, seed: int, device: str) -> None:
        self.train, self.settings, self.seed, self.device = train, settings, seed, torch.device(device)
        self.classes, self.labels = np.unique(train.patterns, return_inverse=True)
        self.backbone = backbone.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.chunk_size = settings.batch_size
        reseed([seed])
        width = self._features(train, np.arange(1)).shape[1]
        self.head = nn.Linear(width, len(self.classes)).to(self.device)
        self.model = nn.Sequential(self.backbone, self.head)

    def probe(self, tests: dict[str, PatchSet]) -> dict[str, float]:
        """The accuracy of a linear model on the backbone as it stands."""
        order = np.random.default_rng(self.seed).permutation(len(self.train))[:PROBE_PATCHES]
        linear = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, max_iter=1000))
        linear.fit(self._features(self.train, order).cpu().numpy(), self.train.patterns[order])
        return {
            name: float(linear.score(self._features(test, np.arange(len(test))).cpu().numpy(), test.patterns))
            for name, test in tests.items()
        }

    def tune(
        self, tests: dict[str, PatchSet], checkpoint: Checkpoint, on_epoch: Callable[[int], None]
    ) -> dict[str, list[float]]:
        """Each test set's accuracy after each epoch. None of them steers the tuning: the last epoch is kept."""
        settings = self.settings
        optimiser = torch.optim.SGD(self.model.parameters(), settings.learning_rate, momentum=MOMENTUM)
        accuracies = {name: torch.zeros(settings.epochs, dtype=torch.float64) for name in tests}
        state = dict(self.model.state_dict()) | accuracies
        for name, parameter in self.model.named_parameters():
            state[f"momentum.{name}"] = optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

        for epoch in checkpoint.epochs(settings.epochs, state):
            rng = reseed([self.seed, epoch + 1])
            order = self.train.epoch_order(rng)
            steps = math.ceil(len(order) / settings.batch_size)
            self.model.train()
            for step, batch in enumerate(self.train.batches(order, settings.batch_size, int(rng.integers(2**31)))):
                optimiser.param_groups[0]["lr"] = settings.learning_rate * self._schedule(epoch + (step + 0.5) / steps)
                self._backward(*batch)
                optimiser.step()
            for name, test in tests.items():
                with torch.no_grad():
                    predicted = self.head(self._features(test, np.arange(len(test)))).argmax(dim=1).cpu().numpy()
                accuracies[name][epoch] = np.mean(self.classes[predicted] == test.patterns)
            on_epoch(epoch)
        return {name: values.tolist() for name, values in accuracies.items()}

    def _schedule(self, epoch: float) -> float:
        """A linear warm-up, then a cosine to zero. A shortened run warms up for half its length at most."""
        warmup = min(self.settings.warmup_epochs, self.settings.epochs / 2)
        if epoch < warmup:
            return epoch / warmup
        return (1 + math.cos(math.pi * (epoch - warmup) / (self.settings.epochs - warmup))) / 2

    def _backward(self, indices: np.ndarray, pixels: np.ndarray) -> None:
        """A batch that does not fit the GPU is taken in parts, whose gradients add up."""
        labels = torch.from_numpy(self.labels[indices]).to(self.device, non_blocking=True)
        while True:
            self.model.zero_grad()
            try:
                for logits, part in zip(self._chunks(self.model, pixels), labels.split(self.chunk_size), strict=True):
                    (cross_entropy(logits, part, reduction="sum") / len(labels)).backward()
                return
            except torch.OutOfMemoryError:
                if self.chunk_size == 1:
                    raise
                self.chunk_size //= 2

    def _chunks(self, model: nn.Module, pixels: np.ndarray) -> Iterator[torch.Tensor]:
        reduced = fast_dtype(self.device) == torch.bfloat16
        for chunk in torch.from_numpy(pixels).split(self.chunk_size):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=reduced):
                output = model(chunk.to(self.device, non_blocking=True))
            yield output.float()

    @torch.no_grad()
    def _features(self, patches: PatchSet, order: np.ndarray) -> torch.Tensor:
        batches = patches.batches(order, self.settings.batch_size)
        return torch.cat([part for _, pixels in batches for part in self._chunks(self.backbone.eval(), pixels)])
