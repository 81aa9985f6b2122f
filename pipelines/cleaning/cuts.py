"""Finds where a recording must be cut: jumps and long stops."""

import numpy as np
from numba import njit

from worldtrace.pipelines.geo import distance_m

_NEIGHBOURS = 2


@njit(cache=True)
def steps(time_ms: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Each step's speed and duration, and the whole seconds by which the clock goes forward."""
    speed_mps, step_s, span_s = np.empty(len(lon) - 1), np.empty(len(lon) - 1), 0
    for step in range(len(step_s)):
        whole_s = time_ms[step + 1] // 1000 - time_ms[step] // 1000
        # Two fixes a millisecond apart, either side of a second, must not make a speed of that millisecond.
        step_s[step] = max((time_ms[step + 1] - time_ms[step]) / 1000, whole_s, 1)
        speed_mps[step] = distance_m(lon[step], lat[step], lon[step + 1], lat[step + 1]) / step_s[step]
        span_s += max(whole_s, 0)
    return speed_mps, step_s, span_s


@njit(cache=True)
def breaks(
    seconds: np.ndarray, segment: np.ndarray, mode: np.ndarray, is_jump: np.ndarray, max_gap_s: int
) -> np.ndarray:
    """The steps to cut at. Those across a gap are taken out of `is_jump`."""
    is_cut = np.empty(len(is_jump), np.bool_)
    for step in range(len(is_cut)):
        step_s = seconds[step + 1] - seconds[step]
        is_jump[step] &= step_s <= max_gap_s
        is_paused = segment[step] != segment[step + 1] and step_s > 1
        is_cut[step] = is_jump[step] or not 0 < step_s <= max_gap_s or is_paused or mode[step] != mode[step + 1]
    return is_cut


@njit(cache=True)
def jumps(speed_mps: np.ndarray, max_speed_mps: float) -> np.ndarray:
    """Steps over the limit that are a fault of the position, because most steps around them are much slower."""
    n = len(speed_mps)
    jump = np.zeros(n, np.bool_)
    for step in range(n):
        if speed_mps[step] > max_speed_mps:
            first, last = max(0, step - _NEIGHBOURS), min(n, step + _NEIGHBOURS + 1)
            slower = 0
            for other in range(first, last):
                slower += speed_mps[other] <= max(max_speed_mps, speed_mps[step] / 2)
            jump[step] = 2 * slower >= last - first
    return jump


@njit(cache=True)
def stops(seconds: np.ndarray, lon: np.ndarray, lat: np.ndarray, radius_m: float, longer_than_s: int) -> np.ndarray:
    """The fixes between arrival and departure, wherever the track stays in a circle for that long."""
    n = len(seconds)
    stopped = np.zeros(n, np.bool_)
    arrival = 0
    while arrival < n - 1:
        last = arrival
        while last + 1 < n and distance_m(lon[arrival], lat[arrival], lon[last + 1], lat[last + 1]) <= radius_m:
            last += 1
        if seconds[last] - seconds[arrival] > longer_than_s:
            stopped[arrival + 1 : last] = True
            arrival = last
        else:
            arrival += 1 + (last - arrival) // 16  # keeps the search linear in a short stop
    return stopped
