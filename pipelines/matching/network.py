"""Map matching from Python, with no Spark."""

import threading
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from worldtrace.pipelines.matching.driven import Driven, drive_fixes
from worldtrace.pipelines.matching.fixes import make_fixes
from worldtrace.pipelines.matching.graph import RoadGraph, count_segments
from worldtrace.pipelines.matching.matcher import make_engine, match_fixes
from worldtrace.pipelines.matching.result import Match
from worldtrace.pipelines.matching.tile_cache import CACHE_SEGMENTS, TileCache
from worldtrace.pipelines.roads.extract import read_tiles
from worldtrace.pipelines.roads.road_set import RoadSet
from worldtrace.pipelines.roads.tiles import tiles_near
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.roads import MatchSettings

_DEFAULTS = MatchSettings()


class RoadNetwork:
    """The drivable roads of an OpenStreetMap extract."""

    def __init__(self, tiles: dict[int, RoadSet], settings: MatchSettings = _DEFAULTS) -> None:
        self.tiles, self.settings = tiles, settings
        n_segments = sum(map(count_segments, tiles.values()))
        self._cache = TileCache(tiles.get, min(n_segments, CACHE_SEGMENTS))
        # A large network is loaded a few tiles at a time, as traces need them.
        self._whole = self._cache.graph_with(list(tiles)) if n_segments <= CACHE_SEGMENTS else None
        self._engine, self._lock = make_engine(settings), threading.Lock()

    @classmethod
    def from_osm(cls, path: str | PathLike[str], settings: MatchSettings = _DEFAULTS) -> RoadNetwork:
        """Read `.osm.pbf`, or `.osm` plain or compressed."""
        return cls(read_tiles(path), settings)

    def __reduce__(self) -> tuple[type, tuple[dict[int, RoadSet], MatchSettings]]:
        return RoadNetwork, (self.tiles, self.settings)

    def match(self, lon: ArrayLike, lat: ArrayLike, seconds: ArrayLike) -> Match:
        """Match fixes in degrees, in order of time. One with no valid position or time is left unmatched."""
        lon, lat, seconds = _as_floats(lon, "lon"), _as_floats(lat, "lat"), _as_floats(seconds, "seconds")
        if not len(lon) == len(lat) == len(seconds):
            raise UserError(f"lon, lat and seconds differ in length: {len(lon)}, {len(lat)} and {len(seconds)}")
        is_usable = (np.abs(lon) <= 180) & (np.abs(lat) <= 90) & np.isfinite(seconds)
        if len(lon) and is_usable.all():
            return self._match(lon, lat, seconds)
        whole = Match.nowhere(len(lon))
        if is_usable.any():
            whole.fill(is_usable, self._match(lon[is_usable], lat[is_usable], seconds[is_usable]))
        return whole

    def _match(self, lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> Match:
        if (goes_back := seconds[1:] < seconds[:-1]).any():
            at = goes_back.argmax()
            raise UserError(f"seconds go back from {seconds[at]} to {seconds[at + 1]}: sort the fixes by time")
        with self._lock:
            return match_fixes(self._engine, *self._graph_and_fixes(lon, lat, seconds), np.arange(len(lon)))

    def driven(self, lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> Driven:
        """The routes in detail. The fixes are not checked: they must be valid, and in order of time."""
        with self._lock:
            return drive_fixes(self._engine, *self._graph_and_fixes(*np.array([lon, lat, seconds], np.float64)))

    def _graph_and_fixes(self, lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> tuple[RoadGraph, np.ndarray]:
        graph = self._whole or self._cache.graph_with(tiles_near(lon, lat, seconds).tolist())
        return graph, make_fixes(lon, lat, seconds)


def _as_floats(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "mM":
            array = (array - np.zeros((), array.dtype)) / np.timedelta64(1, "s")
        array = np.array(array, np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} must hold numbers: {error}") from None
    if array.ndim != 1:
        raise UserError(f"{name} must have one value per fix, not the shape {array.shape}")
    return array
