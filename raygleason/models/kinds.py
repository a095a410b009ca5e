"""The model for each `model.kind`. Each has `build_graph`, `fit`, `predict`, `to_bytes` and `from_bytes`."""

from typing import Any

from raygleason.models.graph.model import GraphModel
from raygleason.models.patterns.model import PatternModel

KINDS: dict[str, Any] = {"patterns": PatternModel, "graph": GraphModel}
