"""A piece of a recording: its fixes, at most one a second, with no cut between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from worldtrace.pipelines.cleaning import cuts
from worldtrace.pipelines.geo import distance_m, wrap_degrees

MISSING_I32 = np.iinfo(np.int32).min
_BOUNDS = ("min_lon", "max_lon", "min_lat", "max_lat")


@dataclass(frozen=True)
class Piece:
    seconds: np.ndarray  # whole, rising from 0
    lon_e6: np.ndarray
    lat_e6: np.ndarray
    ele_dm: np.ndarray  # MISSING_I32 where unknown

    @cached_property
    def lon(self) -> np.ndarray:
        return self.lon_e6 / 1e6

    @cached_property
    def lat(self) -> np.ndarray:
        return self.lat_e6 / 1e6

    @property
    def n_points(self) -> int:
        """Once its gaps are filled."""
        return int(self.seconds[-1]) + 1

    def part(self, fixes: slice) -> Piece:
        seconds = self.seconds[fixes]
        return Piece(seconds - seconds[0], self.lon_e6[fixes], self.lat_e6[fixes], self.ele_dm[fixes])

    def stops(self, radius_m: float, longer_than_s: int) -> np.ndarray:
        return cuts.stops(self.seconds.astype(np.int64), self.lon, self.lat, radius_m, longer_than_s)

    def pack(self) -> bytes:
        return np.array([self.seconds, self.lon_e6, self.lat_e6, self.ele_dm], np.int32).tobytes()

    @staticmethod
    def unpack(packed: bytes) -> Piece:
        return Piece(*np.frombuffer(packed, np.int32).reshape(4, -1))

    def filled(self) -> Piece:
        """With a point for every second, on the straight line between fixes."""
        known = self.ele_dm != MISSING_I32
        if self.n_points == len(known) and np.count_nonzero(known) in (0, len(known)):
            return self
        every_second = np.arange(self.n_points)
        lon = wrap_degrees(np.interp(every_second, self.seconds, np.unwrap(self.lon, period=360)))
        lat = np.interp(every_second, self.seconds, self.lat)
        ele_dm = np.full(len(every_second), float(MISSING_I32))
        if known.any():
            ele_dm = np.interp(every_second, self.seconds[known], self.ele_dm[known], MISSING_I32, MISSING_I32)
        return Piece(every_second, to_e6(lon), to_e6(lat), np.rint(ele_dm).astype(np.int32))


def to_e6(degrees: np.ndarray) -> np.ndarray:
    return np.rint(degrees * 1e6).astype(np.int32)


@njit(cache=True)
def step_lengths_m(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    steps_m = np.empty(max(len(lon) - 1, 0))
    for step in range(len(steps_m)):
        steps_m[step] = distance_m(lon[step], lat[step], lon[step + 1], lat[step + 1])
    return steps_m


def summarize(piece: Piece) -> dict[str, float]:
    """The columns that describe a piece, from its fixes or from all its points alike."""
    length_m, top_mps, *bounds = _totals(piece.seconds, piece.lon, piece.lat)
    speeds = {"mean_speed_mps": length_m / (piece.n_points - 1), "max_speed_mps": top_mps}
    return {"n_points": piece.n_points, "length_m": length_m, **speeds, **dict(zip(_BOUNDS, bounds, strict=True))}


@njit(cache=True)
def _totals(seconds: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> tuple[float, ...]:
    length_m = top_mps = least_east = most_east = 0.0
    west, east, south, north = lon[0], lon[0], lat[0], lat[0]
    for fix in range(1, len(lon)):
        step_m = distance_m(lon[fix - 1], lat[fix - 1], lon[fix], lat[fix])
        length_m, top_mps = length_m + step_m, max(top_mps, step_m / (seconds[fix] - seconds[fix - 1]))
        south, north, east_of_start = min(south, lat[fix]), max(north, lat[fix]), wrap_degrees(lon[fix] - lon[0])
        if east_of_start < least_east:
            least_east, west = east_of_start, lon[fix]
        if east_of_start > most_east:
            most_east, east = east_of_start, lon[fix]
    return length_m, top_mps, west, east, south, north
