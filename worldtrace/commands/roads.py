"""`worldtrace roads`."""

import argparse
from contextlib import ExitStack

from worldtrace.commands.options import add_lake
from worldtrace.schemas.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="an OSM extract (.osm.pbf, .osm, .osm.gz, .osm.bz2), or a folder of them",
    )
    add_lake(parser)
    parser.add_argument(
        "--fetch", action="store_true", help="also download the smallest Geofabrik extracts that cover unmapped traces"
    )
    parser.add_argument(
        "--max-download-gb",
        type=float,
        default=2.0,
        metavar="GB",
        help="with --fetch: the most to download; 0 only states the sizes (default: %(default)s)",
    )
    parser.add_argument(
        "--extract-index",
        default="https://download.geofabrik.de/index-v1.json",
        metavar="URL",
        help="with --fetch: the index of extracts, for a mirror",
    )


def run(args: argparse.Namespace) -> None:
    if not (args.files or args.fetch):
        raise UserError("name an extract, or give --fetch")

    from worldtrace.jobs.fetch_roads import fetched_extracts
    from worldtrace.jobs.roads import check_road_files, import_roads, summary
    from worldtrace.jobs.spark import spark_session
    from worldtrace.pipelines.lake import Lake

    lake, files = Lake(args.lake), check_road_files(args.files)
    with spark_session("roads", lake.url, *(file.url for file in files)) as spark, ExitStack() as stack:
        if args.fetch:
            fetched = stack.enter_context(fetched_extracts(spark, lake, args.extract_index, args.max_download_gb))
            files += check_road_files(fetched)
        if files:
            print(summary(import_roads(spark, lake, files)))
