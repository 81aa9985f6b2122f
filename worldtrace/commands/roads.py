"""`worldtrace roads`."""

import argparse

from worldtrace.commands.options import add_lake


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="an OSM extract: .osm.pbf, .osm, .osm.gz or .osm.bz2")
    add_lake(parser)


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs.roads import check_road_files, import_roads, summary
    from worldtrace.jobs.spark import spark_session
    from worldtrace.pipelines.lake import Lake

    lake, files = Lake(args.lake), check_road_files(args.files)
    with spark_session("roads", lake.url, *(file.url for file in files)) as spark:
        print(summary(import_roads(spark, lake, files)))
