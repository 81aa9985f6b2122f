"""The forms in which trajectories are exported."""

import json
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.arrays import ranges, split_lists
from worldtrace.pipelines.cleaning.pieces import MISSING_I32, Piece, summarize
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.trajectory_rows import match_quality
from worldtrace.schemas.columns import Table
from worldtrace.schemas.shards import GEO_SHARDS, OFFICIAL_POINTS, SHARDS
from worldtrace.schemas.trajectories import TRAJECTORIES

_SCALED = {"lon": ("lon_e6", 1e6), "lat": ("lat_e6", 1e6), "ele": ("ele_dm", 10)}
_SCALED |= {"matched_lon": ("matched_lon_e6", 1e6), "matched_lat": ("matched_lat_e6", 1e6)}
_PER_POINT = [column.name for column in TRAJECTORIES.columns if column.per_point]
LAKE_COLUMNS = ["trajectory_id", "start_time", "clock", "timezone", "mode", "curated", *_PER_POINT]

_BOX_EDGES = {"xmin": "lon", "ymin": "lat", "xmax": "lon", "ymax": "lat"}
_GEO_METADATA = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {
        "geometry": {
            "encoding": "WKB",
            "geometry_types": ["LineString"],
            "covering": {"bbox": {edge: ["bbox", edge] for edge in _BOX_EDGES}},
        }
    },
}


def to_shards(rows: pa.Table, firsts: np.ndarray, lengths: np.ndarray) -> pa.Table:
    """Rows of `trajectories`, each cut to `length` points from its `first` and summarized anew."""
    arrays = {name: _cut(rows[name].combine_chunks(), firsts, lengths) for name in _PER_POINT}
    columns: dict[str, Any] = {name: rows[name] for name in rows.column_names} | arrays
    columns["start_time"] = pc.add(rows["start_time"], pa.array(firsts.astype(np.int64), pa.duration("s")))
    for name, (source, scale) in _SCALED.items():
        scaled = pc.divide(arrays[source].values.cast(pa.float64()), scale)
        columns[name] = pa.ListArray.from_arrays(arrays[source].offsets, scaled, mask=arrays[source].is_null())
    summaries = _summaries(arrays)
    for name in SHARDS.arrow.names:
        if name not in columns:
            columns[name] = [summary.get(name) for summary in summaries]
    return pa.table(columns).select(SHARDS.arrow.names).cast(SHARDS.arrow)


def _cut(lists: pa.ListArray, firsts: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    lengths = np.where(lists.is_null().to_numpy(zero_copy_only=False), 0, lengths)
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    taken = ranges(lists.offsets.to_numpy()[:-1] + firsts, lengths)
    return pa.ListArray.from_arrays(offsets, lists.values.take(taken), mask=lists.is_null())


def _summaries(arrays: dict[str, pa.ListArray]) -> list[dict[str, Any]]:
    names = "lon_e6", "lat_e6", "matched_lon_e6", "matched_lat_e6", "way_id", "confidence_pct"
    columns = (split_lists(arrays[name], -1) for name in names)
    summaries = []
    for is_observed, *values in zip(split_lists(arrays["is_observed"], False), *columns, strict=True):
        seconds = np.flatnonzero(is_observed)
        piece = Piece(seconds, values[0][seconds], values[1][seconds], np.full(len(seconds), MISSING_I32))
        summary: dict[str, Any] = summarize(piece) | {"n_observed": len(seconds)}
        if len(values[2]):
            lon_e6, lat_e6, way_id, confidence_pct = (matched[seconds] for matched in values[2:])
            offsets_m = distance_m(piece.lon, piece.lat, lon_e6 / 1e6, lat_e6 / 1e6)
            summary |= match_quality(way_id, offsets_m, confidence_pct / 100)
        summaries.append(summary)
    return summaries


def _to_geoparquet(shards: pa.Table) -> pa.Table:
    axes = {axis: split_lists(shards[axis], np.nan) for axis in ("lon", "lat")}
    lines = [
        struct.pack("<BII", 1, 2, len(lon)) + np.column_stack([lon, lat]).astype("<f8").tobytes()
        for lon, lat in zip(*axes.values(), strict=True)
    ]
    edges = [
        [values.min() if "min" in edge else values.max() for values in axes[axis]] for edge, axis in _BOX_EDGES.items()
    ]
    boxes = pa.StructArray.from_arrays(edges, list(_BOX_EDGES))
    return pa.Table.from_arrays([*shards.columns, pa.array(lines), boxes], schema=GEO_SHARDS.arrow)


def _to_official_points(shards: pa.Table) -> pa.Table:
    lengths = shards["n_points"].to_numpy()
    row_of_point = np.repeat(np.arange(len(lengths)), lengths)
    seconds = ranges(np.zeros_like(lengths), lengths)
    has_match = pa.array(np.repeat(shards["way_id"].is_valid().to_numpy(), lengths))

    def flat(name: str) -> pa.Array:
        values = pc.list_flatten(shards[name]).combine_chunks()
        if len(values) == len(seconds):
            return values
        return pc.replace_with_mask(pa.nulls(len(seconds), values.type), has_match, values)

    positions: Sequence[pa.Array] = [flat(name) for name in ("lon", "lat", "matched_lon", "matched_lat")]
    offsets_m = distance_m(*(values.to_numpy(zero_copy_only=False) for values in positions)).round(2)
    on_road = pc.if_else(flat("is_observed"), "matched", "interpolated")
    columns = {
        "trajectory_id": shards["trajectory_id"].take(row_of_point),
        "time": pc.add(shards["start_time"].take(row_of_point), pa.array(seconds, pa.duration("s"))),
        **dict(zip(("longitude", "latitude", "matched_longitude", "matched_latitude"), positions, strict=True)),
        "altitude": flat("ele"),
        "osm_way_id": flat("way_id"),
        "matched_distance": pa.array(offsets_m, from_pandas=True),
        "matched_type": pc.if_else(flat("way_id").is_valid(), on_road, "unmatched"),
        "is_observed": flat("is_observed"),
    }
    return pa.table(columns).select(OFFICIAL_POINTS.arrow.names).cast(OFFICIAL_POINTS.arrow)


class Layout(NamedTuple):
    table: Table
    from_shards: Callable[[pa.Table], pa.Table]
    metadata: dict[str, str]


LAYOUTS = {
    "shards": Layout(SHARDS, pa.table, {}),
    "geoparquet": Layout(GEO_SHARDS, _to_geoparquet, {"geo": json.dumps(_GEO_METADATA)}),
    "points": Layout(OFFICIAL_POINTS, _to_official_points, {}),
}
