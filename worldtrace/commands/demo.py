"""`worldtrace demo`."""

import argparse
import shlex
import time
from importlib.util import find_spec
from pathlib import Path

_QUERY = (
    "SELECT road_class, count(*) AS seconds, round(avg(speed_mps) * 3.6) AS kmh, round(avg(distance_m), 1) AS off_m "
    "FROM points JOIN ways USING (way_id) GROUP BY road_class ORDER BY seconds DESC"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("worldtrace-demo"), metavar="DIR", help="(default: %(default)s)"
    )


def lake_steps(out: Path, n_fixes: int) -> list[list[object]]:
    drives, lake = out / "drives", out / "lake"
    return [
        ["simulate", "--fixes", n_fixes, "--hz", 10, "--seed", 1, "--out", drives],
        ["build", drives, "--roads", drives / "town.osm.pbf", "--lake", lake],
        ["sql", _QUERY, "--lake", lake],
    ]


def run(args: argparse.Namespace) -> None:
    from worldtrace.cli import main

    started_s = time.monotonic()
    lake = args.out / "lake"
    for step in (
        *lake_steps(args.out, n_fixes=1_000_000),
        ["pretrain", "--preset", "tiny", "--steps", 100, "--lake", lake, "--out", args.out / "model", "--restart"],
        ["report", "--lake", lake, "--out", args.out / "report.html"],
    ):
        if step[0] == "pretrain" and find_spec("torch") is None:
            print("\nPre-training is left out: it needs the `model` extra.")
            continue
        words = list(map(str, step))
        print(f"\n$ worldtrace {shlex.join(words)}", flush=True)
        main(words)
    print(f"\nThe drives are simulated. That took {time.monotonic() - started_s:.0f} s.")
