"""An anomaly score: hide a track's oddest spots from the model, and compare its answers with what was recorded.

Simple geometry chooses the spots, so the model is asked about a few in each track, however long. A detour's score adds
that of a network which reads the whole route.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from worldtrace.model.embedding.detours import STEP_M, likeliest_detours
from worldtrace.model.embedding.resampling import by_distance, smoothed
from worldtrace.model.tracks import Tracks
from worldtrace.model.windows import at_most_1_hz
from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.geo import distance_m, east_north_m
from worldtrace.pipelines.kernels import allocating_kernel

Locate = Callable[[Tracks, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # as `Model.locate`

_CONTEXT_FIXES = 8  # shown on a side of what is hidden
_CRUISE_MPS = 10.0
_FEWEST_STEPS, _MOST_STEPS = 6, 80  # of a detour
_HEADING_STEPS = 2
_ASKED_SHARES = np.array([0.25, 0.5, 0.75])
_ODDS_WEIGHT, _WASTE_WEIGHT = 0.28, 0.6  # so that ordinary driving seldom scores over 1


class Anomalies(NamedTuple):
    """An entry for each track: its score, and the kind and time of its oddest spot."""

    score: np.ndarray
    kind: np.ndarray  # indices into `ANOMALY_KINDS`
    seconds: np.ndarray


def anomalies(tracks: Tracks, locate: Locate) -> Anomalies:
    tracks = tracks.where(at_most_1_hz(tracks))
    route = by_distance(smoothed(tracks), STEP_M)
    (jump, fix), (log_odds, detour_s) = _jumps(tracks, locate), likeliest_detours(route)
    detour = _ODDS_WEIGHT * np.logaddexp(0, log_odds / 2 + 1) + _WASTE_WEIGHT * _wastes(route, locate)
    is_detour = detour > jump
    return Anomalies(
        np.maximum(jump, detour), is_detour.astype(np.int8), np.where(is_detour, detour_s, tracks.seconds[fix])
    )


@register_jitable
def _between(tracks: Tracks, start: Any, end: Any) -> Any:
    east_m, north_m = east_north_m(tracks.lon[start], tracks.lat[start], tracks.lon[end], tracks.lat[end])
    return east_m + 1j * north_m


@register_jitable
def _rare_miss_m(step_s: Any) -> Any:
    return 70 + 6 * step_s * np.sqrt(step_s)


@allocating_kernel
def _most_abrupt(tracks: Tracks) -> np.ndarray:
    """For each track, the fix that ends the step whose velocity is least like that of either neighbour."""
    fixes = tracks.offsets[:-1] + 1
    for track in range(len(fixes)):
        most, before, change_before, step_before_s = -1.0, 0j, np.inf, 0.0
        first, end = tracks.offsets[track], tracks.offsets[track + 1]
        for fix in range(first + 1, end + 1):
            change, step_s = np.inf, 0.0
            if fix < end:
                step_s = tracks.seconds[fix] - tracks.seconds[fix - 1]
                velocity = _between(tracks, fix - 1, fix) / step_s
                change, before = abs(velocity - before) if fix > first + 1 else np.inf, velocity
            if fix > first + 1:
                abruptness = min(change, change_before) * step_before_s / _rare_miss_m(step_before_s)
                if abruptness > most:
                    most, fixes[track] = abruptness, fix - 1
            change_before, step_before_s = change, step_s
    return fixes


def _jumps(tracks: Tracks, locate: Locate) -> tuple[np.ndarray, np.ndarray]:
    """A jump is a step that the model foresees neither from before it nor, backwards, from after it."""
    fix = _most_abrupt(tracks)
    n_before, n_after = np.minimum([fix - tracks.offsets[:-1], tracks.offsets[1:] - fix], _CONTEXT_FIXES)
    hidden, starts, n_shown = np.array([fix, fix - 1]), np.array([fix - n_before, fix]), np.array([n_before, n_after])
    misses_m, is_asked = np.full(hidden.shape, np.inf), n_shown > 1
    hidden, shown = hidden[is_asked], tracks.gather(ranges(starts[is_asked], n_shown[is_asked]), n_shown[is_asked])
    answers = locate(shown, tracks.seconds[hidden], np.arange(len(hidden) + 1))
    misses_m[is_asked] = distance_m(*answers, tracks.lon[hidden], tracks.lat[hidden])
    miss_m = np.where(is_asked.any(0), misses_m.min(0), 0)
    return miss_m / _rare_miss_m(tracks.seconds[fix] - tracks.seconds[fix - 1]), fix


@register_jitable
def _waste(length_m: Any, needed_m: Any) -> Any:
    return (length_m - needed_m) / (length_m + 500)


@allocating_kernel
def _most_roundabout(route: Tracks) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each track, the first and last point of the stretch that wastes most, its length, and its weight.

    The weight is greatest where the track was heading for the stretch's end and goes on that way, unlike at a U-turn.
    """
    n_tracks = len(route.offsets) - 1
    starts, ends = route.offsets[:-1].copy(), route.offsets[:-1].copy()
    lengths_m, weights = np.zeros(n_tracks), np.zeros(n_tracks)
    place, along_m = np.zeros(len(route.lon), np.complex128), np.zeros(len(route.lon))
    for track in range(n_tracks):
        first, last, most = route.offsets[track], route.offsets[track + 1] - 1, 0.0
        for point in range(first + 1, last + 1):
            step = _between(route, point - 1, point)
            place[point], along_m[point] = place[point - 1] + step, along_m[point - 1] + abs(step)
        for start in range(first + 1, last):
            for end in range(start + _FEWEST_STEPS, min(start + _MOST_STEPS + 1, last), 2):
                chord, length_m = place[end] - place[start], along_m[end] - along_m[start]
                waste = _waste(length_m, np.sqrt(chord.real**2 + chord.imag**2))
                if waste > most:
                    before = place[start] - place[max(start - _HEADING_STEPS, first)]
                    after = place[min(end + _HEADING_STEPS, last)] - place[end]
                    entering, leaving = before * chord.conjugate(), after * chord.conjugate()
                    cosine = min(entering.real / (abs(entering) + 1e-6), leaving.real / (abs(leaving) + 1e-6))
                    weight = 0.4 + 0.6 * max(cosine, 0.0) ** 2
                    if waste * weight > most:
                        most, lengths_m[track], weights[track] = waste * weight, length_m, weight
                        starts[track], ends[track] = start, end
    return starts, ends, lengths_m, weights


