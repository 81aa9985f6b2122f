"""How `build` grows with its input and its cores, and what it costs to add 1 % to a lake. Needs an idle machine.

python -m benchmarks.scaling FOLDER [--fixes N]    the drives are those of `benchmarks.build`
"""

import argparse
import shutil
from pathlib import Path

from benchmarks.build import build_command, simulated
from benchmarks.common import Timed, timed
from worldtrace.pipelines.lake import Lake


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fixes", type=int, default=200_000_000)
    args = parser.parse_args()
    whole, tenth = simulated(args.folder, args.fixes), simulated(args.folder, args.fixes // 10)
    hundredth = simulated(args.folder, args.fixes // 100, first_seed=10)
    lake = Lake(args.folder / "lake")

    def build(label: str, *sources: Path, is_new: bool = True, cores: str = "0,1") -> Timed:
        if is_new:
            shutil.rmtree(lake.url, ignore_errors=True)
        found = timed("taskset", "--cpu-list", cores, *build_command(lake, *sources), quiet=True)
        print(f"{label:44}{found.seconds:7.1f} s{found.peak_gb:5.1f} GB", flush=True)
        return found

    build("a hundredth", hundredth)
    few = [min(city.rglob("*.gpx.gz")) for city in tenth.iterdir()]
    start_up = build("start-up: a drive in each city into that lake", *few, is_new=False)
    small, full = build("a tenth", tenth), build("all", whole)
    more = build("1 % more, given with all the rest", whole, hundredth, is_new=False)
    one_core = build("all, on one core", whole, cores="0")
    print(f"Ten times the input takes {full.seconds / small.seconds:.1f} times as long.")
    print(f"1 % more costs start-up and {(more.seconds - start_up.seconds) / full.seconds:.1%} of the full build.")
    print(f"The second core gains {one_core.seconds / full.seconds:.2f} times.")


if __name__ == "__main__":
    main()
