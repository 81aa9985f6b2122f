"""WorldTrace: raw GPS recordings to a map-matched trajectory lake, and models trained from it."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from worldtrace.model.classification.classifier import load_classifier as load_classifier
    from worldtrace.model.dataset import TrajectoryDataset as TrajectoryDataset
    from worldtrace.model.embedding.search import Embeddings as Embeddings
    from worldtrace.model.generation.generator import load_generator as load_generator
    from worldtrace.model.inference import load_model as load_model
    from worldtrace.pipelines.matching.network import RoadNetwork as RoadNetwork
    from worldtrace.pipelines.sources.gpx import read_gpx as read_gpx

# Every way in passes here before Sedona or Great Expectations can send a usage ping.
os.environ.setdefault("SCARF_NO_ANALYTICS", "true")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")

_HOMES = {
    "Embeddings": "model.embedding.search",
    "RoadNetwork": "pipelines.matching.network",
    "TrajectoryDataset": "model.dataset",
    "load_classifier": "model.classification.classifier",
    "load_generator": "model.generation.generator",
    "load_model": "model.inference",
    "read_gpx": "pipelines.sources.gpx",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Load Arrow, Numba and torch only when a name needs them."""
    if name not in _HOMES:
        raise AttributeError(f"module 'worldtrace' has no attribute {name!r}")
    return getattr(importlib.import_module(f"worldtrace.{_HOMES[name]}"), name)
