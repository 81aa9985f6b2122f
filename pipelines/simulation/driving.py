"""Kernels that plan a route, drive it, and blur it as a GPS receiver does."""

import numpy as np

from worldtrace.pipelines.kernels import helper, kernel
from worldtrace.pipelines.matching.graph import METRES_PER_E7, is_forbidden_turn, metres_per_lon_e7, mix, point_on
from worldtrace.pipelines.matching.heap import pop, push
from worldtrace.pipelines.roads.tiles import E7, wrap_e7
from worldtrace.schemas.roads import ROAD_CLASS_KMH

VISIT = np.dtype([("cost_s", "f8"), ("arc", "i4"), ("parent", "i4")])
STRETCH = np.dtype([("arc", "i8"), ("limit_mps", "f8"), ("exit_mps", "f8"), ("wait_s", "f8")])

_FREE_MPS = np.array(list(ROAD_CLASS_KMH.values())) / 3.6
_TOP_MPS = 105 / 3.6
_SIDEWAYS_MPS2, _BRAKING_MPS2 = 2.0, 1.8
_STOP_SHARE = 0.12  # of junctions in slow traffic
_TICK_S = 0.1
_DRIFT_S, _SMOOTHING_S = 20.0, 1.0


@helper
def _uniform(seed: int, what: int) -> float:
    return mix(mix(seed) + what) / 2**47


@kernel
def plan_leg(
    arcs: np.ndarray,
    rules: np.ndarray,
    is_open: np.ndarray,
    start: int,
    east_m: float,
    north_m: float,
    seed: int,
    visits: np.ndarray,
    queue: np.ndarray,
    is_visited: np.ndarray,
    leg: np.ndarray,
) -> tuple[int, float]:
    """Fill `leg`, last arc first, with a quick route from `start` towards an offset from it.

    Returns the number of arcs, and by how far the route misses.
    """
    lon_e7, lat_e7 = np.int64(arcs[start].lon_e7), np.int64(arcs[start].lat_e7)
    scale = metres_per_lon_e7(lat_e7 * 1.0)
    visits[0].cost_s, visits[0].arc, visits[0].parent = 0.0, start, -1
    n_visits, n_queued = 1, push(queue, 0, 0.0, 0)
    nearest, nearest_m = 0, np.inf
    while n_queued and n_visits + 32 < len(visits) and nearest_m > 120:
        at = queue[0].label
        n_queued = pop(queue, n_queued)
        a = visits[at].arc
        if is_visited[a]:
            continue
        is_visited[a] = at > 0
        arc, end = arcs[a], arcs[a ^ 1]
        left_m = np.hypot(
            wrap_e7(end.lon_e7 - lon_e7) * scale - east_m, (end.lat_e7 - lat_e7) * METRES_PER_E7 - north_m
        )
        if at and left_m < nearest_m:
            nearest, nearest_m = at, left_m
        out = a ^ 1
        while n_visits < len(visits):
            out = arcs[out].sibling
            if is_open[out] and not is_visited[out]:
                new = arcs[out]
                taste = 0.8 + 0.5 * _uniform(seed, new.way_id)  # drivers differ in the streets they like
                cost_s = visits[at].cost_s + taste * new.length_m / _FREE_MPS[new.road_class]
                cost_s += 4 * (1 - arc.east * new.east - arc.north * new.north)
                cost_s += 120.0 * (out == a ^ 1) + 3600.0 * is_forbidden_turn(arcs, rules, a, out)
                visits[n_visits].cost_s, visits[n_visits].arc, visits[n_visits].parent = cost_s, out, at
                n_queued = push(queue, n_queued, cost_s + left_m / 15, n_visits)
                n_visits += 1
            if out == a ^ 1:
                break
    for at in range(n_visits):
        is_visited[visits[at].arc] = False
    n = 0
    while nearest > 0:
        leg[n], nearest = visits[nearest].arc, visits[nearest].parent
        n += 1
    return n, nearest_m


