"""Imports OpenStreetMap extracts into the `roads` table."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, permutations
from os import PathLike

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from worldtrace.jobs.run import Run, open_run
from worldtrace.jobs.tasks import TaskOutput
from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.pipelines.roads import steps
from worldtrace.pipelines.roads.extract import Part, no_roads
from worldtrace.pipelines.roads.identity import (
    FOOTPRINT_COLUMNS,
    RoadFile,
    describe,
    extracts_at,
    hash_of,
    region_of,
    supersedes,
)
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.roads import ROADS

_FAILED = "failed: "  # a count whose name carries the reason why a file could not be read


def check_road_files(paths: Iterable[str | PathLike[str]]) -> list[RoadFile]:
    """The extracts at these paths or in these folders. One that is missing or cut short raises `UserError`."""
    urls = (url for path in paths for url in extracts_at(storage.normalize(path)))
    return [describe(url) for url in dict.fromkeys(urls)]


def import_roads(
    spark: SparkSession,
    lake: Lake,
    files: Sequence[RoadFile | str | PathLike[str]],
    part_bytes: int = steps.PART_BYTES,
) -> Run:
    """Add the extracts that the lake lacks, in place of their earlier editions. Takes paths, or checked files."""
    checked = [file if isinstance(file, RoadFile) else describe(storage.normalize(file)) for file in files]
    given = {hash_of(file.extract): file for file in checked}
    with open_run(spark, lake, "roads") as run:
        known = set(map(hash_of, _footprints(lake, run.published_files(ROADS), ["extract"])["extract"].to_pylist()))
        new = [file for key, file in given.items() if key not in known]
        run.counts["extracts_unchanged"] = len(given) - len(new)
        if new:
            with run.stage("import"):
                _import(run, new, part_bytes)
            _replace_editions(run, new, given)
    return run


def _import(run: Run, files: list[RoadFile], part_bytes: int) -> None:
    parts = [steps.split(file, part_bytes) for file in files]
    if small := [file for file, own in zip(files, parts, strict=True) if len(own) < 2]:
        n_tasks = min(len(small), 4 * run.spark.sparkContext.defaultParallelism)
        run.execute(run.spark.range(0, len(small), 1, n_tasks), partial(_write_files, small))
    if large := [(number, part) for number, own in enumerate(parts) if len(own) > 1 for part in own]:
        run.execute(_pieces(run.spark, large), partial(_write_groups, files))
    for name in [name for name in run.counts if name.startswith(_FAILED)]:
        del run.counts[name]
        raise UserError(name.removeprefix(_FAILED))


def _pieces(spark: SparkSession, parts: list[tuple[int, Part]]) -> DataFrame:
    """The roads of all parts, with those of each group of tiles next to each other."""
    context, n_tasks = spark.sparkContext, len(parts)
    shared = context.broadcast(parts)
    numbers = context.parallelize(range(n_tasks), n_tasks)
    id_ranges: dict[int, dict[int, tuple[int, int]]] = {file: {} for file, _ in parts}
    for number, found in enumerate(numbers.map(lambda n: shared.value[n][1].node_id_range()).collect()):
        if found:
            id_ranges[parts[number][0]][number] = found
    pieces = (
        numbers.flatMap(lambda n: steps.ask(shared.value[n][1], n, id_ranges[shared.value[n][0]]))
        .groupByKey(n_tasks)
        .flatMap(lambda asked: steps.answer(shared.value[asked[0]][1], asked[1]))
        .groupByKey(n_tasks)
        .flatMap(lambda answered: steps.cut(*shared.value[answered[0]], *answered))
    )
    frame = spark.createDataFrame(pieces, "file int, group long, roads binary")
    return frame.repartition(max(n_tasks // 4, context.defaultParallelism), "file", "group").sortWithinPartitions(
        "file", "group"
    )


def _write_files(files: list[RoadFile], batches: Iterator[pa.RecordBatch], output: TaskOutput) -> None:
    for number in (number for batch in batches for number in batch["id"].to_pylist()):
        try:
            _write(steps.rows_of_file(files[number]), output)
        except UserError as error:  # trying the task again would not help
            output.counts[f"{_FAILED}{error}"] = 1
        output.writer(ROADS).end_file()


def _write_groups(files: list[RoadFile], batches: Iterator[pa.RecordBatch], output: TaskOutput) -> None:
    pieces = (piece for batch in batches for piece in batch.to_pylist())
    for number, of_file in groupby(pieces, lambda piece: piece["file"]):
        for _, of_group in groupby(of_file, lambda piece: piece["group"]):
            _write(steps.rows_of_group(files[number], (piece["roads"] for piece in of_group)), output)
        output.writer(ROADS).end_file()


def _write(rows: Iterable[pa.Table], output: TaskOutput) -> None:
    for row in rows:
        output.writer(ROADS).write(row)
        output.counts.update(road_tiles=1, road_nodes=len(row["node_id"][0]))


def _footprints(lake: Lake, files: Iterable[DataFile], columns: list[str]) -> pa.Table:
    tables = (lake.open(file).read(columns) for file in files if file.table == ROADS.name)
    return pa.concat_tables([ROADS.arrow.empty_table().select(columns), *tables])


def _replace_editions(run: Run, new: list[RoadFile], given: dict[str, RoadFile]) -> None:
    """A file given now replaces an edition in the lake; of two editions given together, the later one stays."""
    files = [*run.published_files(ROADS), *run.added]
    footprints = _footprints(run.lake, files, FOOTPRINT_COLUMNS)
    regions = {region_of(file.extract) for file in new}
    extracts = {
        name: footprints.filter(pc.field("extract") == name)
        for name in footprints["extract"].unique().to_pylist()
        if region_of(name) in regions
    }
    for file in new:
        if file.extract not in extracts:
            raise no_roads(file.url)

    def is_later(a: str, b: str) -> bool:
        return hash_of(a) in given and (
            hash_of(b) not in given or (given[hash_of(a)].age, a) > (given[hash_of(b)].age, b)
        )

    replaced = {
        old
        for later, old in permutations(extracts, 2)
        if region_of(later) == region_of(old) and is_later(later, old) and supersedes(extracts[later], extracts[old])
    }
    added = {file.extract for file in new}
    run.counts.update(extracts_imported=len(added - replaced), extracts_replaced=len(replaced - added))
    if replaced:
        rows = run.published(ROADS).unionByName(run.staged(ROADS))
        run.drop_rows(ROADS, rows.where(rows["extract"].isin(list(replaced))))


def summary(run: Run) -> str:
    counts = run.counts
    return (
        f"roads         {counts['extracts_imported']} imported "
        f"({counts['road_nodes']:,} nodes in {counts['road_tiles']:,} tiles), "
        f"{counts['extracts_replaced']} replaced, {counts['extracts_unchanged']} unchanged"
    )


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["roads", *sys.argv[1:]])
