"""The grid of road tiles, and how far from a trace its match may reach."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from worldtrace.pipelines.geo import METRES_PER_DEGREE, distance_m

E7 = 10_000_000
TILE_E7 = E7 // 8
N_COLUMNS, N_ROWS = 360 * E7 // TILE_E7, 180 * E7 // TILE_E7
MAX_SPEED_MPS = 70.0
MIN_REACH_M, MAX_REACH_M = 1_000.0, 30_000.0


@register_jitable
def wrap_e7(lon_e7: Any) -> Any:
    """A 64-bit difference of longitudes, taken the short way."""
    return lon_e7 - 360 * E7 * (lon_e7 > 180 * E7) + 360 * E7 * (lon_e7 < -180 * E7)


@register_jitable
def tile_number(column: Any, row: Any) -> Any:
    """Z order, so that tiles near in number are near on the ground. Columns wrap round the globe."""
    column, row = column % N_COLUMNS, np.minimum(np.maximum(row, 0), N_ROWS - 1)
    number = column * 0
    for bit in range(12):
        number |= (column >> bit & 1) << 2 * bit | (row >> bit & 1) << 2 * bit + 1
    return number


@register_jitable
def column_and_row(lon_e7: Any, lat_e7: Any) -> tuple[Any, Any]:
    return (lon_e7 + 180 * E7) // TILE_E7, (lat_e7 + 90 * E7) // TILE_E7


@register_jitable
def reach_m(step_m: float, step_s: float) -> float:
    """No route to a fix uses a junction farther from it than this, given the step from the fix before."""
    return min(MIN_REACH_M + min(2 * step_m, MAX_SPEED_MPS * step_s), MAX_REACH_M)


def tiles_near(lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The sorted numbers of all tiles on which the match of these fixes may depend."""
    lon, lat, seconds = (np.ascontiguousarray(values, np.float64) for values in (lon, lat, seconds))
    return np.array(sorted(set(_tiles_near(lon, lat, seconds))), np.int64)


@njit(cache=True)
def _tiles_near(lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> list[int]:
    tiles = []
    last_box = (0, -1, 0, -1)
    for i in range(len(lon)):
        before = max(i - 1, 0)
        step_s = seconds[i] - seconds[before]
        # At a second or less the bound by speed is tight enough, and saves a square root.
        step_m = distance_m(lon[before], lat[before], lon[i], lat[i]) if step_s > 1 else np.inf
        north_e7 = int(1.01 * reach_m(step_m, max(step_s, 1.0)) / METRES_PER_DEGREE * E7)
        east_e7 = int(north_e7 / max(np.cos(np.radians(lat[i])), 0.01))
        lon_e7, lat_e7 = int(lon[i] * E7), int(lat[i] * E7)
        west, south = column_and_row(lon_e7 - east_e7, lat_e7 - north_e7)
        east, north = column_and_row(lon_e7 + east_e7, lat_e7 + north_e7)
        if (west, east, south, north) != last_box:
            last_box = (west, east, south, north)
            for column in range(west, east + 1):
                for row in range(south, north + 1):
                    tiles.append(tile_number(column, row))
    return tiles