def _around(tracks: Tracks, owner: np.ndarray, start: np.ndarray, end: np.ndarray) -> Tracks:
    """What the model is shown: some points up to `start`, and some from `end`."""
    counts = np.minimum([start + 1 - tracks.offsets[owner], tracks.offsets[owner + 1] - end], _CONTEXT_FIXES)
    return tracks.gather(ranges(np.column_stack([start + 1 - counts[0], end]).ravel(), counts.T.ravel()), counts.sum(0))


def _wastes(route: Tracks, locate: Locate) -> np.ndarray:
    """How much longer a stretch is than the model's way between its ends. The route is driven evenly, with no stops."""
    starts, ends, lengths_m, weights = _most_roundabout(route)
    scores, asked = np.zeros(route.n_tracks), np.flatnonzero(weights)
    start, end, step_s = starts[asked], ends[asked], STEP_M / _CRUISE_MPS
    shown = _around(route._replace(seconds=np.arange(len(route.lon)) * step_s), asked, start, end)
    at = (start[:, None] + (end - start)[:, None] * _ASKED_SHARES) * step_s
    answers = locate(shown, at.ravel(), np.arange(len(at) + 1) * len(_ASKED_SHARES))
    lon, lat = (
        np.column_stack([route[axis][start], answers[axis].reshape(at.shape), route[axis][end]]) for axis in (0, 1)
    )
    needed_m = distance_m(lon[:, :-1], lat[:, :-1], lon[:, 1:], lat[:, 1:]).sum(1)
    scores[asked] = _waste(lengths_m[asked], needed_m) * weights[asked]
    return scores
