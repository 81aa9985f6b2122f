"""`worldtrace visits`."""

import argparse

from worldtrace.commands import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_lake(parser)
    options.add_settings(parser)
    parser.add_argument(
        "--people",
        metavar="FILE",
        help="a CSV or Parquet table of person_id with any of age, gender, home_lon, home_lat, work_lon and work_lat",
    )


def run(args: argparse.Namespace) -> None:
    from worldtrace.pipelines.visits.people import read_people
    from worldtrace.schemas.settings import load_settings

    lake, settings = options.existing_lake(args), load_settings(args.settings).visits
    facts = read_people(args.people) if args.people else None

    from worldtrace.jobs.spark import spark_session
    from worldtrace.jobs.visits import visits

    with spark_session("visits", lake.url) as spark:
        counts = visits(spark, lake, settings, facts).counts
    if facts is not None:
        print(f"listed        {len(facts):,} people, of whom {counts['people_without_traces']:,} have no trace")
    if counts["people"]:
        unusable = f" ({counts['fixes_unusable']:,} with no usable time or position)" * bool(counts["fixes_unusable"])
        print(f"read          {counts['traces']:,} traces, {counts['fixes']:,} fixes{unusable}")
        print(f"visits        {counts['visits']:,} on {counts['days']:,} days of {counts['people']:,} people")
    elif lake.has_rows("people"):
        print("visits        nothing new: every person is up to date")
    else:
        print("visits        none: the lake has no trace with dates")
