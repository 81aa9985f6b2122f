"""A job's run: it holds the lake's lock, gathers the files that tasks write, checks them, and publishes all or none."""

import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from worldtrace.jobs import gate, publish, tasks
from worldtrace.jobs.frames import group_by_file, read_files
from worldtrace.jobs.lock import Lock, writer_lock
from worldtrace.jobs.progress import progress
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.columns import Table
from worldtrace.schemas.ledger import RUNS
from worldtrace.schemas.tables import TABLES, TABLES_OF_TRACES


class Run:
    def __init__(self, spark: SparkSession, lake: Lake, lock: Lock, job: str, settings: dict[str, Any]) -> None:
        self.spark, self.lake, self.lock, self.job, self.settings = spark, lake, lock, job, settings
        self.started_at = datetime.now(UTC)
        self.run_id = f"{self.started_at:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
        self.counts: Counter[str] = Counter()
        self.seconds: dict[str, float] = {}
        self.quality: dict[str, bool] = {}
        self.added: list[DataFile] = []
        self.removed: list[DataFile] = []
        self.changes_rows = True
        self.after_publishing: list[Callable[[], object]] = []  # still under the lock
        self._cached: list[DataFrame] = []

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show progress, and note the time taken."""
        started_s = time.monotonic()
        with progress(self.spark.sparkContext, f"{self.job}: {name}"):
            yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - started_s, 3)

    def published_files(self, table: Table) -> list[DataFile]:
        """The table's files, less those that this run has removed."""
        gone = {file.name for file in self.removed}
        return [file for file in self.lake.snapshot(table.name).files if file.name not in gone]

    def published(self, table: Table) -> DataFrame:
        return read_files(self.spark, self.lake, table, self.published_files(table))

    def staged(self, table: Table) -> DataFrame:
        """The rows that this run has written and not yet published."""
        return read_files(self.spark, self.lake, table, self.added)

    def cache(self, frame: DataFrame) -> DataFrame:
        """Keep a frame on the executors' disks until the run ends."""
        self._cached.append(frame.persist(StorageLevel.DISK_ONLY))
        return frame

    def execute(self, frame: DataFrame, work: tasks.Work, yields: pa.Schema | None = None) -> DataFrame:
        """Run `work(batches, output)` on each partition, now. What it writes and counts joins the run.

        If it also yields batches, `yields` is their schema and the result holds their rows.
        """
        schema = pa.schema([]) if yields is None else yields
        task = partial(tasks.run_task, work, self.lake, self.run_id, schema)
        result = frame.mapInArrow(task, from_arrow_schema(schema.append(tasks.REPORT)))
        if yields is not None:
            self.cache(result)
        report = F.col(tasks.REPORT.name)
        for (content,) in result.where(report.isNotNull()).select(report).collect():
            files, counts = tasks.read_report(content)
            self.added += files
            self.counts.update(counts)
        return result.where(report.isNull()).drop(report)

    def drop_rows(self, table: Table, rows: DataFrame) -> int:
        """Rewrite files without some rows of `published` or `staged`, named by `file_name` and `row_index`."""
        by_file = self.cache(group_by_file(rows))
        n_dropped = {row[0]: row[1] for row in by_file.select("file_name", F.size("row_indexes")).collect()}
        files = [file for file in (*self.added, *self.published_files(table)) if file.name in n_dropped]
        self.remove_files(files)
        if partly := [file.name for file in files if n_dropped[file.name] < file.n_rows]:
            to_copy = by_file.where(F.col("file_name").isin(partly)).repartition(len(partly))
            self.execute(to_copy, partial(tasks.copy_without_rows, table.name))
        return sum(n_dropped.values())

    def drop_traces(self, trace_ids: DataFrame) -> dict[str, int]:
        """Take published traces out of every table. Returns the rows dropped from each."""
        dropped = dict.fromkeys((table.name for table in TABLES_OF_TRACES), 0)
        for table in filter(self.published_files, TABLES_OF_TRACES):
            dropped[table.name] = self.drop_rows(table, self.published(table).join(trace_ids, "trace_id", "left_semi"))
        return dropped

    def remove_files(self, files: Iterable[DataFile]) -> None:
        """Take published files out of their tables, and staged ones out of the run."""
        leaving, staged = set(files), set(self.added)
        self.added = [file for file in self.added if file not in leaving]
        self.removed += leaving - staged

    def _publish(self, status: str) -> None:
        changed = {file.table for file in (*self.added, *self.removed)} | {RUNS.name}
        output = tasks.TaskOutput(self.lake, self.run_id)
        row = {
            "run_id": self.run_id,
            "job": self.job,
            "status": status,
            "started_at": self.started_at,
            "settings": json.dumps(self.settings),
            "table_versions": {name: self.lake.delta(name).version() + (name in changed) for name in TABLES},
            "counts": dict(sorted(self.counts.items())),
            "seconds": self.seconds,
            "quality": self.quality,
        }
        output.write_rows(RUNS, [row])
        journal = publish.Journal([*self.added, *output.finish()], self.removed, self.changes_rows)
        publish.record(self.lake, self.run_id, journal)
        self.lock.approve(self.run_id)
        publish.finish_pending(self.lake, self.lock)


@contextmanager
def open_run(spark: SparkSession, lake: Lake, job: str, settings: dict[str, Any] | None = None) -> Iterator[Run]:
    """When the block ends, the run's files go through the gate and are published. The settings go into `runs`."""
    with writer_lock(lake.url) as lock:
        publish.create_tables(lake)
        publish.finish_pending(lake, lock)
        run = Run(spark, lake, lock, job, settings or {})
        publish.record(lake, run.run_id, publish.Journal())
        try:
            yield run
            if run.added and run.changes_rows:
                with run.stage("check"):
                    gate.check(spark, lake, run.added, run.quality)
        except Exception:
            with suppress(Exception):  # the first error is the one to show; the next run cleans up
                run.added, run.removed = [], []
                run._publish("failed")
            raise
        run._publish("published")
        for step in run.after_publishing:
            step()
        for frame in run._cached:
            frame.unpersist()
