"""`worldtrace recover`."""

import argparse
import sys

from worldtrace.commands.ingest import reading_options
from worldtrace.commands.model_options import add_track_file, check_track_out, seconds
from worldtrace.commands.table_options import run_over_lake
from worldtrace.schemas.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--interval", type=seconds, default=1.0, metavar="SECONDS", help="between filled points (default: 1)"
    )
    parser.add_argument(
        "--max-gap",
        type=seconds,
        metavar="SECONDS",
        help="leave longer gaps open (default: three times the track's usual interval, but from 600 to 3600)",
    )
    parser.add_argument("--roads", metavar="FILE", help="an OSM extract: follow its roads wherever they fit the track")
    add_track_file(parser, "recoveries")


def _run_over_lake(args: argparse.Namespace) -> None:
    if args.roads or args.max_gap or args.interval != 1:
        raise UserError("--lake fills every second of every trajectory: leave off --roads, --interval and --max-gap")

    from worldtrace.model.embedding.table_work import recovery
    from worldtrace.model.inference import load_model

    run_over_lake(args, "recover", recovery(load_model(args.model, "cpu"), args.device))


def run(args: argparse.Namespace) -> None:
    if args.lake:
        return _run_over_lake(args)
    check_track_out(args)

    from worldtrace.model.inference import load_model
    from worldtrace.model.track_files import read_track_file, recover_file, write_points

    file = read_track_file(args.track, reading_options(args))
    model, on_roads = load_model(args.model, args.device), None
    if args.roads:
        from worldtrace.model.road_recovery.locate import OnRoads
        from worldtrace.pipelines.matching.network import RoadNetwork

        on_roads = OnRoads(model, RoadNetwork.from_osm(args.roads))
    points, n_open = recover_file(on_roads or model, file, args.interval, args.max_gap)
    write_points(points, args.out)
    notes = [f"{len(points) - len(file.ele):,} points filled in among {len(file.ele):,} fixes"]
    if on_roads:
        notes.append(f"{on_roads.n_on_roads:,} of them by the roads of {args.roads}, and the rest without a map")
    notes += [f"gaps left open, being over --max-gap: {n_open:,}"] * bool(n_open)
    print("; ".join(notes + file.notes), file=sys.stderr)
