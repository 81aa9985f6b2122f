"""`maintain`: joins small files, and deletes those that no recent version reads."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import SparkSession

from worldtrace.jobs import history
from worldtrace.jobs.run import Run, open_run
from worldtrace.jobs.tasks import TaskOutput
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.roads import ROADS
from worldtrace.schemas.tables import TABLES
from worldtrace.schemas.trajectories import TRAJECTORIES

_SMALL_BYTES, _GROUP_BYTES = 16 << 20, 48 << 20
_SORTED_SLICE_ROWS = 256


def maintain(spark: SparkSession, lake: Lake, retain_hours: int) -> Run:
    def delete_old_files() -> None:
        history.erase_if_requested(lake, run.lock)
        run.counts["files_deleted"] = history.vacuum(lake, run.lock, retain_hours)

    with open_run(spark, lake, "maintain", {"retain_hours": retain_hours}) as run:
        run.changes_rows = False
        # A file of roads holds one extract's tiles in order, which is what makes a tile quick to find.
        groups = [group for name in TABLES if name != ROADS.name for group in _groups(lake, name) if len(group) > 1]
        if groups:
            with run.stage("compact"):
                n_tasks = min(len(groups), 4 * spark.sparkContext.defaultParallelism)
                run.execute(spark.range(0, len(groups), 1, n_tasks), partial(_join_files, groups))
            run.remove_files(file for group in groups for file in group)
            run.counts.update(files_joined=len(run.removed), files_written=len(run.added))
        run.after_publishing.append(delete_old_files)
    return run


def _groups(lake: Lake, table: str) -> Iterator[list[DataFile]]:
    """Small files that may share one: of the same country, where the table has countries."""
    country_of = {ranges["path"]: ranges.get("min.country") for ranges in lake.file_ranges(table).to_pylist()}
    by_country = defaultdict(list)
    for file in lake.snapshot(table).files:
        if file.size_bytes < _SMALL_BYTES:
            by_country[country_of[file.name]].append(file)
    for files in by_country.values():
        group: list[DataFile] = []
        group_bytes = 0
        for file in files:
            if group_bytes + file.size_bytes > _GROUP_BYTES:
                yield group
                group, group_bytes = [], 0
            group.append(file)
            group_bytes += file.size_bytes
        yield group


def _join_files(groups: list[list[DataFile]], batches: Iterator[pa.RecordBatch], output: TaskOutput) -> None:
    for files in (groups[number] for batch in batches for number in batch["id"].to_pylist()):
        table = TABLES[files[0].table]
        sources = map(output.lake.open, files)
        parts = (source.read_row_group(group) for source in sources for group in range(source.num_row_groups))
        if table is TRAJECTORIES:  # by place, so that a query can still skip most row groups
            parts = iter(pa.concat_tables(parts).sort_by("h3_cell").to_batches(_SORTED_SLICE_ROWS))
        for part in parts:
            output.writer(table).write(part)
        output.writer(table).end_file()


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["maintain", *sys.argv[1:]])