@helper
def _plan_speeds(arcs: np.ndarray, route: np.ndarray, seed: int) -> None:
    """From the end backwards, so that the driver brakes in time for each bend and stop."""
    haste = 0.9 + 0.3 * _uniform(seed, -1)
    entry_mps = 0.0
    for i in range(len(route) - 1, -1, -1):
        stretch = route[i]
        arc, onto = arcs[stretch.arc], arcs[route[min(i + 1, len(route) - 1)].arc]
        stretch.limit_mps = min(haste * max(_FREE_MPS[arc.road_class], 6.0), _TOP_MPS)
        bend = np.sqrt(max(2 * (1 - arc.east * onto.east - arc.north * onto.north), 1e-6))
        radius_m = min(max((arc.length_m + onto.length_m) / 2, 10.0), 8 + 8 / bend) / bend
        stretch.exit_mps, stretch.wait_s = min(np.sqrt(_SIDEWAYS_MPS2 * radius_m), entry_mps), 0.0
        is_junction = arcs[arcs[stretch.arc ^ 1].sibling].sibling != stretch.arc ^ 1
        if is_junction and _FREE_MPS[arc.road_class] < 20 and _uniform(seed, 2 * i) < _STOP_SHARE:
            stretch.exit_mps, stretch.wait_s = 0.0, 2 + 40 * _uniform(seed, 2 * i + 1) ** 2
        entry_mps = min(np.sqrt(stretch.exit_mps**2 + 2 * _BRAKING_MPS2 * arc.length_m), stretch.limit_mps)


@kernel
def drive_route(
    arcs: np.ndarray, route: np.ndarray, seed: int, step_s: float, truth: np.ndarray, way_id: np.ndarray
) -> int:
    """Fill `truth` with a longitude and latitude for each step. Returns how many arcs were entered."""
    _plan_speeds(arcs, route, seed)
    power_mps2, mood_s = 1.2 + 1.2 * _uniform(seed, -2), 5 + 8 * _uniform(seed, -3)
    n_ticks = int(np.ceil(step_s / _TICK_S - 1e-9))
    tick_s = step_s / n_ticks
    at, speed_mps, push_mps2 = 0, 0.0, 0.0
    offset_m = arcs[route[0].arc].length_m * _uniform(seed, -4) / 2
    for i in range(len(way_id)):
        lon_e7, lat_e7 = point_on(arcs, route[at].arc, offset_m)
        truth[0, i], truth[1, i], way_id[i] = lon_e7 / E7, lat_e7 / E7, arcs[route[at].arc].way_id
        mood = 0.92 + 0.08 * np.sin(i * step_s / mood_s)
        for _ in range(n_ticks if i + 1 < len(way_id) else 0):
            stretch = route[at]
            left_m = arcs[stretch.arc].length_m - offset_m
            if stretch.wait_s > 0 and left_m < 5 and speed_mps < 0.3:  # at the stop line
                speed_mps = push_mps2 = 0.0
                stretch.wait_s -= tick_s
                stretch.exit_mps = 0.0 if stretch.wait_s > 0 else 3.0
                continue
            wanted_mps2 = max(power_mps2 * (1 - (speed_mps / (mood * stretch.limit_mps)) ** 3), -_BRAKING_MPS2)
            push_mps2 += (wanted_mps2 - push_mps2) * tick_s
            safe_mps = np.sqrt(stretch.exit_mps**2 + 2 * _BRAKING_MPS2 * max(left_m - 4.0 * (stretch.wait_s > 0), 0.0))
            speed_mps = max(min(speed_mps + push_mps2 * tick_s, safe_mps), speed_mps - 4 * tick_s, 0.0)
            offset_m += speed_mps * tick_s
            while offset_m > arcs[route[at].arc].length_m and at + 1 < len(route):
                offset_m -= arcs[route[at].arc].length_m
                at += 1
    return at + 1


@kernel
def correlate(noise: np.ndarray, step_s: float) -> None:
    """Turn rows of white noise into a slow drift of the same spread, smoothed as a receiver's filter would."""
    kept, smoothed = np.exp(-step_s / _DRIFT_S), np.exp(-step_s / _SMOOTHING_S)
    for row in range(len(noise)):
        drift = noise[row, 0]
        for i in range(1, noise.shape[1]):
            drift = kept * drift + np.sqrt(1 - kept * kept) * noise[row, i]
            noise[row, i] = smoothed * noise[row, i - 1] + (1 - smoothed) * drift
