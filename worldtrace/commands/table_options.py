"""What the commands share that run a model either on one file or, as a Spark job, over a whole lake."""

import argparse
import csv
import json
import re
import sys
from typing import TYPE_CHECKING

from worldtrace.commands.options import existing_lake
from worldtrace.pipelines.spreadsheets import FORMULA_START
from worldtrace.schemas.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa

    from worldtrace.model.embedding.table_work import TableWork
    from worldtrace.model.tracks import Tracks


def add_track_or_lake(parser: argparse.ArgumentParser, table: str) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("track", nargs="?", metavar="TRACK", help="a GPS file in any format that `ingest` reads")
    source.add_argument("--lake", help=f"instead, do every trajectory of this lake, into its `{table}` table")
    parser.add_argument(
        "--drop-others", action="store_true", help="with --lake, also remove the rows of other model versions"
    )


def run_over_lake(args: argparse.Namespace, job: str, work: TableWork) -> None:
    from worldtrace.jobs.embed import run_model
    from worldtrace.jobs.spark import spark_session

    if getattr(args, "out", None):
        raise UserError(f"with --lake, the results go into its `{work.table.name}` table: leave --out off")
    if not (lake := existing_lake(args)).has_rows("trajectories"):
        raise UserError(f"{lake.url} has no trajectories: `worldtrace process` makes them from its traces")
    with spark_session(job, lake.url) as spark:
        counts = run_model(spark, lake, job, work, {"model": args.model or "bundled"}, args.drop_others).counts
    dropped = f"; {counts['rows_dropped']:,} rows of other versions removed" * args.drop_others
    print(f"{counts['trajectories']:,} trajectories added to {work.table.name}, model version {work.version}{dropped}")


def read_tracks(args: argparse.Namespace, path: str) -> Tracks:
    from worldtrace.commands.ingest import reading_options
    from worldtrace.model.track_files import read_track_file

    file = read_track_file(path, reading_options(args))
    for note in file.notes:
        print(note, file=sys.stderr)
    return file.tracks


def print_rows(rows: pa.Table) -> None:
    """As CSV, with a list as JSON in one cell. Text that a spreadsheet would run as a formula is marked as text."""

    def cell(value: object) -> object:
        if isinstance(value, list):
            return json.dumps([round(number, 6) for number in value], separators=(",", ":"))
        if isinstance(value, str) and re.match(FORMULA_START, value):
            return f"'{value}"
        return round(value, 4) if isinstance(value, float) else value

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(rows.column_names)
    writer.writerows(map(cell, row.values()) for batch in rows.to_batches(1024) for row in batch.to_pylist())


def print_by_track(rows: pa.Table) -> None:
    print_rows(rows.add_column(0, "track", [list(range(len(rows)))]))
