"""Wall time of `worldtrace build`, start-up included, beside the scripts of `scripts.py`. Needs an idle machine.

python -m benchmarks.build FOLDER [--fixes N] [--hz 10]    the simulated drives stay in FOLDER for the next run
"""

import argparse
import os
import shutil
from pathlib import Path

from benchmarks import scripts
from benchmarks.common import DATA, WORLDTRACE, timed
from worldtrace.pipelines.lake import Lake

EXTRACTS = ("columbus_usa", "porto_portugal", "newport_wales", "porto_alegre_brazil")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fixes", type=int, default=50_000_000)
    parser.add_argument("--hz", type=int, default=10)
    parser.add_argument("--no-scripts", action="store_true", help="time only WorldTrace")
    args = parser.parse_args()

    drives = args.folder / f"drives-{args.fixes}-{args.hz}hz"
    roads = {drives / name: DATA / "roads" / f"{name}.osm.pbf" for name in EXTRACTS}
    for seed, (folder, extract) in enumerate(roads.items()):
        if not folder.exists():
            options = "--fixes", args.fixes // len(roads), "--hz", args.hz, "--seed", seed
            timed(*WORLDTRACE, "simulate", "--roads", extract, *options, "--out", folder)

    lake = Lake(args.folder / "lake")
    shutil.rmtree(lake.url, ignore_errors=True)
    ours = timed(*WORLDTRACE, "build", drives, *(f"--roads={path}" for path in roads.values()), "--lake", lake.url)
    rate = args.fixes / ours.seconds
    print(f"\nworldtrace build: {ours.seconds:.1f} s, {rate:,.0f} fixes/s, {ours.peak_gb:.1f} GB")
    runs = sorted(
        lake.delta("runs").to_pyarrow_table(engine="datafusion").to_pylist(), key=lambda run: run["started_at"]
    )
    stages = {f"{run['job']}: {stage}": seconds for run in runs for stage, seconds in run["seconds"]}
    for stage, seconds in (stages | {"start-up and commits": ours.seconds - sum(stages.values())}).items():
        print(f"{seconds:7.1f} s  {stage}")
    if args.no_scripts:
        return

    scripts.MATCHERS.update({folder: scripts.Fmm(extract) for folder, extract in roads.items()})
    paths = sorted(drives.rglob("*.gpx.gz"))
    for script, files_per_core in ((scripts.researcher, 60), (scripts.expert, 400)):
        sample = paths[:: max(1, len(paths) // (files_per_core * (os.cpu_count() or 1)))]
        theirs = scripts.fixes_per_second(script, sample)
        print(f"{script.__name__}, {len(sample)} files: {theirs:,.0f} fixes/s; ours is {rate / theirs:.1f} times that")


if __name__ == "__main__":
    main()
