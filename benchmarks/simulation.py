"""`python -m benchmarks.simulation`: the wall time of `simulate`, and of `match` on one of its drives."""

import subprocess
import sys
import tempfile
import time

N_FIXES = 20_000_000


def wall_s(*arguments: object) -> float:
    started_s = time.monotonic()
    subprocess.run([sys.executable, "-m", "worldtrace", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started_s


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        wall_s("simulate", "--fixes", 3_600, "--out", folder)  # compiles the kernels, if they are not yet cached
        match = "match", f"{folder}/drive-0-000000.gpx.gz", "--roads", f"{folder}/town.osm.pbf"
        second_s = [wall_s(*match, "--out", f"{folder}/match.geojson") for _ in range(2)][-1]
        print(f"match, second call: {second_s:.2f} s")
        print(f"simulate: {N_FIXES / wall_s('simulate', '--fixes', N_FIXES, '--out', folder):,.0f} fixes a second")


if __name__ == "__main__":
    main()
