"""`worldtrace ingest`."""

import argparse
from typing import TYPE_CHECKING

from worldtrace.commands.options import add_lake, add_settings
from worldtrace.pipelines.sources.options import DATE_ORDERS, FORMATS, SourceOptions

if TYPE_CHECKING:
    from worldtrace.pipelines.sources.listing import SourceFile


def add_reading_arguments(parser: argparse.ArgumentParser, format_option: str = "--format") -> None:
    """The options that say how to read a file."""
    group = parser.add_argument_group("reading the sources")
    formats = f"{', '.join(FORMATS)}; by default it is told from each file's content"
    group.add_argument(
        format_option,
        dest="source_format",
        type=str.lower,
        choices=FORMATS,
        default="auto",
        metavar="NAME",
        help=formats,
    )
    group.add_argument(
        "--columns",
        help="a table's columns by name, as id=Trip,time=Date+Time,lon=X,lat=Y, or in order, as id,time,_,lon,lat",
    )
    group.add_argument("--timezone", help="of a table's times that give no zone, such as Europe/Lisbon (default: UTC)")
    group.add_argument("--crs", help="of a table's positions, such as EPSG:32616 or gcj02 (default: WGS84)")
    group.add_argument("--dates", type=str.lower, choices=DATE_ORDERS, help="the order in dates such as 01/02/2024")


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="files, archives, folders, patterns or s3a:// URLs"
    )
    add_reading_arguments(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    add_lake(parser)
    add_settings(parser)


def reading_options(args: argparse.Namespace) -> SourceOptions:
    from worldtrace.pipelines.sources.checks import check_options

    options = SourceOptions(args.source_format, args.columns, args.timezone, args.crs, args.dates)
    check_options(options)
    return options


def check_sources(args: argparse.Namespace) -> tuple[list[SourceFile], SourceOptions]:
    """What the job needs, or a `UserError` before Spark starts."""
    from worldtrace.pipelines import storage
    from worldtrace.pipelines.sources.checks import check_readable
    from worldtrace.pipelines.sources.listing import list_sources

    options = reading_options(args)
    sources = list_sources(args.sources, storage.normalize(args.lake))
    check_readable(sources, options)
    return sources, options


def run(args: argparse.Namespace) -> None:
    from worldtrace.pipelines.lake import Lake
    from worldtrace.schemas.settings import load_settings

    lake, settings = Lake(args.lake), load_settings(args.settings)
    sources, options = check_sources(args)

    from worldtrace.jobs import funnel
    from worldtrace.jobs.ingest import ingest
    from worldtrace.jobs.spark import spark_session

    with spark_session("ingest", lake.url) as spark:
        counts = ingest(spark, lake, sources, options, settings).counts
    print(*funnel.ingest_lines(counts), sep="\n")
