"""The most likely path of the hidden Markov model.

A step is one A* search from all states of the step before towards the new fix. The search finds the candidates and
the routes to them together, so there is no table of paths, and the spatial index is needed only to start afresh.
"""

from typing import Any

import numpy as np

from worldtrace.pipelines.kernels import helper, kernel
from worldtrace.pipelines.matching.fixes import between
from worldtrace.pipelines.matching.graph import along_and_across, arcs_near, offset_from
from worldtrace.pipelines.matching.heap import pop, push
from worldtrace.pipelines.matching.model import cost_per_m, entry_cost, motion_cost, position_cost, turn_cost
from worldtrace.pipelines.roads.tiles import MAX_SPEED_MPS

# How a state came about: drove here, joined the roads here, stood still, took the fix for an outlier, or is off road.
MOVED, JOINED, HELD, SKIPPED, OFF_ROAD = range(5)
MAX_STATES = 24

STATE = np.dtype(
    [
        ("cost", "f8"),
        ("offset_m", "f8"),  # along its arc
        ("arc", "i4"),
        ("kind", "i4"),
        ("parent", "i4"),
        ("anchor", "i4"),  # the last step whose fix it believed
        ("trail_start", "i4"),  # the arcs from its parent's to its own, last first
        ("trail_end", "i4"),
        ("label", "i4"),
        ("regret", "f4"),
        ("drift_east_m", "f4"),  # how far the fixes have lately lain from this path
        ("drift_north_m", "f4"),
    ]
)
LABEL = np.dtype(
    [
        ("cost", "f8"),  # at the start of its arc
        ("length_m", "f8"),  # driven since the state it came from, likewise
        ("from_m", "f8"),  # where on the arc it begins
        ("straight_m", "f8"),
        ("limit_m", "f8"),
        ("arc", "i4"),
        ("parent", "i4"),
        ("state", "i4"),
        ("is_stale", "i4"),
    ]
)


@helper
def _offer(
    new: np.ndarray, n: int, cost: float, arc: int, offset_m: float, kind: int, parent: int, anchor: int, label: int
) -> int:
    """Keep a state if it is among the best, and the best of its kind on its arc. Returns the number kept."""
    at, worst = n, 0
    for i in range(n):
        if new[i].arc == arc and (new[i].kind < HELD if kind < HELD else new[i].kind == kind):
            at = i
            break
        if new[i].cost > new[worst].cost:
            worst = i
    if at == MAX_STATES:
        at = worst
    if at < n and new[at].cost <= cost:
        return n
    state = new[at]
    state.cost, state.arc, state.offset_m, state.kind = cost, arc, offset_m, kind
    state.parent, state.anchor, state.label = parent, anchor, label
    return max(n, at + 1)


@helper
def _is_nearest_at_end(arcs: np.ndarray, a: int, fix: Any) -> bool:
    """Whether, for a fix beyond the end of an arc, some way onward comes no nearer to it."""
    out = arcs[a ^ 1].sibling
    while out != a ^ 1:
        if along_and_across(arcs[out], fix)[0] <= 0:
            return True
        out = arcs[out].sibling
    return arcs[out].sibling == out


@helper
def _surprise_m(source: Any, step: Any, arc: Any, across_m: float) -> float:
    """How much farther to the side of an arc a fix lies than the drift of a state foretells."""
    return across_m - step.memory * (source.drift_east_m * arc.north - source.drift_north_m * arc.east)


@helper
def _follow_drift(state: Any, source: Any, arc: Any, fix: Any, step: Any, model: Any) -> None:
    change_m = 0.0
    if state.kind != SKIPPED:
        change_m = model.drift_gain * _surprise_m(source, step, arc, along_and_across(arc, fix)[1])
    state.drift_east_m = step.memory * source.drift_east_m + change_m * arc.north
    state.drift_north_m = step.memory * source.drift_north_m - change_m * arc.east


@helper
def _fit(
    arcs: np.ndarray, a: int, from_m: float, source: Any, fix: Any, step: Any, noise_m: float, model: Any
) -> tuple[float, float]:
    """The offset at which an arc passes nearest to a fix, and the cost of that; infinite if it is no candidate."""
    arc = arcs[a]
    along_m, across_m = along_and_across(arc, fix)
    offset_m = min(max(along_m, 0.0), np.float64(arc.length_m))
    distance_m2 = across_m * across_m + (along_m - offset_m) ** 2
    if along_m < from_m or distance_m2 > step.radius_m**2:
        return offset_m, np.inf
    if along_m > offset_m and not _is_nearest_at_end(arcs, a, fix):
        return offset_m, np.inf
    surprise_m2 = _surprise_m(source, step, arc, across_m) ** 2 + (along_m - offset_m) ** 2
    cost = position_cost(model, step, distance_m2, surprise_m2, noise_m) + motion_cost(model, step, arc)
    return offset_m, step.weight * cost + 1e-6 * arc.tie_break


