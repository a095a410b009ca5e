"""Settings that earlier releases saved. Format 1 had no `model.kind`, and format 2 no `robustness`."""

from collections.abc import Iterable, Mapping
from typing import Any

from raygleason.config.encoder_recipes import BACKBONES, recipe_named
from raygleason.config.schema import NO_ROBUSTNESS

GRAPH_ONLY = {
    *("graph.metric", "graph.threshold", "graph.neighbours", "cv.paper_protocol"),
    *("train.batch_size", "train.learning_rate", "train.weight_decay", "train.stopping"),
}


def graph_only(settings: Iterable[tuple[str, Any]]) -> list[str]:
    """Those of these dotted keys that only `model.kind=graph` has a use for."""
    return [
        key
        for key, value in settings
        if key in GRAPH_ONLY
        or (key.startswith("model.") and key != "model.kind")
        or (key == "graph.edges" and value in ("knn", "threshold"))
    ]


def with_format_2_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """A saved config or recipe, with what formats 1 and 2 meant by having no `robustness`."""
    return {"robustness": NO_ROBUSTNESS.model_dump(), **values}


def with_format_1_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """A saved config, recipe or model card, with what format 1 meant by the settings that it did not have."""
    result = dict(values)
    for section, meant in {"model": {"kind": "graph"}, "tiling": {"pad": False}, "labels": {"level": "slide"}}.items():
        if isinstance(values.get(section), dict):
            result[section] = meant | values[section]
    if isinstance(encoder := values.get("encoder"), dict):
        in_recipe = "settings" in encoder
        result["encoder"] = encoder | {"settings": _encoder(encoder["settings"])} if in_recipe else _encoder(encoder)
    return result


def _encoder(settings: dict[str, Any]) -> dict[str, Any]:
    """An encoder that a run saved is loaded as it was then. One that a user wrote gets today's recipe."""
    name, weights = str(settings.get("name")), settings.get("weights")
    # A run wrote every key, and where it found the weights. It knew no short names.
    is_located = weights or settings.get("revision") or name.startswith("/") or "://" in name
    is_saved = is_located and {"revision", "options", "precision"} <= settings.keys()
    is_short = "/" not in name and recipe_named(name)
    is_unchanged = name in BACKBONES and not weights
    return {"layer": 4} | ({"recipe_version": 1} if is_saved and not is_short and not is_unchanged else {}) | settings
