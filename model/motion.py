"""The default preset's inputs. They describe motion alone, so the model is the same at any place and heading.

A hidden point is described in a frame along its own direction of travel. Its answer is the Kalman estimate plus a
weighted sum of `moves`, such as "ahead by the gap's scale" or "towards the corner", and the network gives the weights.
"""

import math

import numpy as np

from worldtrace.model.kalman import Kalman, fix_before, smooth, states_at
from worldtrace.pipelines.kernels import allocating_kernel

PATCH_POINTS = 4  # visible fixes in a token
_POINT_FEATURES = 8
_REACH = (0, 1, 2, 3, 4, 6, 9, 14, 22, 36, 63)  # segments on each side of a gap run between these fixes
_SEGMENT_FEATURES = 7
N_VISIBLE_FEATURES = PATCH_POINTS * _POINT_FEATURES
N_MOVES = 12
_GAP_FEATURES = 40
N_HIDDEN_FEATURES = _GAP_FEATURES + 2 * (N_MOVES - 2) + 2 * (len(_REACH) - 1) * _SEGMENT_FEATURES

# Part of the weights' meaning: changing any of this module's numbers needs a new checkpoint format.
_SHARP = Kalman(0.5, 400.0, 2.5)
_SMOOTH = Kalman(5.0, 200.0, 3.0)
_HEADING_BASE_M = 4.0  # a shorter step says little about the heading
_STOPPED_MPS = 0.7


@allocating_kernel
def _length(vector: complex) -> float:
    return math.sqrt(vector.real**2 + vector.imag**2)


@allocating_kernel
def _unit(vector: complex) -> complex:
    return vector * (1 / (_length(vector) + 1e-9))


@allocating_kernel
def _squash(value: float) -> float:
    """Linear near zero, a square root beyond one, and never above 10."""
    return min(max(value / math.sqrt(1 + abs(value)), -10.0), 10.0)


@allocating_kernel
def _put(features: np.ndarray, slot: int, vector: complex) -> None:
    features[slot], features[slot + 1] = _squash(vector.real), _squash(vector.imag)


@allocating_kernel
def _log_seconds(seconds: float) -> float:
    return math.log(min(seconds, 1000.0) + 0.5) * 0.6 - 1


@allocating_kernel
def _velocity(place: np.ndarray, seconds: np.ndarray, first: int, last: int) -> complex:
    return (place[last] - place[first]) * (1 / (seconds[last] - seconds[first])) if last > first else 0j


@allocating_kernel
def _heading(place: np.ndarray, first: int, last: int, back: int, ahead: int) -> complex:
    """The direction from `first` to `last`, which move apart by `back` and `ahead` until it is clear."""
    while _length(place[last] - place[first]) < _HEADING_BASE_M:
        wider = max(first - back, 0), min(last + ahead, len(place) - 1)
        if wider == (first, last):
            break
        first, last = wider
    return _unit(place[last] - place[first])


@allocating_kernel
def describe_visible(place: np.ndarray, seconds: np.ndarray, features: np.ndarray, token_seconds: np.ndarray) -> None:
    """Fill a token for every few fixes, with each one's speed, turn and acceleration."""
    before = change_before = 0j
    for fix in range(len(place)):
        token, slot = fix // PATCH_POINTS, fix % PATCH_POINTS * _POINT_FEATURES
        token_seconds[token] = seconds[fix]
        if fix == 0:
            continue
        row, step_s = features[token], seconds[fix] - seconds[fix - 1]
        velocity = _velocity(place, seconds, fix - 1, fix)
        row[slot], row[slot + 1] = _squash(_length(velocity) / 5), _log_seconds(step_s)
        row[slot + 2], row[slot + 3] = 1.0, 1 / (1 + _length(velocity))
        change = velocity - before if fix > 1 else 0j
        frame = _unit(velocity + before).conjugate()
        _put(row, slot + 4, change * frame)
        _put(row, slot + 6, (change - change_before) * frame)
        before, change_before = velocity, change


