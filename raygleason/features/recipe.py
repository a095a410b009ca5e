"""Everything that shaped a set of embeddings."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, model_validator

from raygleason.config.formats import with_format_1_defaults
from raygleason.config.schema import Colour, Config, Selection, Settings, Tiling
from raygleason.encoders.identity import EncoderId

if TYPE_CHECKING:
    import pandas as pd


class Recipe(Settings):
    seed: int
    tiling: Tiling
    selection: Selection
    colour: Colour
    encoder: EncoderId

    @classmethod
    def of(cls, config: Config, encoder: EncoderId) -> "Recipe":
        return cls(
            seed=config.seed, tiling=config.tiling, selection=config.selection, colour=config.colour, encoder=encoder
        )

    @property
    def sections(self) -> dict[str, Settings]:
        """The recipe as sections of a config."""
        encoder = self.encoder.settings
        return {"tiling": self.tiling, "selection": self.selection, "colour": self.colour, "encoder": encoder}

    @property
    def content(self) -> tuple[object, ...]:
        """Embeddings are comparable when this is equal."""
        return self.tiling, self.selection, self.colour, self.encoder.content


class FinetunePatients(Settings):
    """Whom a fine-tuned extractor was trained on. No model that uses it may score them."""

    patients: list[str] = []
    slides: list[str] = []
    fingerprints: list[str] = []

    def among(self, slides: "pd.DataFrame") -> "pd.Series":
        """Which of these slides are theirs, by id, by patient or, if the table has it, by content."""
        found = slides["slide_id"].isin(self.slides) | slides["patient_id"].isin(self.patients)
        return found | slides["fingerprint"].isin(self.fingerprints) if "fingerprint" in slides else found


class Provenance(Settings):
    """Kept beside the embeddings."""

    config: Config
    recipe: Recipe
    finetune_patients: FinetunePatients = Field(
        FinetunePatients(), validation_alias="tutors", serialization_alias="tutors"
    )  # its name in saved files

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        if isinstance(values["config"], dict) and "kind" not in values["config"]["model"]:
            return values | {name: with_format_1_defaults(values[name]) for name in ("config", "recipe")}
        return values
