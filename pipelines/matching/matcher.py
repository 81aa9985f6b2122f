"""Runs the chosen engine on one trace, and writes its answer in the form that all engines share."""

from itertools import pairwise
from typing import Protocol

import numpy as np

from worldtrace.pipelines.matching import placement
from worldtrace.pipelines.matching.graph import RoadGraph
from worldtrace.pipelines.matching.hmm import HmmEngine
from worldtrace.pipelines.matching.result import Match
from worldtrace.schemas.roads import MatchSettings


class Engine(Protocol):
    def place(self, graph: RoadGraph, fixes: np.ndarray) -> np.ndarray:
        """Set `route_m` and `confidence` of the fixes that it matches, and return the legs of their routes."""


def make_engine(settings: MatchSettings) -> Engine:
    """Raises `ModuleNotFoundError` if the engine's extra is missing."""
    if settings.engine == "hmm":
        return HmmEngine(settings)
    from worldtrace.pipelines.matching.fmm import FmmEngine

    return FmmEngine(settings)


def match_fixes(engine: Engine, graph: RoadGraph, fixes: np.ndarray, slots: np.ndarray) -> Match:
    """Fix `i` becomes entry `slots[i]` of the result, and the entries between fixes follow the route."""
    legs, n_points = engine.place(graph, fixes), slots[-1] + 1
    if not len(legs):
        return Match.nowhere(n_points)
    placement.make_monotonic(fixes, np.empty(len(fixes), placement.POOL))
    points, way_id = np.empty((4, n_points)), np.empty(n_points, np.int64)
    placement.write_points(graph.arcs, fixes, legs, slots, points, way_id)
    nodes, line, ends = np.empty(2 * len(legs), np.int64), np.empty((2 * len(legs), 2)), np.zeros(len(legs) + 1, int)
    n_routes = placement.write_routes(graph.arcs, fixes, legs, nodes, line, ends[1:])
    spans = [slice(*span) for span in pairwise(ends[: n_routes + 1].tolist())]
    routes, lines = [nodes[span] for span in spans], [line[span] for span in spans]
    return Match(points[0], points[1], way_id, points[2], points[3], routes, lines)
