"""`build`: roads, ingest and process in one Spark application."""

import sys
from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import SparkSession

from worldtrace.jobs import funnel
from worldtrace.jobs.ingest import ingest
from worldtrace.jobs.process import process
from worldtrace.jobs.roads import import_roads, summary
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.roads.identity import RoadFile
from worldtrace.pipelines.sources.listing import SourceFile
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.settings import Settings


def build(
    spark: SparkSession,
    lake: Lake,
    sources: Sequence[SourceFile],
    options: SourceOptions,
    road_files: Sequence[RoadFile],
    settings: Settings,
    outlines: pa.Table | None,
    no_roads: bool,
) -> list[str]:
    """Returns the funnel. Each step publishes for itself, so a rerun goes on from the last one finished."""
    lines = [summary(import_roads(spark, lake, road_files))] if road_files else []
    lines += funnel.ingest_lines(ingest(spark, lake, sources, options, settings).counts)
    return lines + funnel.process_lines(process(spark, lake, settings, outlines, no_roads).counts)


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["build", *sys.argv[1:]])
