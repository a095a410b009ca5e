"""Settings that 0.1.0 saved or that its users wrote, which had no `model.kind` and no `patterns` model."""

from collections.abc import Iterable, Mapping
from typing import Any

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


def with_format_1_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """A saved config, recipe or model card, with what format 1 meant by the settings that it did not have."""
    meant = {"model": {"kind": "graph"}, "tiling": {"pad": False}, "encoder": {"layer": 4}}
    result = dict(values)
    for section in (name for name in meant if isinstance(values.get(name), dict)):
        if "settings" in values[section]:  # a recipe's encoder
            result[section] = values[section] | {"settings": meant[section] | values[section]["settings"]}
        else:
            result[section] = meant[section] | values[section]
    return result
