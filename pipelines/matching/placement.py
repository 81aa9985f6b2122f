"""From the best path of the model to routes, and a place on them for every fix."""

from typing import Any

import numpy as np

from worldtrace.pipelines.kernels import helper, kernel
from worldtrace.pipelines.matching.graph import METRES_PER_E7, along_and_across, point_on
from worldtrace.pipelines.matching.viterbi import JOINED, MOVED, SKIPPED
from worldtrace.pipelines.roads.tiles import E7, wrap_e7

# The part of an arc that a route covers. All routes of a trace lie on one axis, one after the other.
LEG = np.dtype([("route_m", "f8"), ("from_m", "f8"), ("to_m", "f8"), ("arc", "i4"), ("route", "i4")])
POOL = np.dtype([("mean_m", "f8"), ("n", "i8"), ("first", "i8")])
BETWEEN_ROUTES_M = 1_000.0
_HALF_CONFIDENT_M = 30.0  # however noisy the trace, a fix this far from its road is doubtful
_END_SLACK_M, _BREAK_SLACK_M = 1.0, 10.0


@kernel
def lay_legs(
    arcs: np.ndarray, fixes: np.ndarray, steps: np.ndarray, states: np.ndarray, trails: np.ndarray, legs: np.ndarray
) -> int:
    """Write the chosen path as legs, and each step's place on them. Returns their number."""
    n, route, moved = 0, -1, 0
    for k in range(len(steps)):
        state = states[steps[k].chosen]
        if state.kind == JOINED:
            route += 1
            n = _add_leg(arcs, legs, n, state.arc, 0.0, route)
        elif state.kind == MOVED:
            if trails[state.trail_end - 1] != legs[n - 1].arc:  # it turned on the spot: find the farthest fix
                parent, last = states[state.parent], legs[n - 1]
                tip_m = parent.offset_m
                for i in range(steps[moved].fix, steps[k].fix):
                    along_m, across_m = along_and_across(arcs[last.arc], fixes[i])
                    if abs(across_m) < 25.0:
                        tip_m = min(max(tip_m, along_m), last.to_m)
                last.to_m = tip_m
                n = _add_leg(arcs, legs, n, last.arc ^ 1, arcs[last.arc].length_m - tip_m, route)
            for t in range(state.trail_end - 2, state.trail_start - 1, -1):
                n = _add_leg(arcs, legs, n, trails[t], 0.0, route)
        moved = k if state.kind in (MOVED, JOINED) else moved
        steps[k].route_m = (
            np.nan if state.kind >= SKIPPED else legs[n - 1].route_m + state.offset_m - legs[n - 1].from_m
        )
    return n


@helper
def _end_m(leg: Any) -> float:
    return leg.route_m + leg.to_m - leg.from_m


@helper
def _add_leg(arcs: np.ndarray, legs: np.ndarray, n: int, arc: int, from_m: float, route: int) -> int:
    leg = legs[n]
    leg.route_m = _end_m(legs[n - 1]) + BETWEEN_ROUTES_M * (legs[n - 1].route != route) if n else 0.0
    leg.arc, leg.from_m, leg.to_m, leg.route = arc, from_m, arcs[arc].length_m, route
    return n + 1


@helper
def _leg_at(legs: np.ndarray, near: int, route_m: float) -> int:
    while near + 1 < len(legs) and legs[near + 1].route_m <= route_m:
        near += 1
    while near and legs[near].route_m > route_m:
        near -= 1
    return near


@kernel
def rate_steps(arcs: np.ndarray, steps: np.ndarray, states: np.ndarray) -> None:
    """Give each step the weight of its chosen state against its rivals on other ways.

    A rival is judged by how far behind its descendants were when they ended, so the fixes after a fork decide it.
    """
    for s in range(len(states)):
        states[s].regret = np.inf
    end = len(states)
    for k in range(len(steps) - 1, -1, -1):
        chosen, rivals = states[steps[k].chosen], 0.0
        for s in range(steps[k].first_state + 1, end):
            state = states[s]
            if state.kind == SKIPPED:
                continue
            if state.regret == np.inf:
                state.regret = abs(state.cost - chosen.cost)
            if state.kind != JOINED:
                states[state.parent].regret = min(states[state.parent].regret, state.regret)
            if state.regret < 8 and arcs[state.arc].way_id != arcs[chosen.arc].way_id:
                rivals += np.exp(-state.regret)
        steps[k].confidence, end = 1 / (1 + rivals), steps[k].first_state


