"""The executor's side of a run: a task writes its own Parquet files and reports them to the driver."""

import gc
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple
from functools import cache
from zipimport import zipimporter

import numpy as np
import pyarrow as pa

from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.pipelines.table_writer import TableWriter
from worldtrace.schemas.columns import Table
from worldtrace.schemas.tables import TABLES

REPORT = pa.field("task_report", pa.string())


class TaskOutput:
    """What a task may write and count."""

    def __init__(self, lake: Lake, run_id: str) -> None:
        self.lake = lake
        self.counts: Counter[str] = Counter()
        self._run_id = run_id
        self._writers: dict[str, TableWriter] = {}

    def writer(self, table: Table) -> TableWriter:
        if table.name not in self._writers:
            self._writers[table.name] = TableWriter(self.lake, table, self._run_id)
        return self._writers[table.name]

    def write_rows(self, table: Table, rows: list[dict[str, object]]) -> None:
        if rows:
            self.writer(table).write(pa.Table.from_pylist(rows, table.arrow))

    def finish(self) -> list[DataFile]:
        return [file for writer in self._writers.values() for file in writer.finish()]


Work = Callable[[Iterator[pa.RecordBatch], TaskOutput], Iterable[pa.RecordBatch] | None]


def run_task(
    work: Work, lake: Lake, run_id: str, schema: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The work's rows, then one row with its report. As a row, the report of a failed attempt can never count."""
    output = TaskOutput(lake, run_id)
    for batch in work(batches, output) or ():
        columns = [*batch.select(schema.names).columns, pa.nulls(batch.num_rows, REPORT.type)]
        yield pa.RecordBatch.from_arrays(columns, schema=schema.append(REPORT))
    files = [astuple(file) for file in output.finish()]
    report = json.dumps({"files": files, "counts": {name: int(count) for name, count in output.counts.items()}})
    yield pa.RecordBatch.from_pylist([{REPORT.name: report}], schema.append(REPORT))
    _settle_in(len(sys.modules))


@cache
def _settle_in(n_modules: int) -> None:
    """After new imports. For each task, a worker would search them for garbage and reread Spark's zips: 0.3 s."""
    gc.collect()
    gc.freeze()
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]


def read_report(report: str) -> tuple[list[DataFile], dict[str, int]]:
    content = json.loads(report)
    return [DataFile(*values) for values in content["files"]], content["counts"]


def read_rows(
    lake: Lake,
    table: str,
    file_name: str,
    row_indexes: np.ndarray,
    others: bool = False,
    columns: list[str] | None = None,
) -> Iterator[pa.Table]:
    """Those rows of a file, or the others, a row group at a time."""
    with lake.open(DataFile(table, file_name, 0, 0)) as source:
        wanted = np.full(source.metadata.num_rows, others)
        wanted[row_indexes] = not others
        ends = np.cumsum([source.metadata.row_group(group).num_rows for group in range(source.num_row_groups)])
        for group, mask in enumerate(np.split(wanted, ends[:-1])):
            if mask.any():
                rows = source.read_row_group(group, columns, use_threads=False)
                yield rows if mask.all() else rows.filter(mask)


def rows_by_file(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, np.ndarray]]:
    """The rows that `frames.group_by_file` made."""
    for batch in batches:
        for name, indexes in zip(batch["file_name"].to_pylist(), batch["row_indexes"], strict=True):
            yield name, indexes.values.to_numpy()


def copy_without_rows(table: str, batches: Iterator[pa.RecordBatch], output: TaskOutput) -> None:
    writer = output.writer(TABLES[table])
    for name, dropped in rows_by_file(batches):
        for rows in read_rows(output.lake, table, name, dropped, others=True):
            writer.write(rows)
        writer.end_file()


def copy_rows(table: str, batches: Iterator[pa.RecordBatch], output: TaskOutput) -> None:
    for batch in batches:
        output.writer(TABLES[table]).write(batch)
