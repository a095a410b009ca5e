"""The model folder: every fold's model, and all else that grading a new slide needs."""

import numpy as np
from pydantic import ValidationError

from raygleason.config import GraphSettings, ModelSettings, Settings, TaskName
from raygleason.errors import InputError
from raygleason.features.recipe import Recipe
from raygleason.storage import Location

FORMAT = 1
CARD, EXTRACTOR = "model.json", "extractor.safetensors"
FEWEST_PATCHES = 10
# A slide is unusual when it lies this many times further out than the training slides' 99th percentile.
UNUSUAL_FACTOR = 1.5


class Familiar(Settings):
    """Where the training slides' mean features lie."""

    centre: list[float]
    spread: list[float]
    reach: float
    median_patches: float

    @classmethod
    def fit(cls, means: np.ndarray, patches: np.ndarray) -> "Familiar":
        centre, spread = means.mean(axis=0), means.std(axis=0)
        spread = np.maximum(spread, 0.1 * spread.mean() + 1e-12)
        reach = float(np.quantile(_distance(means, centre, spread), 0.99))
        return cls(centre=centre.tolist(), spread=spread.tolist(), reach=reach, median_patches=np.median(patches))

    def flags(self, mean: np.ndarray, patches: int) -> list[str]:
        unusual = _distance(mean, np.array(self.centre), np.array(self.spread)) > UNUSUAL_FACTOR * self.reach
        scant = patches < max(min(FEWEST_PATCHES, self.median_patches / 2), self.median_patches / 10)
        return ["unlike the training slides"] * bool(unusual) + ["very little tissue"] * bool(scant)


class ModelCard(Settings):
    """Users share this, so it names no slide or patient. `recipe` is None for another tool's features."""

    format: int = FORMAT
    task: TaskName
    classes: list[str]
    folds: int
    graph: GraphSettings
    model: ModelSettings
    recipe: Recipe | None
    encoder: str | None
    width: int
    max_patches: int
    seed: int
    familiar: Familiar
    fingerprints: list[str]

    @classmethod
    def read(cls, folder: Location) -> "ModelCard":
        if not (folder / CARD).exists():
            raise InputError(f"{folder} has no {CARD}. Give --model the model folder of a finished run.")
        try:
            fields = (folder / CARD).read_json()
            if fields.get("format", 0) > FORMAT:
                raise InputError(f"{folder} was saved by a later raygleason, in format {fields['format']}. Upgrade.")
            card = cls.model_validate(fields)
        except (ValueError, ValidationError) as error:
            raise InputError(f"{folder / CARD} is damaged. Copy the model again.") from error
        tuned = [folder / EXTRACTOR] if card.recipe and card.recipe.encoder.tuned_sha256 else []
        for file in [*card.fold_files(folder), *tuned]:
            if not file.exists():
                raise InputError(f"{file} is missing. Copy the whole model folder.")
        return card

    def fold_files(self, folder: Location) -> list[Location]:
        return [folder / f"fold-{fold}.safetensors" for fold in range(self.folds)]


def _distance(means: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square((means - centre) / spread), axis=-1))
