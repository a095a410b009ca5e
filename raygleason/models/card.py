"""The model folder: every fold's model, and all else that grading a new slide needs."""

from pydantic import Field, ValidationError

from raygleason.config.formats import with_format_1_defaults
from raygleason.config.schema import GraphSettings, ModelSettings, PatternSettings, Settings, TaskName
from raygleason.features.recipe import Recipe
from raygleason.messages.errors import InputError
from raygleason.models.distribution import TrainingDistribution
from raygleason.storage.layout import ModelFiles

FORMAT = 2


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
        except (ValueError, KeyError, ValidationError) as error:
            raise InputError(f"{model.card} is damaged. Copy the model again.") from error
        tuned = [model.extractor] if card.recipe and card.recipe.encoder.tuned_sha256 else []
        for file in [*map(model.fold, range(card.folds)), *tuned]:
            if not file.exists():
                raise InputError(f"{file} is missing. Copy the whole model folder.")
        return card
