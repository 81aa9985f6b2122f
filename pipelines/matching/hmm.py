"""Our engine: a hidden Markov model that skips outliers and leaves the roads where the trace does."""

import numpy as np

from worldtrace.pipelines.matching import placement, viterbi
from worldtrace.pipelines.matching.fixes import STEP, choose_steps
from worldtrace.pipelines.matching.graph import RoadGraph
from worldtrace.pipelines.matching.heap import QUEUED
from worldtrace.pipelines.matching.model import make_model
from worldtrace.schemas.roads import MatchSettings

_MAX_LABELS = 1 << 18  # a search that needs more gives up
_MAX_REPEATS, _REPEAT_ABOVE = 2, 1.4  # a trace that proves this much noisier than assumed is matched again
_MAX_NOISE_M = 30.0


class HmmEngine:
    """Holds scratch space, so one thread uses it at a time."""

    def __init__(self, settings: MatchSettings) -> None:
        self._settings, self._model = settings, make_model(settings)
        self._labels, self._queue = np.empty(_MAX_LABELS, viterbi.LABEL), np.empty(_MAX_LABELS, QUEUED)
        self._found = np.empty(1 << 14, np.int32)
        self._make_room(1 << 15)

    def _make_room(self, n_states: int) -> None:
        self._states, self._trails = np.empty(n_states, viterbi.STATE), np.empty(4 * n_states, np.int32)
        self._legs = np.empty(5 * n_states, placement.LEG)

    def place(self, graph: RoadGraph, fixes: np.ndarray) -> np.ndarray:
        """Give the fixes their places and confidences, and return the legs that those refer to."""
        noise_m = float(self._settings.noise_m or self._model["min_noise_m"])
        steps, states = self._search(graph, fixes, noise_m)
        for _ in range(0 if self._settings.noise_m else _MAX_REPEATS):
            found_m = self._model["noise_factor"] * viterbi.measure_noise_m(graph.arcs, fixes, steps, states, noise_m)
            if found_m < _REPEAT_ABOVE * noise_m:
                break
            noise_m = min(found_m, _MAX_NOISE_M)
            steps, states = self._search(graph, fixes, noise_m)
        legs = self._legs[: placement.lay_legs(graph.arcs, fixes, steps, states, self._trails, self._legs)]
        placement.rate_steps(graph.arcs, steps, states)
        placement.place_fixes(graph.arcs, fixes, steps, states, legs, noise_m, steps[0]["radius_m"])
        return legs

    def _search(self, graph: RoadGraph, fixes: np.ndarray, noise_m: float) -> tuple[np.ndarray, np.ndarray]:
        roads = graph.arcs, graph.turn_rules, graph.cell_heads, graph.cell_entries
        while True:
            steps = np.empty(len(fixes), STEP)
            steps = steps[: choose_steps(fixes, noise_m, self._model, steps)]
            scratch = self._states, self._trails, self._labels, self._queue, self._found
            if (n_states := viterbi.best_path(*roads, fixes, steps, noise_m, self._model, *scratch)) > 0:
                return steps, self._states[:n_states]
            self._make_room(max(2 * len(self._states), 8 * len(steps)))
