"""Keeps the road tiles that traces need in one graph of bounded size."""

from collections.abc import Callable

from worldtrace.pipelines.matching.graph import RoadGraph, count_segments
from worldtrace.pipelines.roads.road_set import RoadSet

CACHE_SEGMENTS = 3_000_000  # about 460 MB, of which only the part in use is touched


class TileCache:
    """A graph of the tiles asked for lately. It is emptied when full, and grows only if one trace needs more."""

    def __init__(self, read_tile: Callable[[int], RoadSet | None], max_segments: int = CACHE_SEGMENTS) -> None:
        self._read_tile = read_tile
        self._graph = RoadGraph(max_segments)
        self._loaded: set[int] = set()

    def graph_with(self, tiles: list[int]) -> RoadGraph:
        if self._loaded.issuperset(tiles):
            return self._graph
        new = self._read([tile for tile in tiles if tile not in self._loaded])
        if not self._graph.has_room(sum(map(count_segments, new))):
            new += self._read([tile for tile in tiles if tile in self._loaded])
            self._loaded.clear()
            if (n_segments := sum(map(count_segments, new))) > self._graph.max_segments:
                self._graph = RoadGraph(n_segments * 3 // 2)
            self._graph.clear()
        for roads in new:
            self._graph.add(roads)
        self._loaded.update(tiles)
        return self._graph

    def _read(self, tiles: list[int]) -> list[RoadSet]:
        return [roads for roads in map(self._read_tile, tiles) if roads is not None]