@allocating_kernel
def _habits(place: np.ndarray, seconds: np.ndarray, surprise: np.ndarray) -> tuple[np.ndarray, complex]:
    """What the whole window says of speeds, stops, noise and timing, and the direction of its street grid times 4."""
    n_steps = max(len(place) - 1, 1)
    length_m = top_mps = stopped_s = cruise = log_surprise = jitter = roughness = 0.0
    grid = 0j
    for fix in range(1, len(place)):
        step, step_s = place[fix] - place[fix - 1], seconds[fix] - seconds[fix - 1]
        speed_mps, direction = _length(step) / step_s, _unit(step)
        length_m += _length(step)
        cruise += _length(step) * speed_mps
        top_mps = max(top_mps, speed_mps)
        stopped_s += step_s * (speed_mps < _STOPPED_MPS)
        log_surprise += math.log(surprise[fix] + 0.02)
        grid += _length(step) * (direction * direction) * (direction * direction)
        if fix > 1:
            jitter += abs(step_s - seconds[fix - 1] + seconds[fix - 2]) > 0.1 * step_s
            roughness += min(surprise[fix] + surprise[fix - 1], 4.0)
    duration_s = seconds[-1] - seconds[0] + 1e-9
    habits = np.zeros(9)
    habits[0], habits[1], habits[2] = length_m / duration_s / 5, top_mps / 5, cruise / (length_m + 1e-9) / 5
    habits[3], habits[4], habits[5] = 3 * stopped_s / duration_s, log_surprise / n_steps + 1, 2 * jitter / n_steps
    habits[6], habits[7], habits[8] = roughness / n_steps, _log_seconds(duration_s / n_steps), n_steps / 32
    return habits, grid * (1 / (length_m + 1e-9))


@allocating_kernel
def _round_the_corner(chord: complex, leaving: complex, arriving: complex, share: float) -> complex:
    """The place `share` of the way along two straight legs with the given directions; on the chord if none fit."""
    turn = (leaving.conjugate() * arriving).imag
    if abs(turn) > 0.15:
        first_m, second_m = (chord.conjugate() * arriving).imag / turn, (leaving.conjugate() * chord).imag / turn
        if first_m > 0 and second_m > 0 and first_m + second_m < 2.5 * _length(chord):
            along_m = share * (first_m + second_m)
            return leaving * min(along_m, first_m) + arriving * max(along_m - first_m, 0.0)
    return chord * share


@allocating_kernel
def _describe_side(
    place: np.ndarray, seconds: np.ndarray, edge: int, direction: int, frame: complex, inner: complex, out: np.ndarray
) -> None:
    """Ever longer segments outward from a gap's edge: velocity, its change from the one before, speed and duration."""
    for segment in range(len(_REACH) - 1):
        near, far = edge + direction * _REACH[segment], edge + direction * _REACH[segment + 1]
        far = min(max(far, 0), len(place) - 1)
        if (far - near) * direction <= 0:
            break
        velocity, slot = _velocity(place, seconds, min(near, far), max(near, far)), segment * _SEGMENT_FEATURES
        _put(out, slot, velocity * frame * 0.2)
        _put(out, slot + 2, (velocity - inner) * frame)
        out[slot + 4] = _squash(_length(velocity) - _length(inner))
        out[slot + 5] = 1 / (1 + _length(velocity))
        out[slot + 6] = _log_seconds(abs(seconds[far] - seconds[near]) / abs(far - near)) + 1.5
        inner = velocity


