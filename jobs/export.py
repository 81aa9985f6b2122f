"""`export`: writes trajectories of one table version as Parquet shards. It only reads the lake."""

import json
import sys
from dataclasses import asdict
from functools import partial, reduce
from operator import or_
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from worldtrace.jobs.export_tasks import SHARD_FILES, SPANS, find_spans, write_shards
from worldtrace.jobs.frames import group_by_file, read_files
from worldtrace.jobs.progress import progress
from worldtrace.jobs.spark import enable_sedona
from worldtrace.jobs.sql import plain_sql_errors
from worldtrace.jobs.views import with_geometries
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.sharing import folder
from worldtrace.pipelines.sharing.request import ExportRequest
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.shards import SHARD_FORMAT_VERSION
from worldtrace.schemas.trajectories import TRAJECTORIES


def export(spark: SparkSession, lake: Lake, version: int, out: str, request: ExportRequest) -> dict[str, Any]:
    """Returns the manifest."""
    cores = spark.sparkContext.defaultParallelism
    with progress(spark.sparkContext, "export: select"):
        by_file = group_by_file(_candidates(spark, lake, version, request)).repartition(2 * cores)
        spans = by_file.mapInArrow(partial(find_spans, lake, request), from_arrow_schema(SPANS)).cache()
        n_points, n_trimmed_away = spans.agg(F.sum("n_points"), F.count_if(F.col("n_points") == 0)).collect()[0]
    if not n_points and request.has_conditions:  # likely a slip, which must not empty an earlier export
        cause = f"all {n_trimmed_away:,} selected are too short once trimmed" if n_trimmed_away else "none is selected"
        raise UserError(f"no trajectory to export: {cause}")
    with progress(spark.sparkContext, "export: write"):
        folder.begin(out)
        n_tasks = max(cores, (n_points or 0) // request.shard_points)
        order = "split", "country", "shard"
        sharded = _with_shard(_sample(spans.where("n_points > 0"), request), request.shard_points)
        written = (
            sharded.repartition(n_tasks, *order)
            .sortWithinPartitions(*order, "file_name", "row_index")
            .mapInArrow(partial(write_shards, lake, request.layout, out), from_arrow_schema(SHARD_FILES))
        )
        manifest = {
            "format_version": SHARD_FORMAT_VERSION,
            "table_version": version,
            **json.loads(json.dumps(asdict(request), default=str)),
            "n_trimmed_away": n_trimmed_away,
            "files": sorted((row.asDict() for row in written.collect()), key=lambda file: file["path"]),
        }
        folder.finish(out, manifest)
    spans.unpersist()
    return manifest


def _candidates(spark: SparkSession, lake: Lake, version: int, request: ExportRequest) -> DataFrame:
    """Only the files whose ranges in the Delta log allow a match are opened."""
    files = lake.snapshot(TRAJECTORIES.name, version).files
    if files and request.has_conditions:
        ranges = spark.createDataFrame(lake.file_ranges(TRAJECTORIES.name, version))
        possible = ranges.where(_may_match(request, "min.", "max.")).select("path")
        names = {name for (name,) in possible.collect()}
        files = tuple(file for file in files if file.name in names)
    rows = read_files(spark, lake, TRAJECTORIES, files).where(_may_match(request, "", ""))
    if request.curated:
        rows = rows.where("curated")
    if request.where:
        enable_sedona(spark)
        with plain_sql_errors():
            rows = with_geometries(rows).where(request.where)
    return rows


def _may_match(request: ExportRequest, low_prefix: str, high_prefix: str) -> Column:
    """A condition on the least and greatest values of a file, or with no prefixes on a row."""

    def low(name: str) -> Column:
        return F.col(f"`{low_prefix}{name}`")

    def high(name: str) -> Column:
        return F.col(f"`{high_prefix}{name}`")

    condition = F.lit(True)
    if request.countries:
        condition &= reduce(or_, ((low("country") <= code) & (high("country") >= code) for code in request.countries))
    if request.since:
        condition &= high("start_time") >= request.since
    if request.before:
        condition &= low("start_time") < request.before
    if box := request.box:
        past_west, before_east = high("max_lon") >= box.west, low("min_lon") <= box.east
        crosses = (high("min_lon") > 0) & (low("max_lon") < 0)  # the antimeridian
        if box.west <= box.east:
            condition &= (past_west & before_east) | (crosses & (past_west | before_east))
        else:
            condition &= past_west | before_east | crosses
        condition &= (high("max_lat") >= box.south) & (low("min_lat") <= box.north)
    return condition


def _sample(spans: DataFrame, request: ExportRequest) -> DataFrame:
    if request.sample is None:
        return spans
    return spans.orderBy(F.xxhash64("trajectory_id", F.lit(request.seed)), "trajectory_id").limit(request.sample)


def _with_shard(spans: DataFrame, shard_points: int) -> DataFrame:
    """Divide each split and country evenly, in the order of the lake's files, so that a shard reads few of them."""
    group = Window.partitionBy("split", "country")
    earlier = group.orderBy("file_name", "row_index").rowsBetween(Window.unboundedPreceding, Window.currentRow)
    total = F.sum("n_points").over(group)
    middle = F.sum("n_points").over(earlier) - F.col("n_points") / 2
    return spans.withColumn("shard", F.floor(middle / total * F.ceil(total / shard_points)))


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["export", *sys.argv[1:]])
