"""`worldtrace generate`."""

import argparse
import os
import sys
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING

from worldtrace.commands.ingest import add_reading_arguments, reading_options
from worldtrace.commands.model_options import add_device, add_model, seconds
from worldtrace.commands.options import at_least, utc_time
from worldtrace.schemas.errors import UserError

if TYPE_CHECKING:
    from worldtrace.model.generation.routes import Route

_MAP_TRIPS, _MOST_LAKE_TRIPS = 100, 1_000  # unless --count is given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("routes", nargs="?", metavar="ROUTES", help="GeoJSON lines, GPX routes, or any file that `ingest` reads")
    add("--lake", "--shards", help="take the routes of a lake, or of exported shards")
    add("--roads", metavar="FILE", help="draw routes at random in an OSM extract")
    add = parser.add_argument
    add("--out", type=Path, metavar="PATH", help="a .csv or .gpx file, or a folder (default: CSV on standard output)")
    counts = f"one for each route, but at most {_MOST_LAKE_TRIPS} from a lake; {_MAP_TRIPS} with --roads"
    add("--count", type=at_least(1), metavar="N", help=f"trips (default: {counts})")
    add("--interval", type=seconds, default=1.0, metavar="SECONDS", help="between fixes (default: 1)")
    add("--start", type=utc_time, default="2020-01-01", metavar="DATE", help="of the first trip (default: %(default)s)")
    add("--seed", type=at_least(0), default=0, help="the same seed gives the same trips (default: 0)")
    add_model(parser)
    add_device(parser)
    add = parser.add_argument_group("with --lake").add_argument
    add("--version", type=int, help="of the trajectories table (default: the latest)")
    add("--split", default="all", help="train, validation, test or all (default: all)")
    add("--trim", type=at_least(0), metavar="M", help="metres cut from each end of a recording (default: 200)")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.out and args.out.suffix.lower() not in (".csv", ".gpx"):
        if args.out.is_file() or (args.out.suffix[1:].isalpha() and not args.out.is_dir()):
            raise UserError("--out must be a folder, or end in .csv or .gpx")
    elif args.out and args.out.exists() and os.path.exists(args.routes or "") and args.out.samefile(args.routes):
        raise UserError("--out is the route file itself: give another name, so that it is kept")

    from worldtrace.model.generation.files import write_trips
    from worldtrace.model.generation.generator import load_generator

    trips = load_generator(args.model, args.device).trips(_routes(args), args.interval, args.seed)
    n_trips, n_points = write_trips(trips, args.out, args.start, args.seed)
    where = f": {args.out}" if args.out else ""
    print(f"{n_trips:,} synthetic trip{'s' * (n_trips != 1)} of {n_points:,} points{where}", file=sys.stderr)


def _routes(args: argparse.Namespace) -> Iterable[Route]:
    from worldtrace.model.corpus import Corpus
    from worldtrace.model.generation import sources
    from worldtrace.pipelines.sharing.trimming import TRIM_M

    if args.roads:
        return sources.map_routes(args.roads, args.count or _MAP_TRIPS, args.seed)
    if args.lake:
        corpus, trim_m = Corpus(args.lake, args.split, args.version), TRIM_M if args.trim is None else args.trim
        routes = sources.corpus_routes(corpus, args.count or _MOST_LAKE_TRIPS, trim_m, args.seed)
    else:
        routes = sources.file_routes(args.routes, reading_options(args))
    return islice(cycle(routes), args.count or len(routes))
