"""Finds where a recording must be cut: jumps and long stops."""

import numpy as np
from numba import njit

from worldtrace.pipelines.geo import distance_m

_NEIGHBOURS = 2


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
