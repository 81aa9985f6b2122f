"""Reads single tiles from the Parquet files of the `roads` table."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from worldtrace.pipelines.lake import Lake, Snapshot
from worldtrace.pipelines.roads.road_set import NODES, TURNS, WAYS, RoadSet

_COLUMNS = ["tile", *WAYS.names, *NODES.names, *TURNS.names]


class LakeTiles:
    """Finds a tile's row groups by the ranges in the files' footers."""

    def __init__(self, lake: Lake, snapshot: Snapshot) -> None:
        self._open = lru_cache(16)(lake.open)
        self._read_group = lru_cache(64)(self._read_group_uncached)  # about a megabyte each
        self._files = snapshot.files
        groups = []
        for index, file in enumerate(self._files):
            metadata = self._open(file).metadata
            column = metadata.schema.names.index("tile")
            for group in range(metadata.num_row_groups):
                if metadata.row_group(group).num_rows:
                    tiles = metadata.row_group(group).column(column).statistics
                    groups.append((tiles.min, tiles.max, index, group))
        self._groups = np.array(groups, np.int64).reshape(-1, 4)

    def read(self, tile: int) -> RoadSet | None:
        """The tile's roads, from every extract."""
        rows = []
        for _, _, index, group in self._groups[(self._groups[:, 0] <= tile) & (tile <= self._groups[:, 1])].tolist():
            table = self._read_group(index, group)
            rows += [table.slice(row, 1) for row in np.flatnonzero(table["tile"].to_numpy() == tile)]
        return RoadSet.from_rows(pa.concat_tables(rows)) if rows else None

    def _read_group_uncached(self, index: int, group: int) -> pa.Table:
        return self._open(self._files[index]).read_row_group(group, _COLUMNS, use_threads=False)
