"""Matches one trace at a time on tiles of roads."""

from itertools import pairwise

import numpy as np

from worldtrace.pipelines.matching import placement, viterbi
from worldtrace.pipelines.matching.fixes import FIX, STEP, choose_steps, estimate_noise_m, fill_fixes, has_map
from worldtrace.pipelines.matching.graph import RoadGraph
from worldtrace.pipelines.matching.heap import QUEUED
from worldtrace.pipelines.matching.model import make_model
from worldtrace.pipelines.matching.result import Match
from worldtrace.pipelines.roads.tiles import E7
from worldtrace.schemas.roads import MatchSettings

_MAX_LABELS = 1 << 18  # a search that needs more gives up


class Matcher:
    """Holds scratch space, so one thread uses it at a time."""

    def __init__(self, settings: MatchSettings) -> None:
        self._settings, self._model = settings, make_model(settings)
        self._labels, self._queue = np.empty(_MAX_LABELS, viterbi.LABEL), np.empty(_MAX_LABELS, QUEUED)
        self._found, self._nearest = np.empty(1 << 14, np.int32), np.empty(256)
        self._make_room(1 << 15)

    def _make_room(self, n_states: int) -> None:
        self._states, self._trails = np.empty(n_states, viterbi.STATE), np.empty(4 * n_states, np.int32)
        self._legs = np.empty(5 * n_states, placement.LEG)
        self._route_arcs, self._route_ends = np.empty(6 * n_states, np.int64), np.empty(n_states, np.int64)

    def has_map(self, graph: RoadGraph, lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> bool:
        fixes = np.empty(len(lon), FIX)
        fill_fixes(lon, lat, seconds, fixes)
        return has_map(graph.arcs, graph.cell_heads, graph.cell_entries, fixes, self._found)

    def match(
        self, graph: RoadGraph, lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray, slots: np.ndarray
    ) -> Match:
        """Fix `i` becomes entry `slots[i]` of the result, and the entries between fixes follow the route."""
        fixes = np.empty(len(lon), FIX)
        fill_fixes(lon, lat, seconds, fixes)
        legs = self._place(graph, fixes)
        if not len(legs):
            return Match.nowhere(slots[-1] + 1)
        placement.make_monotonic(fixes, np.empty(len(fixes), placement.POOL))
        points, way_id = np.full((4, slots[-1] + 1), np.nan), np.full(slots[-1] + 1, -1)
        points[3] = 0
        placement.write_points(graph.arcs, fixes, legs, slots, points, way_id)
        n_routes = placement.write_routes(
            graph.arcs, fixes, legs, self._model["end_slack_m"], self._route_arcs, self._route_ends
        )
        ends = [0, *self._route_ends[:n_routes].tolist()]
        arcs = self._route_arcs[: ends[-1]]
        nodes, line = graph.arcs["node_id"][arcs], np.empty((len(arcs), 2))
        line[:, 0], line[:, 1] = graph.arcs["lon_e7"][arcs], graph.arcs["lat_e7"][arcs]
        line /= E7
        routes, lines = ([values[start:end] for start, end in pairwise(ends)] for values in (nodes, line))
        return Match(points[0], points[1], way_id, points[2], points[3], routes, lines)

    def _place(self, graph: RoadGraph, fixes: np.ndarray) -> np.ndarray:
        """Give the fixes their places and confidences, and return the legs that those refer to."""
        arcs, index, model = graph.arcs, (graph.cell_heads, graph.cell_entries), self._model
        noise_m = self._settings.noise_m or max(
            model["min_noise_m"],
            model["noise_factor"] * estimate_noise_m(arcs, *index, fixes, self._found, self._nearest),
        )
        steps = np.empty(len(fixes), STEP)
        steps = steps[: choose_steps(fixes, noise_m, model, steps)]
        while True:
            scratch = self._states, self._trails, self._labels, self._queue, self._found
            if (
                n_states := viterbi.best_path(arcs, graph.turn_rules, *index, fixes, steps, noise_m, model, *scratch)
            ) > 0:
                break
            self._make_room(max(2 * len(self._states), 8 * len(steps)))
        states = self._states[:n_states]
        legs = self._legs[: placement.lay_legs(arcs, fixes, steps, states, self._trails, self._legs)]
        placement.rate_steps(arcs, steps, states)
        placement.place_fixes(arcs, fixes, steps, states, legs, noise_m, self._settings.search_radius_m)
        return legs
