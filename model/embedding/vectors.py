"""The embedding: a unit vector whose product with another says how alike two tracks are.

Its first part is the route, as cosines and sines of plane waves. Two places agree on the waves that are longer than
the distance between them, and cancel on the others. Its second part is the motion, from the encoder, which knows
nothing of place or heading. Lakes keep these vectors: changing a number here needs a new `RECIPE`.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from worldtrace.model.embedding.resampling import Ruler, smoothed
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.geo import EARTH_RADIUS_M, cartesian_m
from worldtrace.schemas.embeddings import PARTS, ROUTE_SIZE
from worldtrace.schemas.errors import UserError

RECIPE = "1"  # of the vectors and the anomaly score; part of a model's version
_MOTION_SHARE = 0.02  # noise changes the motion far more than the route
_N_WAYPOINTS = 32
_N_PASSAGE_WAVES = ROUTE_SIZE // 2 - _N_WAYPOINTS
_PASSAGE_STEPS = 2  # before and after a point, of about ten seconds each


def _spread(count: int, prime: int) -> np.ndarray:
    """Evenly from 0 to 1 in a mixed order, and unlike random numbers the same on every machine and for ever."""
    return np.sqrt(prime) * np.arange(1, count + 1) % 1


def _waves(count: int, shortest_m: float, longest_m: float, primes: tuple[int, int, int]) -> np.ndarray:
    """A column for each wave: its radians per metre along the Earth's three axes."""
    heights, turns, lengths = (_spread(count, prime) for prime in primes)
    directions = cartesian_m(360 * turns, np.degrees(np.arcsin(heights))).T / EARTH_RADIUS_M
    return directions * 2 * np.pi / (shortest_m * (longest_m / shortest_m) ** lengths)


_WAYPOINT_SHARES, _WAYPOINT_WAVES = _spread(_N_WAYPOINTS, 2), _waves(_N_WAYPOINTS, 500, 300_000, (3, 5, 7))
_PASSAGE_WAVES = np.vstack(
    [_waves(_N_PASSAGE_WAVES, 400, 10_000, (2, 3, 5)), _waves(_N_PASSAGE_WAVES, 200, 2_000, (7, 11, 13))]
)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _cos_sin(radians: np.ndarray) -> np.ndarray:
    near_zero = (radians - 2 * np.pi * np.rint(radians / (2 * np.pi))).astype(np.float32)  # several times faster
    return np.hstack([np.cos(near_zero), np.sin(near_zero)])


def _waypoints(even: Tracks) -> np.ndarray:
    """Each wave is read at one share of the distance. They say how near two routes run, from metres to regions."""
    lon, lat, _ = Ruler.of_distance(even).at(np.arange(even.n_tracks)[:, None], _WAYPOINT_SHARES)
    return _unit(_cos_sin((cartesian_m(lon, lat) * _WAYPOINT_WAVES.T).sum(-1)))


def _passages(even: Tracks) -> np.ndarray:
    """Waves of place and velocity, summed over time. They tell trips of one route apart, even if an end is lost."""
    place, points, owner = cartesian_m(even.lon, even.lat), np.arange(len(even.lon)), even.owners
    first, last = even.offsets[owner], even.offsets[owner + 1] - 1
    before, after = np.maximum(points - _PASSAGE_STEPS, first), np.minimum(points + _PASSAGE_STEPS, last)
    move = (place[after] - place[before]) * (40 / (even.seconds[after] - even.seconds[before]))[:, None]
    taper = np.sin(np.pi * (points - first + 0.5) / (last - first + 1)).astype(np.float32) ** 0.5
    by_track = csr_array((taper, points, even.offsets), shape=(even.n_tracks, len(points)))
    return _unit(by_track @ _cos_sin(np.hstack([place, move]) @ _PASSAGE_WAVES))


def embeddings(tracks: Tracks, encode: Callable[[Tracks], np.ndarray]) -> np.ndarray:
    even = smoothed(tracks)
    route = _unit(np.hstack([_waypoints(even), _passages(even)]))
    parts = (1 - _MOTION_SHARE) ** 0.5 * route, _MOTION_SHARE**0.5 * _unit(encode(even))
    return np.hstack(parts, dtype=np.float32)


def part_of(vectors: np.ndarray, by: str) -> np.ndarray:
    """The `route` or the `motion` of embeddings, or `both`, as unit vectors."""
    if by not in PARTS:
        raise UserError(f"there is no part {by!r} of an embedding: choose from {', '.join(PARTS)}")
    return _unit(vectors[..., PARTS[by]])
