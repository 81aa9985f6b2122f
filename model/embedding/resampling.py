"""Tracks at even steps of time or of distance, so that two recordings of one trip come out alike."""

import numpy as np

from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.geo import distance_m, wrap_degrees

_STEP_S = 10.0
_MOST_POINTS_PER_FIX = 16  # or fixes a day apart would fill the memory
_TAPS = np.linspace(-0.8, 0.8, 5)
_JITTER_M = 15.0


def _running_sums(tracks: Tracks, steps: np.ndarray) -> np.ndarray:
    """Of a value for each pair of neighbouring points, from zero at the start of each track."""
    steps = np.append(0, steps)
    steps[tracks.offsets[:-1]] = 0
    sums = np.cumsum(steps)
    return sums - sums[tracks.offsets[:-1]].repeat(tracks.lengths)


class Ruler:
    """Finds the points at given shares, from 0 to 1, of a measure that rises along each track."""

    def __init__(self, tracks: Tracks, steps: np.ndarray) -> None:
        along, first_lon = _running_sums(tracks, steps), tracks.lon[tracks.offsets[:-1]].repeat(tracks.lengths)
        self.totals = along[tracks.offsets[1:] - 1]
        self._marks = 2 * tracks.owners + along / self.totals.repeat(tracks.lengths)
        self._values = first_lon + _running_sums(tracks, wrap_degrees(np.diff(tracks.lon))), tracks.lat, tracks.seconds

    @staticmethod
    def of_time(tracks: Tracks) -> Ruler:
        return Ruler(tracks, np.diff(tracks.seconds))

    @staticmethod
    def of_distance(tracks: Tracks) -> Ruler:
        """For smoothed tracks. Short steps count for less, so that wandering at a standstill adds little."""
        steps_m = distance_m(tracks.lon[:-1], tracks.lat[:-1], tracks.lon[1:], tracks.lat[1:])
        return Ruler(tracks, steps_m**3 / (steps_m**2 + _JITTER_M**2) + 1e-3)

    def at(self, owner: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Longitude, which runs on past the antimeridian, latitude and seconds."""
        marks = 2 * owner + shares
        lon, lat, seconds = (np.interp(marks, self._marks, values) if marks.size else marks for values in self._values)
        return lon, lat, seconds


def _even_shares(n_steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    owner = np.repeat(np.arange(len(n_steps)), n_steps + 1)
    return owner, ranges(np.zeros_like(n_steps), n_steps + 1) / n_steps[owner]


def _count_steps(totals: np.ndarray, step: float, tracks: Tracks) -> np.ndarray:
    return np.clip(np.rint(totals / step), 1, _MOST_POINTS_PER_FIX * tracks.lengths).astype(np.int64)


def smoothed(tracks: Tracks) -> Tracks:
    """A point about every ten seconds: the mean position over the step around it."""
    clock = Ruler.of_time(tracks)
    n_steps = _count_steps(clock.totals, _STEP_S, tracks)
    owner, shares = _even_shares(n_steps)
    reach = np.minimum(0.5 / n_steps[owner], np.minimum(shares, 1 - shares))
    lon, lat, seconds = (taps.mean(1) for taps in clock.at(owner[:, None], shares[:, None] + reach[:, None] * _TAPS))
    return Tracks(lon, lat, seconds, offsets_of(n_steps + 1))


def by_distance(even: Tracks, step_m: float) -> Tracks:
    """Smoothed tracks with a point about every `step_m`."""
    path = Ruler.of_distance(even)
    n_steps = _count_steps(path.totals, step_m, even)
    return Tracks(*path.at(*_even_shares(n_steps)), offsets_of(n_steps + 1))