@kernel
def place_fixes(
    arcs: np.ndarray,
    fixes: np.ndarray,
    steps: np.ndarray,
    states: np.ndarray,
    legs: np.ndarray,
    noise_m: float,
    radius_m: float,
) -> None:
    """Put each fix on the nearest point of the route between the steps on either side of it."""
    slack_m, near = 2 * noise_m, 0
    before = after = -1  # the matched steps round the fix
    k = 0
    for i in range(len(fixes)):
        if k + 1 < len(steps) and steps[k + 1].fix <= i:
            k += 1
        if not np.isnan(steps[k].route_m):
            before = k
        while after < len(steps) and (after <= k or np.isnan(steps[after].route_m)):
            after += 1
        is_linked = before >= 0 and after < len(steps) and states[steps[after].chosen].kind != JOINED
        if is_linked:
            low, high = steps[before], steps[after]
        elif before == k:
            low = high = steps[k]
        elif after == k + 1 < len(steps) and i > steps[k].fix:
            low = high = steps[after]
        else:
            continue
        if i == steps[k].fix and before == k:
            high = low
        is_doubtful = i != low.fix and (not is_linked or after > before + 1)
        margin_m = slack_m if is_linked else 4 * slack_m
        share = (i - low.fix) / max(high.fix - low.fix, 1)
        expected_m = low.route_m + share * (high.route_m - low.route_m)
        near = _leg_at(legs, near, low.route_m)
        route = legs[near].route
        best, best_m2, best_route_m = np.inf, np.inf, 0.0
        for at in range(_leg_at(legs, near, low.route_m - margin_m), len(legs)):
            leg = legs[at]
            if leg.route_m > high.route_m + margin_m:
                break
            along_m, across_m = along_and_across(arcs[leg.arc], fixes[i])
            start_m = leg.route_m - leg.from_m
            route_m = min(max(start_m + along_m, low.route_m - margin_m), high.route_m + margin_m)
            route_m = min(max(route_m, leg.route_m), _end_m(leg))
            distance_m2 = across_m * across_m + (start_m + along_m - route_m) ** 2
            score = distance_m2 + 0.01 * abs(route_m - expected_m)  # tells the way out from the way back
            if score < best and leg.route == route:
                best, best_m2, best_route_m = score, distance_m2, route_m
        if best_m2 <= (min(radius_m, 6 * noise_m) if is_doubtful else radius_m) ** 2 or i == low.fix:
            fit = 1 / (1 + (best_m2 / min(4 * noise_m, _HALF_CONFIDENT_M) ** 2) ** 2)
            fixes[i].route_m = best_route_m
            fixes[i].confidence = fit * (low.confidence + share * (high.confidence - low.confidence))


@kernel
def make_monotonic(fixes: np.ndarray, pools: np.ndarray) -> None:
    """Isotonic regression: fixes that slip backwards are pooled with those before them, at their mean."""
    n = 0
    for i in range(len(fixes)):
        mean_m, count, first = fixes[i].route_m, 1, i
        if np.isnan(mean_m):
            continue
        while n and pools[n - 1].mean_m > mean_m:
            n -= 1
            mean_m += (pools[n].mean_m - mean_m) * pools[n].n / (pools[n].n + count)
            count, first = count + pools[n].n, pools[n].first
        pools[n].mean_m, pools[n].n, pools[n].first = mean_m, count, first
        n += 1
    for i in range(len(fixes) - 1, -1, -1):
        if not np.isnan(fixes[i].route_m):
            n -= pools[n - 1].first > i
            fixes[i].route_m = pools[n - 1].mean_m


