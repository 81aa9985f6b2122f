"""A Kalman smoother for damped velocity and correlated acceleration. It answers at any time, in one pass each way.

The two axes share their covariances, so a place is one complex number. The backward pass is the modified
Bryson-Frazier form, which inverts no matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from worldtrace.pipelines.kernels import allocating_kernel

_FIRST_SPEED_MPS = 30.0  # the spread of speeds before any fix is seen


class Kalman(NamedTuple):
    """Accelerations have a spread of 1 m/s². Only the ratio of the two noises moves the estimate."""

    noise_m: float = 0.6
    velocity_memory_s: float = 60.0
    acceleration_memory_s: float = 4.0


class Smoothed(NamedTuple):
    """For each fix; states are place, velocity and acceleration."""

    state: np.ndarray  # given the fixes up to this one
    covariance: np.ndarray  # of that state
    pull: np.ndarray  # what this fix and later ones say: the state before the fix moves by its covariance times this
    surprise: np.ndarray  # the fix's distance from its forecast, in standard deviations


@allocating_kernel
def _transition(kalman: Kalman, seconds: float, move: np.ndarray, noise: np.ndarray) -> None:
    """Fill in the exact transition and process noise over `seconds`, from the system's three exponential modes."""
    slow, fast = 1 / kalman.velocity_memory_s, 1 / kalman.acceleration_memory_s
    if abs(fast - slow) < 0.02 * fast:  # the closed form needs two distinct rates
        slow = 0.98 * fast
    lost_slow, lost_fast = -math.expm1(-slow * seconds), -math.expm1(-fast * seconds)
    spread = 1 / (fast - slow)
    move[0, 0], move[0, 1], move[0, 2] = 1.0, lost_slow / slow, spread * (lost_slow / slow - lost_fast / fast)
    move[1, 0], move[1, 1], move[1, 2] = 0.0, 1 - lost_slow, spread * (lost_fast - lost_slow)
    move[2, 0], move[2, 1], move[2, 2] = 0.0, 0.0, 1 - lost_fast

    # Each state's response to a jolt, as weights of the modes 1, exp(-slow t) and exp(-fast t).
    responses = ((1 / (slow * fast), -spread / slow, spread / fast), (0.0, spread, -spread), (0.0, 0.0, 1.0))
    both = (lost_slow + lost_fast - lost_slow * lost_fast) / (slow + fast)
    overlaps = (
        (seconds, lost_slow / slow, lost_fast / fast),
        (lost_slow / slow, lost_slow * (2 - lost_slow) / (2 * slow), both),
        (lost_fast / fast, both, lost_fast * (2 - lost_fast) / (2 * fast)),
    )
    for i in range(3):
        for j in range(i + 1):
            total = 0.0
            for mode in range(3):
                total += responses[i][mode] * _dot(overlaps[mode], responses[j])
            noise[i, j] = noise[j, i] = 2 * fast * total


@allocating_kernel
def _dot(a: tuple, b: tuple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@allocating_kernel
def _add_carried(move: np.ndarray, covariances: np.ndarray, fix: int, total: np.ndarray) -> None:
    """Add `move @ covariances[fix] @ move.T` to `total`."""
    for i in range(3):
        a = b = c = 0.0
        for k in range(3):
            a += move[i, k] * covariances[fix, k, 0]
            b += move[i, k] * covariances[fix, k, 1]
            c += move[i, k] * covariances[fix, k, 2]
        for j in range(3):
            total[i, j] += a * move[j, 0] + b * move[j, 1] + c * move[j, 2]


@allocating_kernel
def smooth(kalman: Kalman, place: np.ndarray, seconds: np.ndarray) -> Smoothed:
    n = len(place)
    state, pull = np.zeros((n, 3), np.complex128), np.zeros((n, 3), np.complex128)
    covariance, moves, gain, surprise = np.zeros((n, 3, 3)), np.zeros((n, 3, 3)), np.zeros((n, 3)), np.zeros(n)
    move, prior = np.zeros((3, 3)), np.zeros((3, 3))
    state[0, 0] = place[0]
    covariance[0, 0, 0], covariance[0, 1, 1], covariance[0, 2, 2] = kalman.noise_m**2, _FIRST_SPEED_MPS**2, 1.0
    for fix in range(1, n):
        _transition(kalman, seconds[fix] - seconds[fix - 1], move, prior)
        _add_carried(move, covariance, fix - 1, prior)
        for i in range(3):
            for j in range(3):
                moves[fix, i, j] = move[i, j]
                state[fix, i] += move[i, j] * state[fix - 1, j]
        miss, variance = place[fix] - state[fix, 0], prior[0, 0] + kalman.noise_m**2
        pull[fix, 0] = miss * (1 / variance)
        surprise[fix] = math.sqrt((miss.real**2 + miss.imag**2) / variance)
        for i in range(3):
            gain[fix, i] = prior[i, 0] / variance
            state[fix, i] += gain[fix, i] * miss
            for j in range(3):
                covariance[fix, i, j] = prior[i, j] - gain[fix, i] * prior[0, j]
    for fix in range(n - 2, 0, -1):
        for i in range(3):
            later = 0j
            for j in range(3):
                later += moves[fix + 1, j, i] * pull[fix + 1, j]
            pull[fix, i] += later
            pull[fix, 0] -= gain[fix, i] * later
    return Smoothed(state, covariance, pull, surprise)


@allocating_kernel
def states_at(kalman: Kalman, smoothed: Smoothed, seconds: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Place, velocity and acceleration at each of `at`, none of which is before the first fix."""
    states = np.zeros((len(at), 3), np.complex128)
    move, prior, unused = np.zeros((3, 3)), np.zeros((3, 3)), np.zeros((3, 3))
    for query in range(len(at)):
        fix = fix_before(seconds, at[query])
        _transition(kalman, at[query] - seconds[fix], move, prior)
        for i in range(3):
            for j in range(3):
                states[query, i] += move[i, j] * smoothed.state[fix, j]
        if fix + 1 < len(seconds):
            _add_carried(move, smoothed.covariance, fix, prior)
            _transition(kalman, seconds[fix + 1] - at[query], move, unused)
            for j in range(3):
                pull = 0j
                for k in range(3):
                    pull += move[k, j] * smoothed.pull[fix + 1, k]
                for i in range(3):
                    states[query, i] += prior[i, j] * pull
    return states


@allocating_kernel
def fix_before(seconds: np.ndarray, at: float) -> int:
    """The last fix at or before `at`, or else the first. (`np.searchsorted` takes seconds to compile.)"""
    low, high = 0, len(seconds)
    while high - low > 1:
        middle = (low + high) // 2
        if seconds[middle] <= at:
            low = middle
        else:
            high = middle
    return low
