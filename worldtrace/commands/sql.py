"""`worldtrace sql`."""

import argparse
import sys

from worldtrace.commands import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", help="Spark SQL, with Sedona's functions; try 'SHOW TABLES'")
    options.add_lake(parser)
    parser.add_argument(
        "--format", choices=("table", "csv", "json"), default="table", help="csv and json (a line a row) give every row"
    )


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs import printing
    from worldtrace.jobs.spark import spark_session
    from worldtrace.jobs.sql import query

    lake = options.existing_lake(args)
    to_lines = {"table": printing.table_lines, "csv": printing.csv_lines, "json": printing.json_lines}[args.format]
    with spark_session("sql", lake.url, gated=False) as shared:
        spark = shared.newSession()  # its views and settings end with the query
        if args.format != "table":
            printing.use_small_partitions(spark)
        sys.stdout.writelines(f"{line}\n" for line in to_lines(query(spark, lake, args.query)))
