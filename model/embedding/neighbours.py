"""How far a track strays from the ways that other tracks take."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from worldtrace.model.embedding.resampling import by_distance, smoothed
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.geo import cartesian_m

_STEP_M, _CELL_M = 30.0, 70.0
_CELL_BITS = 20  # for each axis
_REACH_STEPS = 40  # within which a busy way must lie, before and after
_STRETCH_STEPS = 14  # a shorter excursion counts for less


def _cells(route: Tracks) -> np.ndarray:
    """Each point's cube in two grids, since two near points may lie either side of a face of one."""
    scaled = cartesian_m(route.lon, route.lat) / _CELL_M + 2 ** (_CELL_BITS - 1)
    keys = [(scaled + grid / 2).astype(np.int64) @ 2 ** (1 + _CELL_BITS * np.arange(3)) + grid for grid in (0, 1)]
    return np.array(keys)


def _visits(tracks: Tracks) -> np.ndarray:
    """The cells, once for each track that passes through them."""
    route = by_distance(smoothed(tracks), _STEP_M)
    cells, owners = _cells(route).ravel(), np.tile(route.owners, 2)
    order = np.argsort(cells, kind="stable")
    cells, owners = cells[order], owners[order]
    return cells[(np.diff(cells, prepend=-1) != 0) | (np.diff(owners, prepend=-1) != 0)]


class BeatenWays:
    """How many tracks pass through each place. Memory grows with the ground covered, not with the tracks."""

    def __init__(self, batches: Iterable[Tracks]) -> None:
        self._cells = self._counts = np.empty(0, np.int64)
        waiting: list[np.ndarray] = []
        for tracks in batches:
            waiting.append(_visits(tracks))
            if sum(map(len, waiting)) > len(self._cells):  # so the merging costs no more than the reading
                self._add(waiting)
                waiting = []
        self._add(waiting)

    def _add(self, visits: list[np.ndarray]) -> None:
        cells = np.concatenate([self._cells, *visits])
        counts = np.pad(self._counts, (0, len(cells) - len(self._counts)), constant_values=1)
        self._cells, index = np.unique(cells, return_inverse=True)
        self._counts = np.bincount(index, counts).astype(np.int64)

    def straying(self, tracks: Tracks) -> np.ndarray:
        """For tracks that were counted: how much emptier their emptiest stretch is than the ways either side of it."""
        route = by_distance(smoothed(tracks), _STEP_M)
        found = np.minimum(np.searchsorted(self._cells, _cells(route)), len(self._cells) - 1)
        slots = np.arange(len(route.lon)) + route.owners * _REACH_STEPS  # with zeros between tracks
        traffic, dips = np.zeros((2, slots[-1] + 1))
        traffic[slots] = np.log(self._counts[found].max(0))
        origins = _REACH_STEPS // 2, -_REACH_STEPS // 2
        rim = np.minimum(*(maximum_filter1d(traffic, _REACH_STEPS + 1, mode="constant", origin=at) for at in origins))
        dips[slots] = ((rim - traffic) * np.exp(-traffic / 2))[slots]
        worst = np.maximum.reduceat(uniform_filter1d(dips, _STRETCH_STEPS, mode="constant")[slots], route.offsets[:-1])
        return (worst / 2).round(4).clip(0)
