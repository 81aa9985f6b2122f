"""Map matching on an executor, against the `roads` table."""

import numpy as np

from worldtrace.pipelines.lake import Lake, Snapshot
from worldtrace.pipelines.matching.fixes import has_map, make_fixes
from worldtrace.pipelines.matching.graph import RoadGraph
from worldtrace.pipelines.matching.matcher import make_engine, match_fixes
from worldtrace.pipelines.matching.result import Match
from worldtrace.pipelines.matching.tile_cache import CACHE_SEGMENTS, TileCache
from worldtrace.pipelines.roads.lake_tiles import LakeTiles
from worldtrace.pipelines.roads.tiles import tiles_near
from worldtrace.schemas.roads import MatchSettings


class LakeMatcher:
    """Keep one per process. What it has cached changes its speed, never its results."""

    def __init__(
        self, lake: Lake, roads: Snapshot, settings: MatchSettings, max_segments: int = CACHE_SEGMENTS
    ) -> None:
        self._cache = TileCache(LakeTiles(lake, roads).read, max_segments)
        self._engine = make_engine(settings)

    def match_seconds(self, lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> Match:
        """An entry for each second of a piece whose fixes lie on whole seconds from 0."""
        return match_fixes(self._engine, *self._graph_and_fixes(lon, lat, seconds), np.array(seconds, np.int64))

    def has_map(self, lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> bool:
        """Whether there are roads anywhere near most of these fixes."""
        return has_map(*self._graph_and_fixes(lon, lat, seconds))

    def _graph_and_fixes(self, lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> tuple[RoadGraph, np.ndarray]:
        lon, lat, seconds = (np.array(values, np.float64) for values in (lon, lat, seconds))
        return self._cache.graph_with(tiles_near(lon, lat, seconds).tolist()), make_fixes(lon, lat, seconds)