@kernel
def best_path(
    arcs: np.ndarray,
    rules: np.ndarray,
    heads: np.ndarray,
    entries: np.ndarray,
    fixes: np.ndarray,
    steps: np.ndarray,
    noise_m: float,
    model: Any,
    states: np.ndarray,
    trails: np.ndarray,
    labels: np.ndarray,
    queue: np.ndarray,
    found: np.ndarray,
) -> int:
    """Set each step's `chosen` state. Returns the number of states, or -1 if they or their trails need more room.

    The first state of every step is the one off the road.
    """
    k = n_states = n_trail = first = n_widened = 0
    while k < len(steps):
        if n_states + MAX_STATES + 2 > len(states):
            return -1
        step = steps[k]
        fix = fixes[step.fix]
        step.first_state, step.first_trail = n_states, n_trail
        new = states[n_states + 1 :]

        off = states[n_states]
        off.cost, off.parent, off.kind, off.arc = 0.0, first, OFF_ROAD, 0
        off.drift_east_m = off.drift_north_m = 0.0
        if k:
            off.cost = states[first].cost
            for s in range(first + 1, n_states):
                if states[s].cost + model.restart < off.cost:
                    off.cost, off.parent = states[s].cost + model.restart, s
        join_cost = off.cost + (model.restart if k else 0.0)
        off.cost += step.weight * model.off_road

        n_new, best = _advance(arcs, rules, fixes, steps, k, noise_m, model, states[:n_states], new, labels, queue)
        best = min(best, off.cost + model.restart)
        if join_cost < best + step.beam:
            for i in range(2 * arcs_near(arcs, heads, entries, fix, step.radius_m, found)[0]):
                a = found[i >> 1] ^ i & 1
                offset_m, cost = _fit(arcs, a, -np.inf if arcs[a].sibling == a else 0.0, off, fix, step, noise_m, model)
                cost += join_cost + entry_cost(model, arcs[a])
                if cost < best + step.beam:
                    n_new = _offer(new, n_new, cost, a, offset_m, JOINED, off.parent, k, -1)
                    best = min(best, cost)

        n_new = _sort_and_prune(new, n_new, best + step.beam)
        for i in range(n_new):
            source = off if new[i].kind == JOINED else states[new[i].parent]
            _follow_drift(new[i], source, arcs[new[i].arc], fix, step, model)
            new[i].trail_start, label = n_trail, new[i].label
            while label >= 0:
                if n_trail == len(trails):
                    return -1
                trails[n_trail], label = labels[label].arc, labels[label].parent
                n_trail += 1
            new[i].trail_end = n_trail
        first, n_states, step.best = n_states, n_states + n_new + 1, best
        k += 1
        if k > n_widened and best - steps[max(k - 4, 0)].best > model.trouble:
            # All states fit badly, perhaps because the right one fell out of the beam a while ago.
            n_widened, k = k, _widen(fixes, steps, k, n_widened, model)
            first, n_states, n_trail = steps[max(k - 1, 0)].first_state, steps[k].first_state, steps[k].first_trail

    chosen = first + (n_states > first + 1 and states[first + 1].cost < states[first].cost)
    for k in range(len(steps) - 1, -1, -1):
        steps[k].chosen, chosen = chosen, states[chosen].parent
    return n_states


@helper
def _widen(fixes: np.ndarray, steps: np.ndarray, end: int, earliest: int, model: Any) -> int:
    """Widen the beam of the last few steps before `end`, and return the first of them."""
    k, since_s = end, fixes[steps[end - 1].fix].seconds - model.second_look_s
    while k > earliest and (k > end - 3 or fixes[steps[k].fix].seconds > since_s):
        k -= 1
        steps[k].beam *= model.second_look
    return k


@kernel
def measure_noise_m(
    arcs: np.ndarray, fixes: np.ndarray, steps: np.ndarray, states: np.ndarray, noise_m: float
) -> float:
    """The spread of the fixes round the chosen path, given the noise with which it was chosen."""
    total_m = weight = 0.0
    for k in range(len(steps)):
        state = states[steps[k].chosen]
        if state.kind != OFF_ROAD:
            across_m = np.inf if state.kind == SKIPPED else along_and_across(arcs[state.arc], fixes[steps[k].fix])[1]
            total_m += steps[k].weight * min(abs(across_m), 4 * noise_m)
            weight += steps[k].weight
    return np.sqrt(np.pi / 2) * total_m / (weight + 2)  # a few fixes prove little


@helper
def _sort_and_prune(new: np.ndarray, n: int, max_cost: float) -> int:
    for i in range(n):
        cheapest = i
        for j in range(i + 1, n):
            if new[j].cost < new[cheapest].cost:
                cheapest = j
        if new[cheapest].cost >= max_cost:
            return i
        if cheapest != i:
            new[MAX_STATES] = new[i]
            new[i] = new[cheapest]
            new[cheapest] = new[MAX_STATES]
    return n


