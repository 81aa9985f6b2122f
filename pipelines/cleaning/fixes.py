"""Finds the fixes of a recording that cannot be used. Each function answers with a mask or an order."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from worldtrace.pipelines.cleaning.pieces import MISSING_I32
from worldtrace.pipelines.cleaning.recording import MISSING_I64
from worldtrace.pipelines.geo import distance_m, east_north_m
from worldtrace.schemas.reasons import Reason

DAY_MS = 86_400_000
UNREADABLE = (Reason.NO_POSITION, Reason.OUT_OF_RANGE, Reason.NULL_ISLAND, Reason.NO_TIME)
_HARD_ACCELERATION_MPS2 = 4.0
_MAX_TIME_STRAYS = 3


@njit(cache=True)
def unreadable(time_ms: np.ndarray, lon_e7: np.ndarray, lat_e7: np.ndarray) -> np.ndarray:
    """For each fix, 0 or the first of `UNREADABLE` that it is, counting from 1."""
    faults = np.empty(len(time_ms), np.int8)
    for fix in range(len(faults)):
        lon, lat = lon_e7[fix], lat_e7[fix]
        if lon == MISSING_I32 or lat == MISSING_I32:
            faults[fix] = 1
        elif abs(lon) > 1_800_000_000 or abs(lat) > 900_000_000:
            faults[fix] = 2
        else:
            faults[fix] = 3 if lon == lat == 0 else 4 if time_ms[fix] == MISSING_I64 else 0
    return faults


@njit(cache=True)
def is_steady(time_ms: np.ndarray, max_gap_s: int) -> bool:
    """Whether the clock only goes forward, with no gap."""
    steady = True
    for fix in range(1, len(time_ms)):
        steady &= 0 < time_ms[fix] - time_ms[fix - 1] <= max_gap_s * 1000
    return steady


@njit(cache=True)
def in_same_second(time_ms: np.ndarray) -> np.ndarray:
    """As the fix before."""
    is_same = np.zeros(len(time_ms), np.bool_)
    for fix in range(1, len(time_ms)):
        is_same[fix] = time_ms[fix] // 1000 == time_ms[fix - 1] // 1000
    return is_same


def clock_breaks(time_ms: np.ndarray, max_gap_s: int) -> np.ndarray:
    """Indexes of the fixes whose time is more than a gap from that of the fix before, in either direction."""
    return np.flatnonzero(np.abs(np.diff(time_ms // 1000)) > max_gap_s) + 1


def time_strays(time_ms: np.ndarray, breaks: np.ndarray, max_gap_s: int) -> np.ndarray:
    """A few fixes whose clock jumps away and back, or that lie a day or more from all their neighbours."""
    starts, ends = np.append(0, breaks), np.append(breaks, len(time_ms))
    is_first, is_last = starts == 0, ends == len(time_ms)
    before_ms, after_ms = time_ms[starts - 1], time_ms[ends % len(time_ms)]
    returns = ~is_first & ~is_last & (np.abs(after_ms - before_ms) <= max_gap_s * 1000)
    far_before = is_first | (np.abs(time_ms[starts] - before_ms) >= DAY_MS)
    far_after = is_last | (np.abs(time_ms[ends - 1] - after_ms) >= DAY_MS)
    is_few = ends - starts <= _MAX_TIME_STRAYS
    is_dense = 2 * (ends - starts)[is_few].sum() < len(time_ms)  # check-ins are days apart, and none is wrong
    return np.repeat(is_few & (returns | (far_before & far_after & is_dense)), ends - starts)


def repeats(time_ms: np.ndarray, lon_e7: np.ndarray, lat_e7: np.ndarray) -> np.ndarray:
    """Fixes with the time and position of an earlier one."""
    order = np.lexsort((lat_e7, lon_e7, time_ms))
    repeated = np.zeros(len(order), bool)
    repeated[order[1:]] = (np.diff(time_ms[order]) == 0) & (np.diff(lon_e7[order]) == 0) & (np.diff(lat_e7[order]) == 0)
    return repeated


@njit(cache=True)
def stale_positions(seconds: np.ndarray, lon: np.ndarray, lat: np.ndarray, max_gap_s: int) -> np.ndarray:
    """Copies of the last position, which some loggers write until the next arrives.

    Unlike a standstill, such a run is entered and left by steps that no vehicle at rest could make.
    """
    n = len(seconds)
    stale = np.zeros(n, np.bool_)
    start = 0
    while start < n:
        end = start + 1
        while end < n and lon[end] == lon[start] and lat[end] == lat[start]:
            end += 1
        if end - start > 1 and seconds[end - 1] - seconds[start] < max_gap_s:
            abrupt = start > 0 or end < n
            for step in (start, end):
                if 0 < step < n:
                    step_s = seconds[step] - seconds[step - 1]
                    step_m = distance_m(lon[step - 1], lat[step - 1], lon[step], lat[step])
                    abrupt &= step_m > _HARD_ACCELERATION_MPS2 * (step_s * step_s + 1)
            stale[start + 1 : end] = abrupt
        start = end
    return stale


@njit(cache=True)
def spikes(
    seconds: np.ndarray,
    lon: np.ndarray,
    lat: np.ndarray,
    max_gap_s: int,
    min_detour_m: float,
    max_fixes: int,
    max_speed_mps: float,
) -> np.ndarray:
    """Short runs of fixes that leave the track and return, or one fix without which a step keeps the speed limit."""
    n = len(seconds)
    spike = np.zeros(n, np.bool_)
    earlier, before, first = 0, 0, 1  # two good fixes, and the one in question
    while first < n - 1:
        resume = first
        in_m, in_s = distance_m(lon[before], lat[before], lon[first], lat[first]), seconds[first] - seconds[before]
        out_m = distance_m(lon[first], lat[first], lon[first + 1], lat[first + 1])
        is_plain = in_m < min_detour_m / 2 and max(in_m, out_m) <= max_speed_mps  # as nearly all are
        for after in range(first + 1, first if is_plain else min(first + max_fixes + 1, n)):
            if not (0 < in_s <= max_gap_s and 0 < seconds[after] - seconds[after - 1] <= max_gap_s):
                break
            bridge, bridge_s = _step_m(lon, lat, before, after), seconds[after] - seconds[before]
            if 0 < seconds[before] - seconds[earlier] <= max_gap_s:
                # The good fix ahead of a stray looks like a detour too, but it goes on as the vehicle did.
                velocity = _step_m(lon, lat, earlier, before) / (seconds[before] - seconds[earlier])
                if abs(_step_m(lon, lat, before, first) / in_s - velocity) <= abs(bridge / bridge_s - velocity):
                    continue
            away = True
            for fix in range(first, after):
                detour_m = abs(_step_m(lon, lat, before, fix)) + abs(_step_m(lon, lat, fix, after)) - abs(bridge)
                drivable_m = (
                    _HARD_ACCELERATION_MPS2 * (seconds[fix] - seconds[before]) * (seconds[after] - seconds[fix])
                )
                away &= detour_m > min_detour_m + drivable_m
            if after == first + 1 and abs(bridge) <= max_speed_mps * bridge_s:
                away |= max(in_m / in_s, out_m / (bridge_s - in_s)) > max_speed_mps
            if away:
                resume = after
            if away or in_m < min_detour_m / 2:  # no longer spike starts with so small a step
                break
        spike[first:resume] = True
        earlier, before, first = before, resume, resume + 1
    return spike


@register_jitable
def _step_m(lon: np.ndarray, lat: np.ndarray, start: int, end: int) -> complex:
    """East and north as one number."""
    east_m, north_m = east_north_m(lon[start], lat[start], lon[end], lat[end])
    return complex(east_m, north_m)
