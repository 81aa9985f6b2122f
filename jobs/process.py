"""`process`: cleans, matches and enriches the traces that are new, or whose settings or roads have changed."""

import json
import math
import sys
from dataclasses import asdict
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from worldtrace.jobs import gate
from worldtrace.jobs.frames import group_by_file
from worldtrace.jobs.process_tasks import PIECES, Recipe, clean_traces, match_pieces
from worldtrace.jobs.run import Run, open_run
from worldtrace.jobs.spatial import with_spatial_columns
from worldtrace.pipelines.hashing import content_key
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.embeddings import MODEL_TABLES
from worldtrace.schemas.ledger import PROCESSED, REJECTIONS
from worldtrace.schemas.roads import ROADS
from worldtrace.schemas.settings import Settings
from worldtrace.schemas.traces import TRACES
from worldtrace.schemas.trajectories import TRAJECTORIES

_MIN_TASK_POINTS, _MAX_TASK_POINTS = 50_000, 8_000_000
_BALANCE = gate.Rule("fixes unaccounted for", "n_points", "ExpectColumnValuesToBeInSet", {"value_set": [0]})


def process(
    spark: SparkSession, lake: Lake, settings: Settings, outlines: pa.Table | None = None, no_roads: bool = False
) -> Run:
    with open_run(spark, lake, "process", asdict(settings)) as run:
        recipe = _recipe(run, settings, outlines, no_roads)
        with run.stage("plan"):
            due = _due_traces(run, recipe)
            by_file = run.cache(group_by_file(due))
            n_files = by_file.count()
        if not n_files:
            return run
        cores = spark.sparkContext.defaultParallelism
        with run.stage("clean"):
            n_tasks = min(n_files, max(2 * cores, n_files // 4))
            pieces = run.execute(by_file.repartition(n_tasks), partial(clean_traces, recipe), PIECES)
        for may_cut in (True, False):  # the second round takes what the first cut out of pieces that leave the roads
            if n_points := run.counts.pop("points_to_match", 0):
                with run.stage("enrich" if recipe.roads is None else "match" if may_cut else "match again"):
                    nearby = _by_place(with_spatial_columns(pieces, settings.enrich.h3_resolution, outlines), n_points)
                    pieces = run.execute(nearby, partial(match_pieces, recipe, may_cut), PIECES)
        with run.stage("ledger"):
            gate.validate("the ledger", _unaccounted(run, due), [_BALANCE], run.quality)
    return run


def _by_place(pieces: DataFrame, n_points: int) -> DataFrame:
    """The id is part of the key, so that a city with most of the pieces is still spread over all tasks."""
    cores = pieces.sparkSession.sparkContext.defaultParallelism
    n_tasks = max(min(2 * cores, n_points // _MIN_TASK_POINTS), math.ceil(n_points / _MAX_TASK_POINTS))
    order = "country", "geohash", "trajectory_id"
    return pieces.repartitionByRange(n_tasks, *order).sortWithinPartitions(*order)


def _recipe(run: Run, settings: Settings, outlines: pa.Table | None, no_roads: bool) -> Recipe:
    roads = run.lake.snapshot(ROADS.name)
    # Trajectories in a lake with no roads show that it was asked for; a later run must not reject them all.
    no_roads = no_roads or (not roads.files and bool(run.published_files(TRAJECTORIES)))
    cleaning = [asdict(settings.cuts), asdict(settings.filters)]
    matching = [asdict(settings.enrich), None if no_roads else [asdict(settings.match), asdict(settings.fit)]]
    outlines_key = None if outlines is None else content_key(json.dumps(outlines.to_pydict()))
    run.settings |= {"no_roads": no_roads, "countries_hash": outlines_key}
    keys = content_key(json.dumps(cleaning)), content_key(json.dumps([matching, outlines_key]))
    return Recipe(settings, None if no_roads else roads, *keys)


def _due_traces(run: Run, recipe: Recipe) -> DataFrame:
    """The rows of `traces` with no current results. Their outdated results leave with this run."""
    traces = run.published(TRACES).select("trace_id", "n_points", "file_name", "row_index")
    if not run.published_files(PROCESSED):
        return traces
    processed = run.published(PROCESSED)
    roads_now = (
        processed.select("trace_id", F.explode("tiles").alias("tile"))
        .join(run.published(ROADS).select("tile", "digest").distinct(), "tile", "inner")
        .groupBy("trace_id")
        .agg(F.bit_xor("digest").alias("roads_now"))
    )
    outdated = run.cache(
        processed.join(roads_now, "trace_id", "left")
        .where(
            (F.col("cleaning_key") != recipe.cleaning_key)
            | (F.col("matching_key") != recipe.matching_key)
            | (F.col("roads_key") != F.coalesce("roads_now", F.lit(0)))
        )
        .select("trace_id")
    )
    if n_outdated := outdated.count():
        run.counts["traces_redone"] = n_outdated
        for table, rows in (
            (PROCESSED, processed),
            (TRAJECTORIES, run.published(TRAJECTORIES)),
            (REJECTIONS, run.published(REJECTIONS).where("stage != 'ingest'")),
            *((table, run.published(table)) for table in MODEL_TABLES if run.published_files(table)),
        ):
            run.drop_rows(table, rows.join(outdated, "trace_id", "left_semi"))
    current = processed.join(outdated, "trace_id", "left_anti")
    return run.cache(traces.join(current, "trace_id", "left_anti"))


def _unaccounted(run: Run, due: DataFrame) -> DataFrame:
    """For each trace of this run, the fixes read less those kept and those dropped."""
    rejections = run.published(REJECTIONS).unionByName(run.staged(REJECTIONS))
    kept = run.staged(TRAJECTORIES).selectExpr("trace_id", "-n_observed AS n_points", "false AS is_due")
    entries = due.selectExpr("trace_id", "n_points", "true AS is_due").unionByName(kept)
    entries = entries.unionByName(rejections.selectExpr("trace_id", "-n_points AS n_points", "false AS is_due"))
    sums = entries.groupBy("trace_id").agg(F.sum("n_points").alias("n_points"), F.max("is_due").alias("is_due"))
    return sums.where("is_due")


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["process", *sys.argv[1:]])
