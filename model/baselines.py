"""Classical ways to fill and continue a track. Each takes fixes in complex metres, their seconds, and later times."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from worldtrace.model.kalman import Kalman, smooth, states_at

Method = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def last_fix(place: np.ndarray, seconds: np.ndarray, at: np.ndarray) -> np.ndarray:
    return place[np.searchsorted(seconds, at, side="right") - 1]


def constant_velocity(place: np.ndarray, seconds: np.ndarray, at: np.ndarray) -> np.ndarray:
    """On from the fix before, at the velocity with which it was reached."""
    before = np.searchsorted(seconds, at, side="right") - 1
    velocity = np.concatenate([[0], np.diff(place) / np.diff(seconds)])
    return place[before] + velocity[before] * (at - seconds[before])


def _interpolate(curve: Callable, place: np.ndarray, seconds: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Along a curve through the fixes, and at constant velocity after the last."""
    inside = curve(seconds, place.view(np.float64).reshape(-1, 2))(at) @ [1, 1j]
    return np.where(at <= seconds[-1], inside, constant_velocity(place, seconds, at))


pchip: Method = partial(_interpolate, PchipInterpolator)
spline: Method = partial(_interpolate, partial(CubicSpline, bc_type="natural"))


def linear(place: np.ndarray, seconds: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.where(at <= seconds[-1], np.interp(at, seconds, place), constant_velocity(place, seconds, at))


def kalman(settings: Kalman, place: np.ndarray, seconds: np.ndarray, at: np.ndarray) -> np.ndarray:
    return states_at(settings, smooth(settings, place, seconds), seconds, at)[:, 0]


def tune_kalman(mean_error: Callable[[Method], float]) -> Kalman:
    """The settings with the least error: the best of a coarse grid, refined by a simplex search."""
    from scipy.optimize import minimize

    def settings(logs: np.ndarray) -> Kalman:
        return Kalman(*np.exp(logs).tolist())

    def error(logs: np.ndarray) -> float:
        return mean_error(partial(kalman, settings(logs)))

    grid = np.log([(noise, slow, fast) for noise in (0.3, 3) for slow in (15, 200) for fast in (0.7, 5)])
    start = min(grid, key=error)
    options = {"maxfev": 70, "xatol": 0.05, "fatol": 1e-3, "initial_simplex": start + 0.8 * np.eye(4, 3)}
    bounds = np.log([(0.02, 100), (2, 2000), (0.1, 50)])
    return settings(minimize(error, start, method="Nelder-Mead", bounds=bounds, options=options).x)
