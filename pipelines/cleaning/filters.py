"""Judges a piece by how it moves."""

import numpy as np

from worldtrace.pipelines.cleaning.cuts import stops
from worldtrace.pipelines.cleaning.pieces import Piece
from worldtrace.pipelines.geo import METRES_PER_DEGREE, east_north_m
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.settings import Settings

KMH_PER_MPS = 3.6

_MOTORIZED_LABELS = frozenset({"car", "bus", "taxi", "truck", "motorcycle", "drive", "driving"})
_UNPOWERED_LABELS = frozenset({"walk", "walking", "run", "running", "hike", "hiking", "bike", "bicycle", "cycling"})
_CRUISE_WINDOW_S = 5
_DESTINATION_STOP_S = 60
_LOOP_CLOSES_WITHIN_M = 50
# Enclosed area over the squared diagonal of the bounds: 0.4 for a circle, 0 for a trip there and back.
_ONE_LAP, _SEVERAL_LAPS = 0.15, 0.75
_REVISIT_CELL_M, _REVISIT_AFTER_M = 40, 500


def judge(piece: Piece, speed_mps: np.ndarray, labels: set[str], settings: Settings) -> tuple[Reason, str] | None:
    """Why the piece is not kept, and the figures that say so. It has passed the test of `min_points`."""
    limits = settings.filters
    length_m = piece.steps_m.sum()
    east_m, north_m = _plane_m(piece)
    diagonal_m = np.hypot(east_m.max() - east_m.min(), north_m.max() - north_m.min())
    mean_kmh = length_m / piece.seconds[-1] * KMH_PER_MPS
    top_kmh = speed_mps.max() * KMH_PER_MPS
    if length_m < limits.min_length_m or diagonal_m < limits.min_length_m / 2:  # jitter at rest adds up to a length
        return (
            Reason.TOO_SHORT,
            f"{length_m:.0f} m long and {diagonal_m:.0f} m across; the least is {limits.min_length_m:g} m",
        )
    if top_kmh > limits.max_speed_kmh:
        return Reason.TOO_FAST, f"reaches {top_kmh:.0f} km/h; the limit is {limits.max_speed_kmh:g}"
    if mean_kmh < limits.min_mean_speed_kmh:
        return Reason.TOO_SLOW, f"mean of {mean_kmh:.2f} km/h; the least is {limits.min_mean_speed_kmh:g}"
    if limits.motorized_only:
        cruise_kmh = _cruise_mps(piece.seconds, east_m, north_m) * KMH_PER_MPS
        needed_kmh = limits.motorized_kmh * _label_factor(labels)
        if cruise_kmh < needed_kmh:
            return Reason.NOT_MOTORIZED, f"cruises at {cruise_kmh:.0f} km/h; a vehicle reaches {needed_kmh:.0f}"
    if limits.reject_loops and _circles(east_m, north_m, diagonal_m) and not _has_destination(piece, settings):
        return Reason.LOOP, f"circles for {length_m:.0f} m with no stop on the way"
    return None


def has_constant_speed(speed_mps: np.ndarray, step_s: np.ndarray, lon_e7: np.ndarray, lat_e7: np.ndarray) -> bool:
    """Whether nearly all speeds agree to within the rounding of the coordinates, as when a planner invents times."""
    if len(speed_mps) < 20:
        return False
    usual_mps = np.partition(speed_mps, len(speed_mps) // 2)[len(speed_mps) // 2]
    grain_e7 = 1 if (lat_e7 % 10).any() or (lon_e7 % 10).any() else 10
    tolerance_mps = grain_e7 * 1e-7 * METRES_PER_DEGREE / step_s + 0.002 * usual_mps
    return bool(usual_mps > 1 and (np.abs(speed_mps - usual_mps) <= tolerance_mps).mean() >= 0.95)


def is_curated(piece: Piece, settings: Settings) -> bool:
    """No sparse stretch, no long stop, and no return to a place passed earlier."""
    if np.diff(piece.seconds).max() > settings.enrich.curated_max_gap_s:
        return False
    if _stops(piece, settings, settings.enrich.curated_max_stop_s).any():
        return False
    east_m, north_m = _plane_m(piece)
    along_m = np.append(0, np.cumsum(piece.steps_m))
    for shift in (0, 0.5):  # two grids, as two near points may lie either side of a line of one
        cells = np.floor(east_m / _REVISIT_CELL_M + shift) * 2**20 + np.floor(north_m / _REVISIT_CELL_M + shift)
        order = np.argsort(cells, kind="stable")
        if ((np.diff(cells[order]) == 0) & (np.diff(along_m[order]) > _REVISIT_AFTER_M)).any():
            return False
    return True


def _plane_m(piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    return east_north_m(piece.lon[0], piece.lat[0], piece.lon, piece.lat)


def _stops(piece: Piece, settings: Settings, longer_than_s: int) -> np.ndarray:
    return stops(piece.seconds.astype(np.int64), piece.lon, piece.lat, settings.cuts.stop_radius_m, longer_than_s)


def _cruise_mps(seconds: np.ndarray, east_m: np.ndarray, north_m: np.ndarray) -> float:
    """The 95th percentile of the speed over a few seconds, which noise hardly raises."""
    later = np.minimum(np.searchsorted(seconds, seconds[:-1] + _CRUISE_WINDOW_S), len(seconds) - 1)
    speed_mps = np.hypot(east_m[later] - east_m[:-1], north_m[later] - north_m[:-1]) / (seconds[later] - seconds[:-1])
    rank = int(0.95 * len(speed_mps))
    return float(np.partition(speed_mps, rank)[rank])


def _label_factor(labels: set[str]) -> float:
    """A label is a hint: it moves the bar, and the speed still decides."""
    return (0.5 if labels & _MOTORIZED_LABELS else 1) * (1.7 if labels & _UNPOWERED_LABELS else 1)


def _circles(east_m: np.ndarray, north_m: np.ndarray, diagonal_m: float) -> bool:
    area_m2 = abs(np.dot(east_m[:-1], north_m[1:]) - np.dot(east_m[1:], north_m[:-1])) / 2
    closed = np.hypot(east_m[-1], north_m[-1]) <= _LOOP_CLOSES_WITHIN_M
    return bool(area_m2 > (_ONE_LAP if closed else _SEVERAL_LAPS) * diagonal_m**2)


def _has_destination(piece: Piece, settings: Settings) -> bool:
    away = np.hypot(*_plane_m(piece)) > 2 * _LOOP_CLOSES_WITHIN_M
    return bool((_stops(piece, settings, _DESTINATION_STOP_S) & away).any())
