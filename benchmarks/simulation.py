"""`python -m benchmarks.simulation`: the time of `simulate`, and of `match` on one of its drives."""

import os
import subprocess
import sys
import tempfile
import time

N_FIXES = 20_000_000


def timed(*arguments: object) -> str:
    started_s, started_cpu_s = time.monotonic(), sum(os.times()[2:4])
    subprocess.run([sys.executable, "-m", "worldtrace", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return f"{time.monotonic() - started_s:.1f} s, {sum(os.times()[2:4]) - started_cpu_s:.1f} CPU s"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        timed("simulate", "--fixes", 3_600, "--out", folder)  # compiles the kernels, if they are not yet cached
        match = "match", f"{folder}/drive-0-000000.gpx.gz", "--roads", f"{folder}/town.osm.pbf"
        print("match, second call:", [timed(*match, "--out", f"{folder}/match.geojson") for _ in range(2)][-1])
        print(f"simulate, {N_FIXES:,} fixes:", timed("simulate", "--fixes", N_FIXES, "--out", folder))


if __name__ == "__main__":
    main()
