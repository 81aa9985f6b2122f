"""`embed`, and the job behind every command that runs a model over `trajectories`.

The command hands it the model's work, so that nothing here imports torch.
"""

import math
import sys
from collections.abc import Iterator
from functools import partial
from typing import Protocol

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from worldtrace.jobs.run import Run, open_run
from worldtrace.jobs.tasks import TaskOutput, read_rows
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.columns import Table
from worldtrace.schemas.trajectories import TRAJECTORIES

_IDS = ["trajectory_id", "trace_id"]
_MIN_TASK_POINTS, _MAX_TASK_POINTS = 500_000, 50_000_000
_TASKS_PER_CORE = 16  # so that no core waits long for the last


class ModelWork(Protocol):
    """It is pickled and sent to the executors."""

    @property
    def table(self) -> Table: ...

    @property
    def version(self) -> str: ...

    @property
    def reads(self) -> tuple[str, ...]: ...

    def __call__(self, trajectories: pa.Table) -> pa.Table:
        """A row of the table's own columns for each trajectory."""


def run_model(
    spark: SparkSession, lake: Lake, job: str, work: ModelWork, settings: dict[str, object], drop_others: bool = False
) -> Run:
    """Add the rows that the work's table lacks for its version."""
    with open_run(spark, lake, job, settings | {"model_version": work.version}) as run:
        with run.stage("plan"):
            due = run.published(TRAJECTORIES).select("trajectory_id", "n_points", "file_name", "row_index")
            if run.published_files(work.table):
                rows, is_own = run.published(work.table), F.col("model_version") == work.version
                due = due.join(rows.where(is_own), "trajectory_id", "left_anti")
                if drop_others:
                    run.counts["rows_dropped"] = run.drop_rows(work.table, rows.where(~is_own))
            due = run.cache(due.drop("trajectory_id"))
            n_points = due.agg(F.sum("n_points")).collect()[0][0]
        if n_points:
            with run.stage("model"):
                most_even = min(_TASKS_PER_CORE * spark.sparkContext.defaultParallelism, n_points / _MIN_TASK_POINTS)
                n_tasks = math.ceil(max(most_even, n_points / _MAX_TASK_POINTS))
                # Runs of rows, not whole files: a lake of one city may have fewer files than cores.
                run.execute(due.repartitionByRange(n_tasks, "file_name", "row_index"), partial(_write_rows, work))
            run.counts["points"] = n_points
    return run


def _write_rows(work: ModelWork, batches: Iterator[pa.RecordBatch], output: TaskOutput) -> None:
    if not (due := list(batches)):
        return
    by_file = pa.Table.from_batches(due).group_by("file_name").aggregate([("row_index", "list")])
    for name, indexes in zip(by_file["file_name"].to_pylist(), by_file["row_index_list"], strict=True):
        columns = [*_IDS, *work.reads]
        for rows in read_rows(output.lake, TRAJECTORIES.name, name, indexes.values.to_numpy(), columns=columns):
            results = work(rows).append_column("model_version", pa.repeat(work.version, len(rows)))
            for id_name in _IDS:
                results = results.append_column(id_name, rows[id_name])
            output.writer(work.table).write(results)
            output.counts["trajectories"] += len(rows)


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["embed", *sys.argv[1:]])
