"""Wall time of `worldtrace build`, start-up included, beside the scripts of `scripts.py`. Needs an idle machine.

python -m benchmarks.build FOLDER [--fixes N] [--hz 10]    the simulated drives stay in FOLDER for the next run
"""

import argparse
import json
import multiprocessing
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from isal import igzip

from benchmarks.common import DATA, WORLDTRACE, timed
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.matching.fmm_process import script_command
from worldtrace.pipelines.sources.files import read_traces
from worldtrace.schemas.roads import ROAD_CLASS_KMH

EXTRACTS = {
    name: DATA / "roads" / f"{name}.osm.pbf"
    for name in ("columbus_usa", "porto_portugal", "newport_wales", "porto_alegre_brazil")
}


def simulated(folder: Path, n_fixes: int, hz: int = 10, first_seed: int = 0) -> Path:
    """The folder of drives, an equal share on each extract."""
    drives = folder / f"drives-{n_fixes}-{hz}hz"
    for seed, (name, extract) in enumerate(EXTRACTS.items(), first_seed):
        if not (drives / name).exists():
            options = "--fixes", n_fixes // len(EXTRACTS), "--hz", hz, "--seed", seed
            timed(*WORLDTRACE, "simulate", "--roads", extract, *options, "--out", drives / name)
    return drives


def build_command(lake: Lake, *sources: Path) -> list[object]:
    return [*WORLDTRACE, "build", *sources, *(f"--roads={path}" for path in EXTRACTS.values()), "--lake", lake.url]


def _unpack(path: Path) -> None:
    igzip.decompress(path.read_bytes())


def _parse(path: Path) -> None:
    for _ in read_traces(path):
        pass


def floor_seconds(work: Callable[[Path], None], paths: list[Path]) -> float:
    """On all cores, once started, with nothing kept or written."""
    work(paths[0])
    with multiprocessing.get_context("fork").Pool() as pool:
        started_s = time.monotonic()
        pool.map(work, paths, chunksize=100)
        return time.monotonic() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fixes", type=int, default=50_000_000)
    parser.add_argument("--hz", type=int, default=10)
    parser.add_argument("--no-scripts", action="store_true", help="time only WorldTrace")
    args = parser.parse_args()

    drives, lake = simulated(args.folder, args.fixes, args.hz), Lake(args.folder / "lake")
    shutil.rmtree(lake.url, ignore_errors=True)
    ours = timed(*build_command(lake, drives))
    rate = args.fixes / ours.seconds
    print(f"\nworldtrace build: {ours.seconds:.1f} s, {rate:,.0f} fixes/s, {ours.peak_gb:.1f} GB")
    runs = sorted(
        lake.delta("runs").to_pyarrow_table(engine="datafusion").to_pylist(), key=lambda run: run["started_at"]
    )
    stages = {f"{run['job']}: {stage}": seconds for run in runs for stage, seconds in run["seconds"]}
    for stage, seconds in (stages | {"start-up and commits": ours.seconds - sum(stages.values())}).items():
        print(f"{seconds:7.1f} s  {stage}")
    paths = sorted(drives.rglob("*.gpx.gz"))
    for label, work in (("unpacking", _unpack), ("unpacking and parsing", _parse)):
        print(f"{floor_seconds(work, paths):7.1f} s  the floor: {label} alone")
    if args.no_scripts:
        return

    roads = {str(drives / name): str(extract) for name, extract in EXTRACTS.items()}
    request = json.dumps({"roads": roads, "road_classes": list(ROAD_CLASS_KMH)})
    output = subprocess.check_output(script_command(Path(__file__).with_name("scripts.py")), input=request, text=True)
    for label, theirs in json.loads(output.splitlines()[-1]).items():
        print(f"{label}: {theirs:,.0f} fixes/s; ours is {rate / theirs:.1f} times that")


if __name__ == "__main__":
    main()
