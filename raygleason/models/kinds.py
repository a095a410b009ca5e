"""The model for each `model.kind`, and the baselines. Each has `fit`, `predict`, `to_bytes` and `from_bytes`."""

from pkgutil import resolve_name
from typing import Any

from raygleason.config.schema import Config, PooledSettings
from raygleason.models.baselines.majority import MajorityModel
from raygleason.models.training_set import Fit, TrainingSet
from raygleason.training.checkpoints import Checkpoint

# By name, since torch-geometric is slow to import and only the graph model needs it
KINDS = {
    "patterns": "raygleason.models.patterns.model:PatternModel",
    "graph": "raygleason.models.graph.model:GraphModel",
    "pooled": "raygleason.models.baselines.pooled:PooledModel",
    "attention": "raygleason.models.baselines.attention:AttentionModel",
}
BASELINES = {"logistic": "pooled", "ridge": "pooled", "attention_mil": "attention"}


def model_class(kind: str) -> Any:
    return resolve_name(KINDS[kind])


def fit_baselines(
    slides: TrainingSet, config: Config, seed: list[int], device: str, checkpoint: Checkpoint
) -> dict[str, Fit]:
    """They get the model's own slides, inner splits and calibration. One that is the model itself is left out."""
    fits = {"majority": MajorityModel.fit(slides)}
    for name, kind in BASELINES.items():
        pooled = PooledSettings.model_validate({"estimator": name}) if kind == "pooled" else config.pooled
        if (kind, pooled) != (config.model.kind, config.pooled):
            theirs = config.model_copy(update={"pooled": pooled})
            fits[name] = model_class(kind).fit(slides, theirs, seed, device, checkpoint / name)
    return fits
