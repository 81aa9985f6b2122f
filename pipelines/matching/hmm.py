"""Our engine: a hidden Markov model that skips outliers and leaves the roads where the trace does."""

import numpy as np

from worldtrace.pipelines.matching import placement, viterbi
from worldtrace.pipelines.matching.fixes import STEP, choose_steps, estimate_noise_m
from worldtrace.pipelines.matching.graph import RoadGraph
from worldtrace.pipelines.matching.heap import QUEUED
from worldtrace.pipelines.matching.model import make_model
from worldtrace.schemas.roads import MatchSettings

_MAX_LABELS = 1 << 18  # a search that needs more gives up


class HmmEngine:
    """Holds scratch space, so one thread uses it at a time."""

    def __init__(self, settings: MatchSettings) -> None:
        self._settings, self._model = settings, make_model(settings)
        self._labels, self._queue = np.empty(_MAX_LABELS, viterbi.LABEL), np.empty(_MAX_LABELS, QUEUED)
        self._found, self._nearest = np.empty(1 << 14, np.int32), np.empty(256)
        self._make_room(1 << 15)

    def _make_room(self, n_states: int) -> None:
        self._states, self._trails = np.empty(n_states, viterbi.STATE), np.empty(4 * n_states, np.int32)
        self._legs = np.empty(5 * n_states, placement.LEG)

    def place(self, graph: RoadGraph, fixes: np.ndarray) -> np.ndarray:
        """Give the fixes their places and confidences, and return the legs that those refer to."""
        arcs, index, model = graph.arcs, (graph.cell_heads, graph.cell_entries), self._model
        noise_m = float(self._settings.noise_m) or estimate_noise_m(
            arcs, *index, fixes, model, self._found, self._nearest
        )
        steps = np.empty(len(fixes), STEP)
        steps = steps[: choose_steps(fixes, noise_m, model, steps)]
        while True:
            scratch = self._states, self._trails, self._labels, self._queue, self._found
            n_states = viterbi.best_path(arcs, graph.turn_rules, *index, fixes, steps, noise_m, model, *scratch)
            if n_states > 0:
                break
            self._make_room(max(2 * len(self._states), 8 * len(steps)))
        states = self._states[:n_states]
        legs = self._legs[: placement.lay_legs(arcs, fixes, steps, states, self._trails, self._legs)]
        placement.rate_steps(arcs, steps, states)
        placement.place_fixes(arcs, fixes, steps, states, legs, noise_m, model["search_radius_m"])
        return legs
