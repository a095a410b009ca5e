"""Everything that shaped a set of embeddings."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, model_validator

from raygleason.config.formats import with_format_1_defaults, with_format_2_defaults
from raygleason.config.schema import Colour, Config, Robustness, Selection, Settings, Tiling
from raygleason.encoders.identity import EncoderId

if TYPE_CHECKING:
    import pandas as pd

PATCH_SECTIONS = ("tiling", "selection", "colour", "robustness")


class Recipe(Settings):
    seed: int
    tiling: Tiling
    selection: Selection
    colour: Colour
    robustness: Robustness
    encoder: EncoderId

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, values: Any) -> Any:
        return with_format_2_defaults(values)

    @classmethod
    def of(cls, config: Config, encoder: EncoderId) -> "Recipe":
        return cls(seed=config.seed, encoder=encoder, **{name: getattr(config, name) for name in PATCH_SECTIONS})

    @property
    def sections(self) -> dict[str, Settings]:
        """The recipe as sections of a config."""
        return {name: getattr(self, name) for name in PATCH_SECTIONS} | {"encoder": self.encoder.settings}

    @property
    def label(self) -> str:
        """All that an exported file says of how it was made. A model refuses files with another label."""
        smoothing = self.robustness.smoothing
        return self.encoder.label + (f"-smooth{smoothing:g}" if smoothing else "")

    @property
    def content(self) -> tuple[object, ...]:
        """Embeddings are comparable when this is equal. Views lie beside them, and change none."""
        robustness = self.robustness.model_dump(exclude={"views"})
        return self.tiling, self.selection, self.colour, robustness, self.encoder.content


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
    def _from_earlier_formats(cls, values: Any) -> Any:
        if not isinstance(values["config"], dict):
            return values
        if "kind" not in values["config"]["model"]:
            values = values | {name: with_format_1_defaults(values[name]) for name in ("config", "recipe")}
        return values | {"config": with_format_2_defaults(values["config"])}
