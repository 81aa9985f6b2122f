"""Writes a table's Parquet files. They stay invisible to readers until a run publishes them."""

import json
import uuid
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.columns import Table

TARGET_FILE_BYTES = 128 << 20


def parquet_options(schema: pa.Schema) -> dict[str, Any]:
    """Delta encoding for arrays of integers: along a track, a value differs little from the one before."""
    leaves = [leaf for field in schema for leaf in _leaves(field.name, field.type)]
    smooth = [path for path, kind in leaves if path.endswith(".element") and kind in (pa.int32(), pa.int64())]
    return {
        "compression": "zstd",
        "column_encoding": dict.fromkeys(smooth, "DELTA_BINARY_PACKED"),
        "use_dictionary": [path for path, kind in leaves if kind == pa.string() and not path.endswith("_id")],
        "write_statistics": [path for path, _ in leaves if "." not in path],
        "store_schema": False,
    }


def _leaves(path: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_list(kind):
        yield from _leaves(f"{path}.list.element", kind.value_type)
    else:
        yield path, kind


class TableWriter:
    """Buffers rows into row groups, and row groups into files."""

    def __init__(self, lake: Lake, table: Table, run_id: str) -> None:
        self._lake, self._table, self._run_id = lake, table, run_id
        self._indexed = [column.name for column in table.columns if column.indexed]
        self._files: list[DataFile] = []
        self._buffer: list[pa.Table] = []
        self._buffer_bytes = 0
        self._writer: pq.ParquetWriter | None = None

    def write(self, rows: pa.Table | pa.RecordBatch) -> None:
        if rows.num_rows:
            self._buffer.append(pa.table(rows).select(self._table.arrow.names).cast(self._table.arrow))
            self._buffer_bytes += rows.nbytes
        if self._buffer_bytes >= self._table.row_group_bytes:
            self._write_row_group()

    def end_file(self) -> None:
        """Put later rows in a new file, so that a query can skip one or the other."""
        self._write_row_group()
        self._close_file()

    def finish(self) -> list[DataFile]:
        self.end_file()
        return self._files

    def _write_row_group(self) -> None:
        if not self._buffer:
            return
        rows = pa.concat_tables(self._buffer)
        self._buffer, self._buffer_bytes = [], 0
        writer = self._writer or self._open_file()
        writer.write_table(rows)
        self._n_rows += rows.num_rows
        self._index_rows.append(rows.select(self._indexed))
        if self._stream.tell() >= TARGET_FILE_BYTES:
            self._close_file()

    def _open_file(self) -> pq.ParquetWriter:
        self._name = f"part-{self._run_id}-{uuid.uuid4().hex[:12]}.parquet"
        filesystem, folder = storage.resolve(self._lake.table_url(self._table.name))
        self._stream = filesystem.open_output_stream(f"{folder}/{self._name}")
        self._writer = pq.ParquetWriter(self._stream, self._table.arrow, **parquet_options(self._table.arrow))
        self._n_rows: int = 0
        self._index_rows: list[pa.Table] = []
        return self._writer

    def _close_file(self) -> None:
        if self._writer is None:
            return
        self._writer.close()
        size_bytes = self._stream.tell()
        self._stream.close()
        self._writer = None
        stats = _delta_stats(self._n_rows, pa.concat_tables(self._index_rows))
        self._files.append(DataFile(self._table.name, self._name, size_bytes, self._n_rows, stats))


def _delta_stats(n_rows: int, indexed: pa.Table) -> str:
    ranges = {name: pc.min_max(indexed[name]).as_py() for name in indexed.column_names}
    stats = {
        "numRecords": n_rows,
        "minValues": {name: found["min"] for name, found in ranges.items()},
        "maxValues": {name: found["max"] for name, found in ranges.items()},
        "nullCount": {name: indexed[name].null_count for name in ranges},
    }
    return json.dumps(stats, default=lambda time: datetime.isoformat(time, timespec="milliseconds"))
