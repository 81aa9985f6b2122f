"""A Spark job's run: it gathers the files that tasks write, and checks them before they are published."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from worldtrace.jobs import gate, tasks
from worldtrace.jobs.changes import Changes
from worldtrace.jobs.frames import group_by_file, read_files
from worldtrace.jobs.progress import progress
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.columns import Table
from worldtrace.schemas.tables import TABLES_OF_TRACES


class Run(Changes):
    def __init__(self, spark: SparkSession, lake: Lake, job: str, settings: dict[str, Any]) -> None:
        super().__init__(lake, job, settings)
        self.spark = spark
        self._cached: list[DataFrame] = []

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show progress, and note the time taken."""
        with self.timed(name), progress(self.spark.sparkContext, f"{self.job}: {name}"):
            yield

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


@contextmanager
def open_run(spark: SparkSession, lake: Lake, job: str, settings: dict[str, Any] | None = None) -> Iterator[Run]:
    """When the block ends, the run's files go through the gate and are published."""
    with Run(spark, lake, job, settings or {}).publishing() as run:
        yield run
        if run.added and run.changes_rows:
            with run.stage("check"):
                gate.check(spark, lake, run.added, run.quality)
    for frame in run._cached:
        frame.unpersist()
