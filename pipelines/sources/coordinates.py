"""Brings a table's coordinates into WGS84."""

from functools import cache
from typing import Any

import numpy as np

from worldtrace.pipelines.sources.options import GCJ02
from worldtrace.pipelines.sources.trace import Refusal
from worldtrace.schemas.errors import UserError

_KRASOVSKY_RADIUS_M, _KRASOVSKY_ECCENTRICITY_SQUARED = 6_378_245.0, 0.006693421622965943


def _is_gcj02(crs: str) -> bool:
    return crs.lower().replace("-", "") == GCJ02


@cache
def _transformer(crs: str) -> Any:
    import pyproj  # most tables are in degrees already

    try:
        return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise UserError(f"--crs {crs}: give a code such as EPSG:32616, or {GCJ02}") from None


def check_crs(crs: str) -> None:
    to_wgs84(np.zeros(2), np.zeros(2), crs)


def to_wgs84(x: np.ndarray, y: np.ndarray, crs: str | None) -> tuple[np.ndarray, np.ndarray]:
    if crs is None:
        return x, y
    if not _is_gcj02(crs):
        return _transformer(crs).transform(x, y)
    lon, lat = x.copy(), y.copy()
    in_china = (x > 72.004) & (x < 137.8347) & (y > 0.8293) & (y < 55.8271)
    for _ in range(3):  # the shift has no closed inverse, but it varies slowly: three rounds reach a millimetre
        east, north = gcj02_shift(lon[in_china], lat[in_china])
        lon[in_china], lat[in_china] = x[in_china] - east, y[in_china] - north
    return lon, lat


def gcj02_shift(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The degrees that China's GCJ-02 adds to a WGS84 position."""

    def waves(degrees: np.ndarray, *terms: tuple[float, float]) -> Any:
        return sum(height_m * np.sin(np.pi * rate * degrees) for height_m, rate in terms) * 2 / 3

    x, y = lon - 105, lat - 35
    shared_m = 0.1 * x * y + waves(x, (20, 6), (20, 2))
    east_m = 300 + x + 2 * y + 0.1 * x * x + 0.1 * np.sqrt(np.abs(x)) + shared_m
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.2 * np.sqrt(np.abs(x)) + shared_m
    east_m += waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    north_m += waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    flattening = 1 - _KRASOVSKY_ECCENTRICITY_SQUARED * np.sin(np.radians(lat)) ** 2
    normal_m = _KRASOVSKY_RADIUS_M / np.sqrt(flattening)
    meridian_m = normal_m * (1 - _KRASOVSKY_ECCENTRICITY_SQUARED) / flattening
    return np.degrees(east_m / (normal_m * np.cos(np.radians(lat)))), np.degrees(north_m / meridian_m)


def is_on_globe(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return (np.abs(lon) <= 180) & (np.abs(lat) <= 90)


def check_axes(lon: np.ndarray, lat: np.ndarray) -> None:
    """Refuse a sample that is mostly off the globe. Its odd rows are left for `process` to drop."""
    is_given = ~np.isnan(lon + lat) & ((lon != 0) | (lat != 0))
    lon, lat = lon[is_given], lat[is_given]
    if 2 * is_on_globe(lon, lat).sum() >= len(lon):
        return
    if is_on_globe(lat, lon).mean() > 0.9:
        detail = "Latitudes go past 90, so the axes look swapped: give --columns lon=NAME,lat=NAME the other way."
    else:
        detail = "The positions are not degrees of longitude and latitude: name their system with --crs."
    raise Refusal(detail, needs_user=True)
