"""`worldtrace process`."""

import argparse
from typing import TYPE_CHECKING

from worldtrace.commands import options

if TYPE_CHECKING:
    import pyarrow as pa

    from worldtrace.schemas.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_lake(parser)
    options.add_settings(parser)
    add_process_arguments(parser)


def add_process_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--countries", metavar="FILE", help="take each country from these GeoJSON outlines")
    parser.add_argument("--no-roads", action="store_true", help="keep trajectories without matching them")


def check_process_arguments(args: argparse.Namespace) -> tuple[Settings, pa.Table | None]:
    """The settings and the country outlines, or an error before Spark starts."""
    from worldtrace.pipelines.outlines import read_outlines
    from worldtrace.schemas.settings import load_settings

    settings = load_settings(args.settings)
    if settings.match.engine == "fmm":
        from worldtrace.pipelines.matching.fmm_process import FmmProcess

        FmmProcess().call("load", [], 300.0)
    return settings, read_outlines(args.countries) if args.countries else None


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs.funnel import process_lines
    from worldtrace.jobs.process import process
    from worldtrace.jobs.spark import spark_session

    lake = options.existing_lake(args)
    settings, outlines = check_process_arguments(args)
    with spark_session("process", lake.url) as spark:
        done = process(spark, lake, settings, outlines, args.no_roads)
    print(*process_lines(done.counts), sep="\n")
