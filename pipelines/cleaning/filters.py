"""Judges a piece by how it moves."""

import numpy as np

from worldtrace.pipelines.cleaning.pieces import Piece
from worldtrace.pipelines.geo import METRES_PER_DEGREE, distance_m, east_north_m
from worldtrace.pipelines.kernels import allocating_kernel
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


def judge(piece: Piece, speed_mps: np.ndarray, labels: set[str], settings: Settings) -> tuple[Reason, str] | None:
    """Why the piece is not kept, and the figures that say so. It has passed the test of `min_points`."""
    limits = settings.filters
    length_m, diagonal_m, area_m2, end_m, window_mps = _shape(piece.seconds, piece.lon, piece.lat)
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
        cruise_kmh = _quantile(window_mps, 0.95) * KMH_PER_MPS
        needed_kmh = limits.motorized_kmh * _label_factor(labels)
        if cruise_kmh < needed_kmh:
            return Reason.NOT_MOTORIZED, f"cruises at {cruise_kmh:.0f} km/h; a vehicle reaches {needed_kmh:.0f}"
    circles = area_m2 > (_ONE_LAP if end_m <= _LOOP_CLOSES_WITHIN_M else _SEVERAL_LAPS) * diagonal_m**2
    if limits.reject_loops and circles and not _has_destination(piece, settings):
        return Reason.LOOP, f"circles for {length_m:.0f} m with no stop on the way"
    return None


@allocating_kernel
def _shape(seconds: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> tuple[float, float, float, float, np.ndarray]:
    """Length, diagonal, enclosed area, distance to the end, and speeds over a few seconds, to even out noise."""
    n = len(lon)
    east_m, north_m, window_mps = np.zeros(n), np.zeros(n), np.empty(n - 1)
    length_m = area_m2 = west = east = south = north = 0.0
    for fix in range(1, n):
        east_m[fix], north_m[fix] = x, y = east_north_m(lon[0], lat[0], lon[fix], lat[fix])
        west, east, south, north = min(west, x), max(east, x), min(south, y), max(north, y)
        length_m += distance_m(lon[fix - 1], lat[fix - 1], lon[fix], lat[fix])
        area_m2 += (east_m[fix - 1] * y - x * north_m[fix - 1]) / 2
    later = 0
    for fix in range(n - 1):
        while later < n - 1 and seconds[later] < seconds[fix] + _CRUISE_WINDOW_S:
            later += 1
        x, y = east_m[later] - east_m[fix], north_m[later] - north_m[fix]
        window_mps[fix] = np.sqrt(x * x + y * y) / (seconds[later] - seconds[fix])
    return length_m, np.hypot(east - west, north - south), abs(area_m2), np.hypot(east_m[-1], north_m[-1]), window_mps


def _quantile(values: np.ndarray, share: float) -> float:
    """Many times quicker than NumPy's on a short piece."""
    rank, copy = int(share * len(values)), values.copy()
    copy.partition(rank)
    return float(copy[rank])


def has_constant_speed(speed_mps: np.ndarray, step_s: np.ndarray, lon_e7: np.ndarray, lat_e7: np.ndarray) -> bool:
    """Whether nearly all speeds agree to within the rounding of the coordinates, as when a planner invents times."""
    if len(speed_mps) < 20 or (usual_mps := _quantile(speed_mps, 0.5)) <= 1:
        return False
    return _share_at(usual_mps, speed_mps, step_s, lon_e7, lat_e7) >= 0.95


@allocating_kernel
def _share_at(
    usual_mps: float, speed_mps: np.ndarray, step_s: np.ndarray, lon_e7: np.ndarray, lat_e7: np.ndarray
) -> float:
    grain_e7, count = 10, 0
    for fix in range(len(lon_e7)):
        if lat_e7[fix] % 10 or lon_e7[fix] % 10:
            grain_e7 = 1
            break
    for step, seconds in enumerate(step_s):
        count += abs(speed_mps[step] - usual_mps) <= grain_e7 * 1e-7 * METRES_PER_DEGREE / seconds + 0.002 * usual_mps
    return count / len(speed_mps)


def _label_factor(labels: set[str]) -> float:
    """A label is a hint: it moves the bar, and the speed still decides."""
    return (0.5 if labels & _MOTORIZED_LABELS else 1) * (1.7 if labels & _UNPOWERED_LABELS else 1)


def _has_destination(piece: Piece, settings: Settings) -> bool:
    away = distance_m(piece.lon[0], piece.lat[0], piece.lon, piece.lat) > 2 * _LOOP_CLOSES_WITHIN_M
    return bool((piece.stops(settings.cuts.stop_radius_m, _DESTINATION_STOP_S) & away).any())
