"""`worldtrace match`."""

import argparse
import dataclasses
import os
from pathlib import Path

from worldtrace.commands.ingest import add_reading_arguments, reading_options
from worldtrace.commands.options import add_settings
from worldtrace.schemas.errors import UserError

_ENDINGS = (".geojson", ".json", ".gpx", ".csv", ".png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a GPS file in any format that `ingest` reads")
    parser.add_argument("--roads", required=True, metavar="FILE", help="an OSM extract")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=f"ending in {', '.join(_ENDINGS)}")
    parser.add_argument("--engine", help="hmm, or fmm from the fastmm package (default: as in the settings, hmm)")
    add_settings(parser)
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if (ending := args.out.suffix.lower()) not in _ENDINGS:
        raise UserError(f"--out must end in one of {', '.join(_ENDINGS)}, which sets its format")
    if args.out.exists() and os.path.exists(args.trace) and args.out.samefile(args.trace):
        raise UserError("--out is the trace itself: give another name, so that the recording is kept")

    import numpy as np

    from worldtrace.pipelines.matching import outputs
    from worldtrace.pipelines.matching.network import RoadNetwork
    from worldtrace.pipelines.matching.recordings import match_trace
    from worldtrace.pipelines.sources.files import read_traces
    from worldtrace.schemas.settings import load_settings

    settings = load_settings(args.settings)
    match_settings = dataclasses.replace(settings.match, engine=args.engine or settings.match.engine)
    recordings = list(read_traces(args.trace, reading_options(args), settings.limits))
    if not recordings:
        raise UserError(f"{args.trace} holds no GPS fixes")
    network = RoadNetwork.from_osm(args.roads, match_settings)
    traces = [match_trace(network, trace) for trace in recordings]
    offsets_m = np.concatenate([matched.match.distance_m for matched in traces])
    if not (n_matched := np.count_nonzero(~np.isnan(offsets_m))):
        raise UserError(f"no fix of {args.trace} lies near a road of {args.roads}: does the extract cover the trace?")

    args.out.parent.mkdir(parents=True, exist_ok=True)
    if ending == ".png":
        from worldtrace.pipelines.matching.picture import write_png

        write_png(args.out, traces, network.tiles.values())
    else:
        {".csv": outputs.write_csv, ".gpx": outputs.write_gpx}.get(ending, outputs.write_geojson)(args.out, traces)
    n_routes = sum(len(matched.match.routes) for matched in traces)
    print(
        f"{n_matched:,} of {len(offsets_m):,} fixes matched, on {n_routes:,} route{'s' * (n_routes != 1)}; "
        f"offset {np.nanmean(offsets_m):.1f} m on average, {np.nanmax(offsets_m):.1f} m at most: {args.out}"
    )
