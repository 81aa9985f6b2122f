"""`worldtrace maintain`."""

import argparse

from worldtrace.commands import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_lake(parser)
    parser.add_argument(
        "--retain-hours",
        type=options.at_least(0),
        default=7 * 24,
        metavar="H",
        help="versions this recent stay readable (default: 168)",
    )


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs.maintain import maintain
    from worldtrace.jobs.spark import spark_session

    lake = options.existing_lake(args)
    with spark_session("maintain", lake.url, gated=False) as spark:
        counts = maintain(spark, lake, args.retain_hours).counts
    print(f"compacted     {counts['files_joined']:,} files into {counts['files_written']:,}")
    print(f"deleted       {counts['files_deleted']:,} files unused for {args.retain_hours} hours")
