"""A route as cells of equal length, and a trip along it as each cell's pace and offset to the side.

A route is simplified and then evenly spaced, so it keeps nothing of the timing or the noise of the trip it came from.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from worldtrace.model.plane import from_plane, to_plane
from worldtrace.model.sampling import key_points
from worldtrace.model.tracks import Tracks
from worldtrace.schemas.errors import UserError

CELL_M = 10.0
MIN_ROUTE_M, MAX_ROUTE_M = 50.0, 5e6
ROAD_TOLERANCE_M, RECORDING_TOLERANCE_M = 2.0, 8.0  # smaller wiggles are no part of a route
_FASTEST_MPS = 150.0

Track = tuple[np.ndarray, np.ndarray, np.ndarray]


class Route(NamedTuple):
    nodes: np.ndarray  # the ends of its cells, as complex metres from the origin
    length_m: float
    origin: tuple[float, float]

    @property
    def n_cells(self) -> int:
        return len(self.nodes) - 1

    @property
    def node_m(self) -> np.ndarray:
        return np.linspace(0, self.length_m, len(self.nodes))

    @property
    def cell_m(self) -> np.ndarray:
        """How far along the middle of each cell is."""
        return (np.arange(self.n_cells) + 0.5) * (self.length_m / self.n_cells)

    def degrees(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return from_plane(place.real, place.imag, *self.origin)

    def place_and_left(self, along_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place on the route, and a metre to its left; less in a corner, so that an offset never jumps."""
        left = 1j * np.gradient(self.nodes, self.length_m / self.n_cells)
        return np.interp(along_m, self.node_m, self.nodes), np.interp(along_m, self.node_m, left)


class Trip(NamedTuple):
    """A real trip."""

    route: Route
    track: Track  # its fixes
    along_m: np.ndarray  # of each fix
    is_matched: bool  # whether the route is a map's, or only the simplified fixes


def _places(lon: np.ndarray, lat: np.ndarray, origin: tuple[float, float]) -> np.ndarray:
    east_m, north_m = to_plane(lon, lat, *origin)
    return east_m + 1j * north_m


def make_route(lon: np.ndarray, lat: np.ndarray, tolerance_m: float) -> tuple[Route, np.ndarray] | None:
    """The route through the points and how far along it each is, or None if it is too short."""
    if len(lon) < 2:
        return None
    origin, points = (float(lon[0]), float(lat[0])), np.arange(len(lon))
    place, is_corner = _places(lon, lat, origin), key_points(Tracks.of([(lon, lat, points)]), points, tolerance_m)
    is_corner[[0, -1]] = True
    corners = place[is_corner]
    sides = np.diff(corners)
    corner_m = np.append(0, np.cumsum(abs(sides)))
    if (length_m := corner_m[-1]) < MIN_ROUTE_M:
        return None
    if length_m > MAX_ROUTE_M:
        raise UserError(f"a route is {length_m / 1000:,.0f} km long, and the most is {MAX_ROUTE_M / 1000:,.0f} km")
    side = np.minimum(np.cumsum(is_corner) - 1, len(sides) - 1)
    ahead_m = ((place - corners[side]) * sides[side].conj()).real / (abs(sides[side]) + 1e-9)
    along_m = np.maximum.accumulate(corner_m[side] + ahead_m.clip(0, abs(sides[side])))
    nodes = np.interp(np.linspace(0, length_m, round(length_m / CELL_M) + 1), corner_m, corners)
    return Route(nodes, length_m, origin), along_m


def profile_of(trip: Trip) -> np.ndarray:
    """For each cell, the logarithm of its seconds per metre, and the metres by which the fixes pass to its left."""
    route, (lon, lat, seconds) = trip.route, trip.track
    along_m = trip.along_m + 1e-6 * (seconds - seconds[0])  # so that it rises even in a stop
    moments = np.arange(seconds[0], seconds[-1] + 0.25, 0.5)
    node_s = np.interp(route.node_m, PchipInterpolator(seconds, along_m)(moments), moments)
    node_s[[0, -1]] = seconds[[0, -1]]
    pace = np.maximum(np.diff(node_s) / np.diff(route.node_m), 1 / _FASTEST_MPS)
    on_route, left = route.place_and_left(trip.along_m)
    offset_m = ((_places(lon, lat, route.origin) - on_route) * left.conj()).real
    return np.stack([np.log(pace), np.interp(route.cell_m, along_m, offset_m)], -1)


def drive(route: Route, profile: np.ndarray, interval_s: float) -> Track:
    """The reverse: a fix every `interval_s`, until the route's end is reached."""
    node_s = np.append(0, np.cumsum(np.exp(profile[:, 0]) * np.diff(route.node_m)))
    seconds = np.arange(np.ceil(node_s[-1] / interval_s) + 1) * interval_s
    along_m = PchipInterpolator(node_s, route.node_m)(np.minimum(seconds, node_s[-1]))
    on_route, left = route.place_and_left(along_m)
    return *route.degrees(on_route + left * np.interp(along_m, route.cell_m, profile[:, 1])), seconds
