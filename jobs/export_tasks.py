"""The two steps of `export` that run on executors."""

import hashlib
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldtrace.jobs.tasks import read_rows, rows_by_file
from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.sharing import folder, layouts, trimming
from worldtrace.pipelines.sharing.request import ExportRequest
from worldtrace.pipelines.table_writer import parquet_options
from worldtrace.schemas.trajectories import TRAJECTORIES

_KEYS = ["trajectory_id", "split", "country"]
SPANS = pa.schema(
    [
        *((name, pa.string()) for name in (*_KEYS, "file_name")),
        *((name, pa.int64()) for name in ("row_index", "first", "n_points")),
    ]
)
SHARD_FILES = pa.schema(
    [
        *((name, pa.string()) for name in ("path", "split", "country", "sha256")),
        *((name, pa.int64()) for name in ("n_trajectories", "n_points", "bytes")),
    ]
)
_ROW_GROUP_POINTS = 250_000  # small enough for a training loader to shuffle by


def find_spans(lake: Lake, request: ExportRequest, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Which points of each candidate are exported. Knowing it first makes samples exact and shards even."""
    for name, row_indexes in rows_by_file(batches):
        remaining = iter(np.sort(row_indexes).tolist())
        for rows in read_rows(lake, TRAJECTORIES.name, name, row_indexes, columns=_KEYS + trimming.SPAN_COLUMNS):
            spans = trimming.public_spans(rows, request.trim_m)
            found = []
            for keys, (span, lon, lat) in zip(rows.select(_KEYS).to_pylist(), spans, strict=True):
                place = {"file_name": name, "row_index": next(remaining), "first": span.start, "n_points": len(lon)}
                if not len(lon) or request.box is None or request.box.holds_any(lon, lat):
                    found.append(keys | place)
            yield pa.RecordBatch.from_pylist(found, SPANS)


def write_shards(lake: Lake, layout: str, out: str, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Takes `SPANS` with their `shard`, in the order of shard, file and row."""
    spans = (span for batch in batches for span in batch.to_pylist())
    for (split, country, shard), of_shard in groupby(spans, itemgetter("split", "country", "shard")):
        path, members = f"data/split={split}/country={country}/part-{shard:05}.parquet", list(of_shard)
        content = _shard_bytes(lake, layouts.LAYOUTS[layout], members)
        storage.write_bytes(f"{out}/{folder.WRITING}/{path}", content)
        n_points = sum(member["n_points"] for member in members)
        values = path, split, country, hashlib.sha256(content).hexdigest(), len(members), n_points, len(content)
        yield pa.RecordBatch.from_arrays([[value] for value in values], schema=SHARD_FILES)


def _shard_bytes(lake: Lake, layout: layouts.Layout, spans: list[dict[str, Any]]) -> bytes:
    schema, sink = layout.table.arrow, pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, **parquet_options(schema)) as writer:
        buffer: list[pa.Table] = []
        n_buffered = 0
        for shards in _shard_rows(lake, spans):
            buffer.append(layout.from_shards(shards))
            n_buffered += shards["n_points"].to_numpy().sum()
            if n_buffered >= _ROW_GROUP_POINTS:
                writer.write_table(pa.concat_tables(buffer))
                buffer, n_buffered = [], 0
        if buffer:
            writer.write_table(pa.concat_tables(buffer))
        writer.add_key_value_metadata(layout.metadata)
    return sink.getvalue().to_pybytes()


def _shard_rows(lake: Lake, spans: list[dict[str, Any]]) -> Iterator[pa.Table]:
    for name, of_file in groupby(spans, itemgetter("file_name")):
        row_indexes, firsts, lengths = np.array([(s["row_index"], s["first"], s["n_points"]) for s in of_file]).T
        done = 0
        for rows in read_rows(lake, TRAJECTORIES.name, name, row_indexes, columns=layouts.LAKE_COLUMNS):
            own = slice(done, done := done + rows.num_rows)
            yield layouts.to_shards(rows, firsts[own], lengths[own])
