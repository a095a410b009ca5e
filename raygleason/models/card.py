"""The model folder: every fold's model, and all else that grading a new slide needs."""

import hashlib
from typing import Any

from pydantic import Field, ValidationError

from raygleason.cohort.tasks import column_of
from raygleason.config.formats import with_format_1_defaults
from raygleason.config.schema import (
    GraphSettings,
    ModelSettings,
    PatternSettings,
    PooledSettings,
    Settings,
    TaskName,
    Threshold,
    Unit,
)
from raygleason.features.recipe import Recipe
from raygleason.labels.notation import parse_gleason
from raygleason.messages.errors import InputError
from raygleason.models.distribution import TrainingDistribution
from raygleason.storage.layout import ModelFiles
from raygleason.storage.location import Location

FORMAT = 3
GROUP_NAMES = ("benign", "3+3", "3+4", "4+3", "score 8", "scores 9 and 10")


class ModelCard(Settings):
    """Users share this, so it names no slide or patient. `recipe` is None for another tool's features."""

    format: int = FORMAT
    task: TaskName
    classes: list[str]
    folds: int
    graph: GraphSettings
    patterns: PatternSettings = PatternSettings()
    model: ModelSettings
    recipe: Recipe | None
    encoder: str | None
    width: int
    max_patches: int | None
    seed: int
    distribution: TrainingDistribution = Field(
        validation_alias="familiar", serialization_alias="familiar"
    )  # its name in saved files
    fingerprints: list[str]
    groups: list[int] | None = None
    """The grade groups that a pattern model has ground to predict."""
    # Format 1 has none of the rest.
    version: str | None = None
    pooled: PooledSettings = PooledSettings()
    unit: Unit = "slide"
    threshold: Threshold = Threshold()
    threshold_value: float | None = None
    checksums: dict[str, str] = {}
    slides_per_grade: dict[str, int] = {}
    slides_per_site: dict[str, int] = {}
    metrics: dict[str, Any] | None = None

    @classmethod
    def read(cls, model: ModelFiles) -> "ModelCard":
        if not model.card.exists():
            raise InputError(f"{model.root} has no {model.card.name}. Give --model the model folder of a finished run.")
        try:
            fields = model.card.read_json()
            if (format := fields.get("format", 0)) > FORMAT:
                raise InputError(f"{model.root} was saved by a later raygleason, in format {format}. Upgrade.")
            if format == 1:
                fields = with_format_1_defaults(fields)
                fields["recipe"] = fields["recipe"] and with_format_1_defaults(fields["recipe"])
            card = cls.model_validate(fields)
        except (ValueError, KeyError, AttributeError, ValidationError) as error:
            raise InputError(f"{model.card} is damaged. Copy the model again.") from error
        tuned = [model.extractor] if card.recipe and card.recipe.encoder.tuned_sha256 else []
        for file in [*map(model.fold, range(card.folds)), *tuned]:
            if not file.exists():
                raise InputError(f"{file} is missing. Copy the whole model folder.")
            if card.format > 1 and checksum(file.read()) != card.checksums.get(file.name):
                raise damaged(file)
        return card

    @property
    def trained_on_views(self) -> bool:
        return bool(self.metrics and self.metrics.get("trained_on_views"))

    @property
    def unseen_grades(self) -> list[str]:
        """The grade groups of which it was trained on no slide, as far as it recorded that."""
        seen = {parse_gleason(text).group for text in self.slides_per_grade if not column_of(self.task)}
        return [name for group, name in enumerate(GROUP_NAMES) if seen and group not in seen]


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def patient_fingerprint(barcode: str) -> str:
    """Only for a public id: a short private one could be found again from its hash."""
    return checksum(barcode.encode())[:32]


def damaged(file: Location) -> InputError:
    return InputError(f"{file} is damaged, or belongs to another model. Copy the whole model folder again.")