@helper
def _advance(
    arcs: np.ndarray,
    rules: np.ndarray,
    fixes: np.ndarray,
    steps: np.ndarray,
    k: int,
    noise_m: float,
    model: Any,
    states: np.ndarray,
    new: np.ndarray,
    labels: np.ndarray,
    queue: np.ndarray,
) -> tuple[int, float]:
    """Offer the states that follow from those of the step before. Returns their number and the least cost."""
    if k == 0:
        return 0, np.inf
    step = steps[k]
    fix = fixes[step.fix]
    per_m = 1 / step.detour_m
    old = range(steps[k - 1].first_state + 1, len(states))
    best = states[old.start].cost + step.weight * model.outlier if len(old) else np.inf
    n_new = n_labels = n_queued = 0

    for s in old:
        state = states[s]
        anchor = fixes[steps[state.anchor].fix]
        straight_m = between(anchor, fix)[2]
        if straight_m > model.max_gap_m:
            continue
        along_m, across_m = along_and_across(arcs[state.arc], fix)
        distance_m = np.sqrt(across_m * across_m + (along_m - state.offset_m) ** 2)
        if along_m < state.offset_m and distance_m < step.radius_m:
            surprise_m2 = _surprise_m(state, step, arcs[state.arc], across_m) ** 2 + (along_m - state.offset_m) ** 2
            cost = position_cost(model, step, distance_m**2, surprise_m2, noise_m)
            cost = step.weight * (cost + straight_m * per_m)
            n_new = _offer(new, n_new, state.cost + cost, state.arc, state.offset_m, HELD, s, k, -1)
            best = min(best, state.cost + cost)
        for back in range(2):  # onward, or after a U-turn on the spot
            a = state.arc ^ back
            cost = state.cost - step.weight * straight_m * per_m
            if back:
                cost += step.u_turn + model.wrong_way_penalty * arcs[a].wrong_way
            priority = cost + (distance_m - noise_m) * per_m
            if priority < best + step.beam:
                label = labels[n_labels]
                label.from_m = arcs[a].length_m - state.offset_m if back else state.offset_m
                label.cost, label.length_m = cost - label.from_m * cost_per_m(model, step, arcs[a]), -label.from_m
                label.straight_m = straight_m
                label.limit_m = MAX_SPEED_MPS * (fix.seconds - anchor.seconds + 1) + 4 * noise_m
                label.arc, label.parent, label.state, label.is_stale = a, -1, s, False
                n_queued = push(queue, n_queued, priority, n_labels)
                n_labels += 1
    n_seeds = n_labels

    onward = -1  # past a mere bend there is no choice to make, so the search goes on without the queue
    while onward >= 0 or (n_queued and queue[0].priority < best + step.beam):
        at, onward = onward, -1
        if at < 0:
            at = queue[0].label
            n_queued = pop(queue, n_queued)
        label = labels[at]
        if label.is_stale:
            continue
        a = label.arc
        arc = arcs[a]
        arc_per_m = cost_per_m(model, step, arc)
        offset_m, cost = _fit(arcs, a, label.from_m, states[label.state], fix, step, noise_m, model)
        if cost < np.inf and label.length_m + offset_m <= label.limit_m:
            shortfall_m = max(label.straight_m - label.length_m - offset_m, 0.0)
            cost += label.cost + offset_m * arc_per_m + step.weight * 2 * shortfall_m * per_m
            if cost < best + step.beam:
                n_new = _offer(new, n_new, cost, a, offset_m, MOVED, label.state, k, at)
                best = min(best, cost)

        east_m, north_m = offset_from(arcs[a ^ 1], fix)
        left_m = np.sqrt(east_m * east_m + north_m * north_m)
        end_cost, length_m = label.cost + arc.length_m * arc_per_m, label.length_m + arc.length_m
        bound = (left_m - noise_m) * per_m
        if left_m > step.reach_m or length_m > label.limit_m or end_cost + bound >= best + step.beam:
            continue
        out = a ^ 1
        is_bend = arcs[out].sibling != out and arcs[arcs[out].sibling].sibling == out
        while n_labels < len(labels):
            out = arcs[out].sibling
            cost = end_cost + turn_cost(model, arcs, rules, a, out, step.u_turn)
            known = arcs[out].label
            is_known = n_seeds <= known < n_labels and labels[known].arc == out
            if cost + bound < best + step.beam and not (is_known and labels[known].cost <= cost):
                if is_known:
                    labels[known].is_stale = True
                child = labels[n_labels]
                child.cost, child.length_m, child.from_m = cost, length_m, 0.0
                child.straight_m, child.limit_m = label.straight_m, label.limit_m
                child.arc, child.parent, child.state, child.is_stale = out, at, label.state, False
                arcs[out].label = n_labels
                if is_bend:
                    onward = n_labels
                else:
                    n_queued = push(queue, n_queued, cost + bound, n_labels)
                n_labels += 1
            if is_bend or out == a ^ 1:
                break

    for s in old:
        state = states[s]
        cost = state.cost + step.weight * model.outlier
        if cost < best + step.beam and k - state.anchor <= model.max_skips:
            n_new = _offer(new, n_new, cost, state.arc, state.offset_m, SKIPPED, s, state.anchor, -1)
    return n_new, best
