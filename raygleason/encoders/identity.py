"""An encoder's files in memory, and the name and key that its embeddings go by."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raygleason.config.encoder_recipes import BACKBONES, recipe_in_use
from raygleason.config.schema import EncoderSettings, Settings
from raygleason.storage.location import digest

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
TUNED = "tuned.safetensors"


class EncoderId(Settings):
    """Enough to fetch the very same encoder again, and to know it."""

    settings: EncoderSettings
    sha256: str
    tuned_sha256: str | None = None

    @property
    def label(self) -> str:
        """All that an exported file says of its encoder, so each way of running one model has a label of its own."""
        settings = self.settings
        name = Path(settings.name).name if Path(settings.name).is_absolute() else settings.name
        name = recipe.name if (recipe := recipe_in_use(settings)) else name
        name += f"-layer{layer}" if (layer := pooled_layer(settings)) else ""
        if settings.recipe_version > 1 and settings.name not in BACKBONES:  # those run alike in every version
            name += f"-recipe{settings.recipe_version}"
        name += f"-{digest(settings.given_recipe)[:8]}" if settings.given_recipe else ""
        name += "-int8" * (settings.precision == "int8")
        return f"{name}-tuned-{self.tuned_sha256[:8]}" if self.tuned_sha256 else name

    @property
    def origin(self) -> str:
        """For a paper's methods. It names no local path."""
        settings, recipe = self.settings, recipe_in_use(self.settings)
        source = BACKBONES.get(settings.name) or (recipe.title if recipe else settings.name)
        source = "a local file" if settings.weights or Path(source).is_absolute() else source
        return (
            source
            + (f" at revision {settings.revision[:12]}" if settings.revision else "")
            + f", SHA-256 {self.sha256[:12]}"
        )

    @property
    def content(self) -> tuple[object, ...]:
        """What shapes the embeddings, wherever the files lie."""
        return self.label, self.sha256, sorted(self.settings.options.items()), self.settings.precision


@dataclass(frozen=True)
class Weights:
    """Files are byte arrays, which cross Ray's object store without a copy."""

    id: EncoderId
    files: dict[str, np.ndarray]

    def json(self, name: str) -> dict[str, Any]:
        """Empty for a file that the model does not have."""
        return json.loads(self.files[name].tobytes()) if name in self.files else {}

    def with_tuning(self, tuned: bytes) -> "Weights":
        tuned_id = self.id.model_copy(update={"tuned_sha256": hashlib.sha256(tuned).hexdigest()})
        return Weights(tuned_id, self.files | {TUNED: np.frombuffer(tuned, np.uint8)})


def pooled_layer(settings: EncoderSettings) -> int | None:
    """The stage at which a ResNet is cut short, if it is. No other network has one."""
    is_resnet = settings.name in BACKBONES and settings.name.startswith("resnet")
    return settings.layer if is_resnet and settings.layer < 4 else None
