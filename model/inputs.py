"""A caller's arrays, checked and put in order."""

import numpy as np
from numpy.typing import ArrayLike

from worldtrace.model.tracks import Tracks
from worldtrace.schemas.errors import UserError

_RESOLUTION_S = 1e-4  # fixes closer in time than this are repeats


def _is_dated(values: ArrayLike) -> bool:
    array = np.asarray(values)
    return array.dtype.kind == "M" or (array.size > 0 and hasattr(array.flat[0], "timestamp"))


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        array = np.ma.filled(values, np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
        if array.dtype.kind == "M":
            array = array - np.datetime64(0, "s")
        elif _is_dated(array):  # datetime objects, which is what a pandas column with a time zone gives
            array = np.reshape(
                [moment.timestamp() if moment == moment else np.nan for moment in array.flat], array.shape
            )
        return np.asarray(array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array, np.float64)
    except TypeError, ValueError, AttributeError:
        raise UserError(f"{name} must hold numbers") from None


def usable_fixes(lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Indices in order of time, less the points with a missing value or a repeated time."""
    order = np.argsort(seconds, kind="stable")
    order = order[(np.isfinite(lon) & np.isfinite(lat) & np.isfinite(seconds))[order]]
    return order[np.diff(seconds[order], prepend=-np.inf) >= _RESOLUTION_S]


def checked_track(lon: ArrayLike, lat: ArrayLike, seconds: ArrayLike, min_fixes: int = 2) -> Tracks:
    x, y, t = _numbers("lon", lon), _numbers("lat", lat), _numbers("seconds", seconds)
    if x.ndim != 1 or not x.shape == y.shape == t.shape:
        raise UserError(
            f"lon, lat and seconds must be lists of one length, not of shapes {x.shape}, {y.shape}, {t.shape}"
        )
    order = usable_fixes(x, y, t)
    if len(order) < min_fixes:
        raise UserError(f"a track needs {min_fixes} or more fixes at different times, and this one has {len(order)}")
    if abs(y[order]).max() > 90 or abs(x[order]).max() > 360:
        raise UserError("lon and lat must be degrees, with lat between -90 and 90: are they swapped, or projected?")
    return Tracks.of([(x[order], y[order], t[order])])


def checked_times(at: ArrayLike, like: ArrayLike) -> np.ndarray:
    wanted = _numbers("at", at)
    if wanted.size and _is_dated(at) != _is_dated(like):
        raise UserError("the track's times and `at` must both be dates, or both be seconds")
    if not np.isfinite(wanted).all():
        raise UserError("`at` has a missing or infinite time")
    return wanted
