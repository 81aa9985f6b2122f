"""Roads as flat columns: how they are cut into tiles, and how a tile becomes a row of `roads`."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.hashing import content_key
from worldtrace.pipelines.roads.tiles import E7, column_and_row, tile_number, wrap_e7
from worldtrace.schemas.roads import NODE_COLUMNS, ROAD_CLASS_KMH, ROADS, TURN_COLUMNS, WAY_COLUMNS

WAYS, NODES, TURNS = (
    pa.schema((column.name, column.type.value_type) for column in columns)
    for columns in (WAY_COLUMNS, NODE_COLUMNS, TURN_COLUMNS)
)
_MAX_SEGMENT_E7 = 3 * E7  # no road runs straight for so long: one of its nodes is misplaced
_CLASSES = pa.array(list(ROAD_CLASS_KMH))


class RoadSet(NamedTuple):
    ways: pa.Table
    nodes: pa.Table
    turns: pa.Table

    @classmethod
    def concat(cls, parts: Iterable[RoadSet]) -> RoadSet:
        return cls(*(pa.concat_tables(tables) for tables in zip(NO_ROADS, *parts, strict=True)))

    @classmethod
    def from_rows(cls, rows: pa.Table) -> RoadSet:
        return cls(
            *(
                pa.table([pc.list_flatten(rows[name]) for name in part.names], part.names)
                for part in (WAYS, NODES, TURNS)
            )
        )

    def class_codes(self) -> np.ndarray:
        """Each way's place in `ROAD_CLASS_KMH`."""
        return pc.index_in(self.ways["road_class"], _CLASSES).to_numpy()

    def to_row(self, tile: int, extract: str, source_file: str) -> pa.Table:
        """The row is the same in whatever order the parts of the tile arrived."""
        counts = self.ways["n_nodes"].to_numpy()
        order = np.argsort(self.ways["way_id"].to_numpy(), kind="stable")
        roads = RoadSet(
            self.ways.take(order),
            self.nodes.take(ranges((np.cumsum(counts) - counts)[order], counts[order])),
            self.turns.sort_by([(name, "ascending") for name in TURNS.names]),
        )
        row: dict[str, Any] = {"tile": [tile], "extract": [extract], "source_file": [source_file]}
        row["digest"] = [roads._digest(tile, extract.rpartition("@")[0])]
        for axis in ("lon", "lat"):
            for end, value_e7 in pc.min_max(roads.nodes[f"{axis}_e7"]).as_py().items():
                row[f"{end}_{axis}"] = [value_e7 / E7]
        for table in roads:
            for name in table.column_names:
                row[name] = pa.ListArray.from_arrays([0, len(table)], table[name].combine_chunks())
        return pa.table(row, ROADS.arrow)

    def _digest(self, tile: int, region: str) -> int:
        """Of all that a match depends on, which leaves out names and speed limits."""
        ways = self.ways.select(["way_id", "oneway", "no_access", "n_nodes"])
        columns = (column.to_numpy() for table in (ways, self.nodes, self.turns) for column in table.columns)
        return content_key(f"{region} {tile}", self.class_codes(), *columns)


NO_ROADS = RoadSet(WAYS.empty_table(), NODES.empty_table(), TURNS.empty_table())


def cut_ways(ways: pa.Table, nodes: pa.Table, is_located: np.ndarray) -> Iterator[tuple[int, RoadSet]]:
    """Give each tile the stretches of ways that touch it. A way is broken where a node is missing."""
    way_of_node = np.repeat(np.arange(len(ways)), ways["n_nodes"].to_numpy())
    tiles, segments = _segment_tiles(nodes, is_located[:-1] & is_located[1:] & (np.diff(way_of_node) == 0))
    firsts = np.flatnonzero((np.diff(tiles, prepend=-1) != 0) | (np.diff(segments, prepend=-2) != 1))
    counts = np.diff(firsts, append=len(segments)) + 1
    tiles, first_nodes = tiles[firsts], segments[firsts]
    ways = ways.drop_columns("n_nodes").take(way_of_node[first_nodes])
    ways = ways.append_column("n_nodes", pa.array(counts, pa.int32()))
    nodes = nodes.take(ranges(first_nodes, counts))
    offsets = np.r_[0, np.cumsum(counts)]
    for tile, start, n in zip(*np.unique(tiles, return_index=True, return_counts=True), strict=True):
        yield int(tile), RoadSet(ways[start : start + n], nodes[offsets[start] : offsets[start + n]], NO_ROADS.turns)


def _segment_tiles(nodes: pa.Table, starts_segment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a tile and a segment whose box touches it, sorted. A segment is known by its first node."""
    lon, lat = (nodes[name].to_numpy().astype(np.int64) for name in ("lon_e7", "lat_e7"))
    east, north = wrap_e7(np.diff(lon)), np.diff(lat)
    segments = np.flatnonzero(starts_segment & (np.maximum(abs(east), abs(north)) < _MAX_SEGMENT_E7))
    lon, lat, east, north = lon[segments], lat[segments], east[segments], north[segments]
    first_column, first_row = column_and_row(lon + np.minimum(east, 0), lat + np.minimum(north, 0))
    last_column, last_row = column_and_row(lon + np.maximum(east, 0), lat + np.maximum(north, 0))
    width = last_column - first_column + 1
    counts = width * (last_row - first_row + 1)
    owner = np.repeat(np.arange(len(segments)), counts)
    row, column = np.divmod(ranges(np.zeros_like(counts), counts), width[owner])
    column, row = column + first_column[owner], row + first_row[owner]
    changes = np.flatnonzero(np.diff(column, prepend=-9) | np.diff(row, prepend=-9))  # few, so number only those
    tiles = np.repeat(tile_number(column[changes], row[changes]), np.diff(changes, append=len(row)))
    order = np.argsort(tiles, kind="stable")
    return tiles[order], segments[owner[order]]


def cut_turns(turns: pa.Table, via_nodes: pa.Table) -> Iterator[tuple[int, RoadSet]]:
    """Give each turn restriction to the tile of its junction."""
    tiles = tile_number(
        *column_and_row(*(via_nodes[name].to_numpy().astype(np.int64) for name in ("lon_e7", "lat_e7")))
    )
    turns = turns.take(np.argsort(tiles))
    for tile, start, n in zip(*np.unique(np.sort(tiles), return_index=True, return_counts=True), strict=True):
        yield int(tile), NO_ROADS._replace(turns=turns[start : start + n])
