"""The embedding: a unit vector whose product with another says how alike two tracks are.

Its first part is the route. Each pair of numbers there is the cosine and sine of a plane wave at one spot of the
track, so the product of two routes is about the share of the wavelengths that are longer than the distance between
them. Its second part is the motion, from the encoder, which knows nothing of place or heading.
"""

from collections.abc import Callable

import numpy as np

from worldtrace.model.embedding.resampling import Ruler, smoothed
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.geo import EARTH_RADIUS_M
from worldtrace.schemas.embeddings import PARTS, ROUTE_SIZE
from worldtrace.schemas.errors import UserError

_MOTION_SHARE = 0.02  # noise changes the motion far more than the route
_N_WAVES = ROUTE_SIZE // 2
_SHORTEST_M, _LONGEST_M = 300.0, 300_000.0


def _waves() -> tuple[np.ndarray, np.ndarray]:
    """The share of the track at which each wave is read, and its radians per metre along the Earth's three axes.

    Multiples of irrational numbers spread them evenly, and are the same on every machine and for ever.
    """
    shares, heights, turns = np.sqrt([[2], [3], [5]]) * np.arange(1, _N_WAVES + 1) % 1
    radii = np.sqrt(1 - heights**2)
    directions = np.array([radii * np.cos(2 * np.pi * turns), radii * np.sin(2 * np.pi * turns), heights])
    return shares, directions * 2 * np.pi / np.geomspace(_SHORTEST_M, _LONGEST_M, _N_WAVES)


_SHARES, _RADIANS_PER_M = _waves()


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _route(tracks: Tracks) -> np.ndarray:
    """Half the waves are read at shares of the distance; half of the time, which tells trips of one route apart."""
    owner, degrees = np.arange(tracks.n_tracks)[:, None], np.empty((2, tracks.n_tracks, _N_WAVES))
    degrees[..., 0::2] = Ruler.of_distance(tracks).at(owner, _SHARES[0::2])[:2]
    degrees[..., 1::2] = Ruler.of_time(tracks).at(owner, _SHARES[1::2])[:2]
    (lon, lat), (x, y, z) = np.radians(degrees), _RADIANS_PER_M * EARTH_RADIUS_M
    phase = np.cos(lat) * (np.cos(lon) * x + np.sin(lon) * y) + np.sin(lat) * z
    return _unit(np.hstack([np.cos(phase), np.sin(phase)]))


def embeddings(tracks: Tracks, encode: Callable[[Tracks], np.ndarray]) -> np.ndarray:
    even = smoothed(tracks)
    parts = (1 - _MOTION_SHARE) ** 0.5 * _route(even), _MOTION_SHARE**0.5 * _unit(encode(even))
    return np.hstack(parts, dtype=np.float32)


def part_of(vectors: np.ndarray, by: str) -> np.ndarray:
    """The `route` or the `motion` of embeddings, or `both`, as unit vectors."""
    if by not in PARTS:
        raise UserError(f"there is no part {by!r} of an embedding: choose from {', '.join(PARTS)}")
    return _unit(vectors[..., PARTS[by]])
