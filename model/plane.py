"""Local metres: the stereographic plane at a point, which keeps angles and works at the poles and the antimeridian."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from worldtrace.pipelines.geo import EARTH_RADIUS_M, wrap_degrees


@register_jitable
def to_plane(lon: Any, lat: Any, origin_lon: Any, origin_lat: Any) -> tuple[Any, Any]:
    """Metres east and north of the origin."""
    turn, lat, origin_lat = np.radians(lon - origin_lon), np.radians(lat), np.radians(origin_lat)
    outward = np.cos(lat) * np.cos(turn)
    up = np.sin(origin_lat) * np.sin(lat) + np.cos(origin_lat) * outward
    north = np.cos(origin_lat) * np.sin(lat) - np.sin(origin_lat) * outward
    scale_m = 2 * EARTH_RADIUS_M / (1 + 1e-12 + up)  # finite at the antipode
    return scale_m * np.cos(lat) * np.sin(turn), scale_m * north


def from_plane(east_m: Any, north_m: Any, origin_lon: Any, origin_lat: Any) -> tuple[Any, Any]:
    east, north, origin_lat = east_m / EARTH_RADIUS_M, north_m / EARTH_RADIUS_M, np.radians(origin_lat)
    up = 1 - (east * east + north * north) / 4
    outward = np.cos(origin_lat) * up - np.sin(origin_lat) * north
    polar = np.sin(origin_lat) * up + np.cos(origin_lat) * north
    lon = wrap_degrees(origin_lon + np.degrees(np.arctan2(east, outward)))
    return lon, np.degrees(np.arctan2(polar, np.hypot(east, outward)))
