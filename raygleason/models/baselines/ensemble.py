"""What the simpler models share: a member for each inner split, and a calibration on the slides that each held out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from raygleason.cohort.tasks import Task
from raygleason.config.schema import Config
from raygleason.features.bag import Bag
from raygleason.graphs.projection import Projection
from raygleason.models.calibration import Calibration
from raygleason.models.card import ModelCard
from raygleason.models.prediction import SlidePrediction
from raygleason.models.saving import load_parts, save_parts
from raygleason.models.training_set import Fit, TrainingSet
from raygleason.training.checkpoints import Checkpoint

Weights = dict[str, np.ndarray]
"""Each array has the members along its first axis."""


@dataclass(frozen=True)
class Trained:
    """`scores` has each slide's from the member that held it out, or NaN."""

    weights: Weights
    scores: np.ndarray
    losses: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    epochs: Sequence[int] = ()


@dataclass(frozen=True)
class Ensemble(ABC):
    """Ordered classes take one head, whose score rises with them. Unordered ones take one each, against the rest."""

    projection: Projection
    heads: list[Weights]
    calibrations: list[Calibration]

    @staticmethod
    @abstractmethod
    def train(
        slides: TrainingSet, held_out: np.ndarray, config: Config, seed: list[int], device: str, checkpoint: Checkpoint
    ) -> Trained:
        """`held_out` is slides by members."""

    @abstractmethod
    def score(self, weights: Weights, bag: Bag) -> tuple[float, np.ndarray]:
        """The members' mean score of the slide, and of each patch."""

    @classmethod
    def fit(cls, slides: TrainingSet, config: Config, seed: list[int], device: str, checkpoint: Checkpoint) -> Fit:
        held_out = slides.held_out(config.cv.inner_folds, seed)[:, : config.train.members]
        problems = [slides] if slides.task.is_ordered else slides.one_against_rest()
        heads = [
            cls.train(each, held_out, config, seed, device, checkpoint / str(n)) for n, each in enumerate(problems)
        ]
        calibrations = [each.calibration(head.scores) for each, head in zip(problems, heads, strict=True)]
        model = cls(slides.projection, [head.weights for head in heads], calibrations)
        epochs = min(len(head.losses) for head in heads)
        members = [model._member(number) for number in range(held_out.shape[1])]
        return Fit(model, members, np.mean([head.losses[:epochs] for head in heads], axis=0), list(heads[0].epochs))

    @staticmethod
    def predict(models: Sequence["Ensemble"], bag: Bag, task: Task) -> SlidePrediction:
        each = [model._predict(bag) for model in models]
        probabilities, evidence = (np.mean(part, axis=0) for part in zip(*each, strict=True))
        unused = {"cluster": np.full(len(bag), -1), "degree": np.zeros(len(bag), int)}
        return SlidePrediction(
            probabilities, {"evidence": evidence[0 if task.is_ordered else probabilities.argmax()]} | unused
        )

    def _predict(self, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
        """The classes' probabilities, and each head's log-odds for each patch."""
        probabilities, evidence = [], []
        for weights, calibration in zip(self.heads, self.calibrations, strict=True):
            score, of_patches = self.score(weights, bag)
            probabilities.append(calibration.probabilities(np.array([score]))[0])
            evidence.append(calibration.log_odds(of_patches))
        shares = probabilities[0] if len(self.heads) == 1 else np.array(probabilities)[:, 1] + 1e-12
        return shares / shares.sum(), np.array(evidence)

    def _member(self, number: int) -> Self:
        return replace(self, heads=[{name: each[[number]] for name, each in head.items()} for head in self.heads])

    def to_bytes(self) -> bytes:
        heads = {f"head{number}": head for number, head in enumerate(self.heads)}
        calibrations = {f"calibration{number}": each for number, each in enumerate(self.calibrations)}
        return save_parts({"projection": self.projection} | heads | calibrations)

    @classmethod
    def from_bytes(cls, content: bytes, card: ModelCard) -> Self:
        parts = load_parts(content)
        numbers = range(sum(name.startswith("head") for name in parts))
        calibrations = [Calibration(**parts[f"calibration{number}"]) for number in numbers]
        return cls(Projection(**parts["projection"]), [parts[f"head{number}"] for number in numbers], calibrations)
