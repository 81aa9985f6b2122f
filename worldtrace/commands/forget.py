"""`worldtrace forget`."""

import argparse
import re

from worldtrace.commands import options
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.ids import ID_PATTERN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_lake(parser)
    for flag, kind, metavar, meaning in (
        ("--trace", _trace_id, "ID", "a trace_id"),
        ("--owner", str, "NAME", "all traces of this owner, and any later ones"),
        ("--person", str, "ID", "the same for a person_id"),
        ("--osm-id", options.at_least(0), "N", "an OpenStreetMap trace id"),
        ("--landing", str, "DIR", "a crawler's landing area that the lake has no trace from yet"),
    ):
        parser.add_argument(flag, type=kind, nargs="+", action="extend", default=[], metavar=metavar, help=meaning)


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs.forget import forget
    from worldtrace.jobs.spark import spark_session
    from worldtrace.pipelines import storage

    osm_ids = [f"osm:{number}" for number in args.osm_id]
    # In `visits`, a trace that names nobody is a person.
    traces = [*args.trace, *(person for person in args.person if re.fullmatch(ID_PATTERN, person))]
    values = {"trace_id": traces, "owner": args.owner, "person_id": args.person, "source_id": osm_ids}
    if not any(values.values()):
        raise UserError("say what to forget: --trace, --owner, --person or --osm-id")
    for landing in args.landing:
        if not storage.exists(f"{storage.normalize(landing)}/.crawl"):
            raise UserError(f"{landing} is not a landing area")
    lake = options.existing_lake(args)
    with spark_session("forget", lake.url) as spark:
        counts = forget(spark, lake, values, args.landing).counts
    print(
        f"forgot        {counts['traces']:,} traces, {counts['trajectories']:,} trajectories, "
        f"{counts['originals']:,} crawled originals; none can be ingested again"
    )
    if counts["days"]:
        print(f"              {counts['days']:,} days of visits, and what was reconstructed from them")
    if counts["people_to_rebuild"]:
        print(f"{counts['people_to_rebuild']:,} people have other traces: `worldtrace visits` builds their days again.")
    if counts["traces"]:
        print("Your own source files, and exports, reports and models made earlier, still hold them.")


def _trace_id(text: str) -> str:
    if not re.fullmatch(ID_PATTERN, text.lower()):
        raise argparse.ArgumentTypeError(f"a trace_id has 24 hex digits, unlike {text!r}")
    return text.lower()