@kernel
def write_points(
    arcs: np.ndarray, fixes: np.ndarray, legs: np.ndarray, slots: np.ndarray, points: np.ndarray, way_id: np.ndarray
) -> None:
    """Fix `i` fills column `slots[i]` of `points`: lon, lat, distance, confidence. Columns between follow the route."""
    for slot in range(len(way_id)):
        points[0, slot] = points[1, slot] = points[2, slot] = np.nan
        points[3, slot], way_id[slot] = 0.0, -1
    near, last = 0, -1
    for i in range(len(fixes)):
        fix = fixes[i]
        if np.isnan(fix.route_m):
            continue
        route = legs[near].route
        if last < 0 or legs[_leg_at(legs, near, fix.route_m)].route != route:
            last = i
        source = last  # the fix at or before the slot
        for slot in range(slots[last] + (last < i), slots[i] + 1):
            source += source < i and slots[source + 1] <= slot
            if source not in (last, i) and slots[source] == slot:
                continue  # an outlier
            route_m, confidence, lon_e7, lat_e7 = fix.route_m, fix.confidence, float(fix.lon_e7), float(fix.lat_e7)
            if source < i:
                share = (slot - slots[last]) / (slots[i] - slots[last])
                route_m = fixes[last].route_m + share * (route_m - fixes[last].route_m)
                confidence = min(confidence, fixes[last].confidence)
                raw, raw_next = fixes[source], fixes[source + 1]
                share = (slot - slots[source]) / (slots[source + 1] - slots[source])
                lon_e7 = raw.lon_e7 + share * wrap_e7(raw_next.lon_e7 - raw.lon_e7)
                lat_e7 = raw.lat_e7 + share * (raw_next.lat_e7 - raw.lat_e7)
            near = _leg_at(legs, near, route_m)
            leg = legs[near]
            on_lon_e7, on_lat_e7 = point_on(arcs, leg.arc, route_m - leg.route_m + leg.from_m)
            east_m = wrap_e7(on_lon_e7 - lon_e7) * fix.metres_per_lon_e7
            north_m = (on_lat_e7 - lat_e7) * METRES_PER_E7
            points[0, slot], points[1, slot] = on_lon_e7 / E7, on_lat_e7 / E7
            points[2, slot], points[3, slot] = np.sqrt(east_m * east_m + north_m * north_m), confidence
            way_id[slot] = arcs[leg.arc].way_id
        last = i


@kernel
def write_routes(
    arcs: np.ndarray, fixes: np.ndarray, legs: np.ndarray, nodes: np.ndarray, line: np.ndarray, ends: np.ndarray
) -> int:
    """List the routes' nodes and their positions, with the end of each route in `ends`. Returns their number.

    A route has the segments from its first fix to its last, less one at either end that they barely enter.
    """
    n = n_routes = near = 0
    first_m = last_m = np.nan
    for i in range(len(fixes) + 1):
        route_m = fixes[i].route_m if i < len(fixes) else np.inf
        if np.isnan(route_m):
            continue
        route = legs[near].route
        near = _leg_at(legs, near, route_m)
        if not np.isnan(first_m) and (legs[near].route != route or i == len(fixes)):
            most_m = (last_m - first_m) / 2
            first = _leg_at(legs, near, first_m + min(_BREAK_SLACK_M if n_routes else _END_SLACK_M, most_m))
            last = _leg_at(legs, near, last_m - min(_BREAK_SLACK_M if i < len(fixes) else _END_SLACK_M, most_m))
            for at in range(first, max(first, last) + 2):
                arc = arcs[legs[at].arc if at <= max(first, last) else legs[at - 1].arc ^ 1]
                nodes[n], line[n, 0], line[n, 1] = arc.node_id, arc.lon_e7 / E7, arc.lat_e7 / E7
                n += 1
            ends[n_routes] = n
            n_routes, first_m = n_routes + 1, np.nan
        first_m, last_m = route_m if np.isnan(first_m) else first_m, route_m
    return n_routes
