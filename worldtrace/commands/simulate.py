"""`worldtrace simulate`."""

import argparse
from pathlib import Path

from worldtrace.schemas.errors import UserError

TOWN_FILE = "town.osm.pbf"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--roads", metavar="FILE", help=f"an OSM extract (default: a generated town, {TOWN_FILE})")
    parser.add_argument("--fixes", type=int, default=100_000, help="fixes in all drives together (default: 100000)")
    parser.add_argument("--hz", type=float, default=10.0, help="fixes a second, 1/60 to 10 (default: 10)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same bytes (default: 0)")
    parser.add_argument("--noise", type=float, default=3.0, metavar="M", help="GPS drift in metres (default: 3)")
    parser.add_argument("--outliers", type=float, default=0.001, metavar="SHARE", help="stray fixes (default: 0.001)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the files")


def run(args: argparse.Namespace) -> None:
    for name, low, high in (
        ("fixes", 1, 1e11),
        ("hz", 0.016, 10),
        ("seed", 0, 1e18),
        ("noise", 0, 100),
        ("outliers", 0, 1),
    ):
        if not low <= getattr(args, name) <= high:
            raise UserError(f"--{name} must be from {low:g} to {high:g}, not {getattr(args, name)}")

    from tqdm import tqdm

    from worldtrace.pipelines.simulation.drives import Receiver, Simulator
    from worldtrace.pipelines.simulation.gpx_files import write_drives
    from worldtrace.pipelines.simulation.town import write_town

    roads = args.roads
    if roads is None:
        args.out.mkdir(parents=True, exist_ok=True)
        write_town(roads := args.out / TOWN_FILE)
        print(f"roads: {roads}")
    receiver, n_drives = Receiver(args.hz, args.noise, args.outliers), 0
    with tqdm(total=args.fixes, unit=" fixes", unit_scale=True, leave=False, disable=None) as bar:
        for n_fixes in write_drives(Simulator.from_osm(roads), args.out, args.fixes, receiver, args.seed):
            bar.update(n_fixes)
            n_drives += 1
    print(f"{n_drives:,} simulated drives, {args.fixes:,} fixes: {args.out}")