@allocating_kernel
def describe_hidden(
    place: np.ndarray,
    seconds: np.ndarray,
    at: np.ndarray,
    features: np.ndarray,
    estimates: np.ndarray,
    moves: np.ndarray,
    scales_m: np.ndarray,
) -> None:
    """For each of `at`, fill in its features, the Kalman estimate, the moves from there, and the likely error."""
    last = len(place) - 1
    sharp, smoothed = smooth(_SHARP, place, seconds), smooth(_SMOOTH, place, seconds)
    states, smooth_states = states_at(_SHARP, sharp, seconds, at), states_at(_SMOOTH, smoothed, seconds, at)
    habits, grid = _habits(place, seconds, sharp.surprise)
    liveliness = min(math.sqrt(habits[1] / 3), 1.0)  # 0 for a track that never moves, which then stays put
    for query in range(len(at)):
        left = fix_before(seconds, at[query])
        right, is_forecast = min(left + 1, last), left == last
        since_s, until_s = at[query] - seconds[left], max(seconds[right] - at[query], 0.0)
        share = 0.0 if is_forecast else since_s / (since_s + until_s)
        reach_s = since_s if is_forecast else since_s * (1 - share)
        scale_m = liveliness * (0.5 + 0.5 * min(reach_s, 30.0) ** 1.6 * (min(max(reach_s, 30.0), 150.0) / 30))

        chord, estimate = place[right] - place[left], states[query, 0]
        before = _velocity(place, seconds, max(left - 1, 0), left)
        after = _velocity(place, seconds, right, min(right + 1, last))
        across = sharp.state[left, 1] if is_forecast else _velocity(place, seconds, left, right)
        leaving, arriving = _heading(place, left, left, 1, 0), _heading(place, right, right, 0, 1)
        heading = leaving if is_forecast else _heading(place, left, right, 1, 1)
        frame = heading.conjugate()
        straight = before * min(since_s, 60.0) if is_forecast else chord * share
        corner = straight if is_forecast else _round_the_corner(chord, leaving, arriving, share)
        lean_s = min(reach_s, 30.0)

        move = moves[query]
        move[0], move[1] = heading * scale_m, 1j * heading * scale_m
        move[2] = smooth_states[query, 0] - estimate
        move[3] = place[left] + straight - estimate
        move[4] = place[left] + corner - estimate if not is_forecast else 0j
        move[5] = (before - across) * lean_s * (1 - share)
        move[6] = (after - across) * lean_s * share
        move[7] = states[query, 1] * lean_s * 0.2
        move[8] = leaving * scale_m * (1 - share)
        move[9] = arriving * scale_m * share
        move[10] = (place[left] - estimate) * 0.3 if is_forecast else 0j
        move[11] = sharp.state[left, 2] * min(lean_s, 6.0) * lean_s * (1 - share) * 0.5
        estimates[query], scales_m[query] = estimate, scale_m

        row = features[query]
        row[0], row[1], row[2] = is_forecast, _log_seconds(since_s), 0.0 if is_forecast else _log_seconds(until_s)
        row[3], row[4] = 0.0 if is_forecast else 4 * share - 2, _log_seconds(since_s + until_s)
        row[5], row[6] = math.log(scale_m + 0.1) * 0.5 - 1, _squash(_length(chord) / 50)
        row[7], row[8] = _squash(sharp.surprise[left]), 0.0 if is_forecast else _squash(sharp.surprise[right])
        for i in range(len(habits)):
            row[9 + i] = _squash(habits[i])
        _put(row, 18, across * frame * 0.2)
        _put(row, 20, states[query, 1] * frame * 0.2)
        _put(row, 22, states[query, 2] * frame * 3)
        _put(row, 24, (sharp.state[left, 1] - before) * frame * 2)
        _put(row, 26, sharp.state[left, 2] * frame * 3)
        _put(row, 28, (smoothed.state[left, 1] - before) * frame * 2)
        _put(row, 30, smoothed.state[left, 2] * frame * 3)
        _put(row, 32, grid * (frame * frame) * (frame * frame) * 3)
        _put(row, 34, leaving * frame * 3)
        _put(row, 36, arriving * frame * 3)
        _put(row, 38, arriving * leaving.conjugate() * 2)
        for i in range(2, N_MOVES):
            _put(row, _GAP_FEATURES + 2 * (i - 2), move[i] * frame * (3 / (scale_m + 1e-9)))
        sides = row[_GAP_FEATURES + 2 * (N_MOVES - 2) :]
        _describe_side(place, seconds, left, -1, frame, across, sides)
        _describe_side(place, seconds, right, 1, frame, across, sides[len(sides) // 2 :])
