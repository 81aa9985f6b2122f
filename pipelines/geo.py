"""Distances and headings on the sphere, for scalars and arrays, inside and outside compiled kernels."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

EARTH_RADIUS_M = 6_371_008.8
METRES_PER_DEGREE = EARTH_RADIUS_M * np.pi / 180


@register_jitable
def wrap_degrees(degrees: Any) -> Any:
    """Into -180 to 180. A difference of longitudes so wrapped takes the short way."""
    return degrees - 360.0 * np.rint(degrees / 360.0)


@register_jitable
def east_north_m(lon_a: Any, lat_a: Any, lon_b: Any, lat_b: Any) -> tuple[Any, Any]:
    """From a to b on a plane laid between them: within 0.01 % up to 100 km, away from the poles."""
    east_m = wrap_degrees(lon_b - lon_a) * np.cos(np.radians((lat_a + lat_b) / 2)) * METRES_PER_DEGREE
    return east_m, (lat_b - lat_a) * METRES_PER_DEGREE


@register_jitable
def distance_m(lon_a: Any, lat_a: Any, lon_b: Any, lat_b: Any) -> Any:
    east_m, north_m = east_north_m(lon_a, lat_a, lon_b, lat_b)
    return np.sqrt(east_m * east_m + north_m * north_m)


def cartesian_m(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """From the Earth's centre, in a new last axis."""
    lon, lat = np.radians(lon), np.radians(lat)
    return EARTH_RADIUS_M * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
