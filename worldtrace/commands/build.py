"""`worldtrace build`."""

import argparse

from worldtrace.commands import ingest, options, process
from worldtrace.schemas.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    ingest.add_source_arguments(parser)
    parser.add_argument(
        "--roads", action="append", default=[], metavar="FILE", help="an OSM extract; repeat the option for more"
    )
    options.add_lake(parser)
    options.add_settings(parser)
    process.add_process_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs.build import build
    from worldtrace.jobs.roads import check_road_files
    from worldtrace.jobs.spark import spark_session
    from worldtrace.pipelines.lake import Lake

    lake = Lake(args.lake)
    settings, outlines = process.check_process_arguments(args)
    if args.roads and args.no_roads:
        raise UserError("give --roads or --no-roads, not both")
    if not (args.roads or args.no_roads or any(map(lake.has_rows, ("roads", "trajectories")))):
        raise UserError("the lake has no roads: give --roads FILE, or --no-roads to keep trajectories unmatched")
    road_files = check_road_files(args.roads) if args.roads else []
    sources, reading = ingest.check_sources(args)
    with spark_session("build", lake.url) as spark:
        print(*build(spark, lake, sources, reading, road_files, settings, outlines, args.no_roads), sep="\n")
