"""`python -m benchmarks.road_scale FOLDER`: import a generated network of 20 million nodes, and match all over it.

The network and the lake stay in the folder. Delete the lake to time the import again.
"""

import argparse
import multiprocessing
import time
from itertools import groupby
from pathlib import Path

import numpy as np
import osmium
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.matching.lake_matcher import LakeMatcher
from worldtrace.pipelines.roads.lake_tiles import LakeTiles
from worldtrace.pipelines.roads.tiles import column_and_row, tile_number
from worldtrace.pipelines.simulation.drives import Simulator
from worldtrace.pipelines.simulation.town import degrees_at
from worldtrace.schemas.roads import MatchSettings

_SECONDS = np.arange(360)


def write_network(path: Path, n_nodes: int) -> None:
    """One warped grid, with a node every 57 m and a junction at every third."""
    side = int(np.sqrt(n_nodes * 9 / 5)) // 6 * 6 + 7
    random, text_path = np.random.default_rng(0), path.with_suffix(".opl")

    def write(*columns: object) -> None:
        texts = [column if isinstance(column, str) else pa.array(column).cast(pa.string()) for column in columns]
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter="|", quoting_style="none")
        pyarrow.csv.write_csv(pa.table([pc.binary_join_element_wise(*texts, "")], ["line"]), text, options)

    with text_path.open("wb") as text:
        for row in range(side):
            column = np.arange(0, side, 3 if row % 3 else 1)
            east_m, north_m = 57.0 * column + 160 * np.sin(row / 12), 57.0 * row + 160 * np.sin(column / 12)
            lon, lat = degrees_at((60.0, 47.0), *(np.array([east_m, north_m]) + random.normal(0, 4, (2, len(column)))))
            write("n", 1 + row * side + column, " x", lon.round(7), " y", lat.round(7))
        starts = np.arange(0, side - 1, 6)
        for number, (line, along) in enumerate((line, along) for along in (1, side) for line in range(0, side, 3)):
            first = 1 + line * (side // along) + starts * along
            refs = [part for node in range(7) for part in (",n" if node else " Nn", first + node * along)]
            write("w", 1 + number * side + starts, f" Thighway={'residential' if line % 24 else 'primary'}", *refs)
    with osmium.SimpleWriter(osmium.io.File(str(path), "pbf,add_metadata=false")) as writer:
        osmium.apply(text_path, writer)
    text_path.unlink()


def time_import(path: Path, lake: Lake) -> None:
    from worldtrace.jobs.roads import import_roads
    from worldtrace.jobs.spark import spark_session

    def tree_cpu_s() -> float:
        return sum(sum(each.cpu_times()[:4]) for each in [psutil.Process(), *psutil.Process().children(recursive=True)])

    with spark_session("road scale") as spark:
        started_s, started_cpu_s = time.monotonic(), tree_cpu_s()
        counts = import_roads(spark, lake, [path]).counts
        wall_s, cpu_s = time.monotonic() - started_s, tree_cpu_s() - started_cpu_s
        spark.stop()
    lake_mb = sum(file.size_bytes for file in lake.snapshot("roads").files) / 1e6
    print(f"import: {path.stat().st_size / 1e6:.0f} MB into {counts['road_tiles']} tiles, {lake_mb:.0f} MB")
    print(f"import: {wall_s:.0f} s, {cpu_s:.0f} CPU s")


def simulate(lake: Lake, n_drives: int) -> np.ndarray:
    """Drives spread evenly, each within a block of four tiles, sorted by place."""
    snapshot = lake.snapshot("roads")
    tiles = LakeTiles(lake, snapshot)
    numbers = sorted(tile for file in snapshot.files for tile in lake.open(file).read(["tile"])["tile"].to_pylist())
    drives = []
    for block, own in groupby(numbers, lambda tile: tile >> 2):
        roads = {tile: tiles.read(tile) for tile in own}
        simulator = Simulator(roads)
        for index in range(round(n_drives * len(roads) / len(numbers))):
            drive = simulator.drive(block, index)
            drives.append([drive.lon, drive.lat])
    points = np.array(drives)
    return points[np.argsort(tile_number(*column_and_row(*(points[:, :, 0].T * 1e7).astype(int))), kind="stable")]


def time_worker(lake: Lake, drives_path: Path, stride: int) -> None:
    """Runs in a process of its own, so that the peak memory is a worker's."""
    n_drives = len(np.load(drives_path, "r"))

    def points_per_s(matcher: LakeMatcher, chosen: np.ndarray) -> float:
        cpu_s = 0.0
        for batch in np.array_split(chosen, len(chosen) // 500 + 1):
            drives = np.load(drives_path, "r")[batch]
            started_s = time.process_time()
            for lon, lat in drives:
                assert matcher.match_seconds(lon, lat, _SECONDS).routes
            cpu_s += time.process_time() - started_s
        return len(chosen) * len(_SECONDS) / cpu_s

    one_region = np.arange(n_drives // 25)  # some 40 tiles, which fit the cache
    matcher = LakeMatcher(lake, lake.snapshot("roads"), MatchSettings())
    loaded = [points_per_s(matcher, one_region) for _ in range(2)][-1]
    del matcher
    chosen = np.arange(0, n_drives, stride)
    spread = points_per_s(LakeMatcher(lake, lake.snapshot("roads"), MatchSettings()), chosen)
    peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    print(
        f"{len(chosen):,} drives: {spread:,.0f} points per CPU second from a cold cache, "
        f"{spread / loaded:.0%} of {loaded:,.0f} on roads already loaded; peak memory {peak_mb:.0f} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=20_000_000)
    parser.add_argument("--drives", type=int, default=80_000)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    path, lake, drives = args.folder / "grid.osm.pbf", Lake(args.folder / "lake"), args.folder / "drives.npy"
    if not path.exists():
        write_network(path, args.nodes)
    if not lake.has_table("roads"):
        time_import(path, lake)
    if not drives.exists():
        np.save(drives, simulate(lake, args.drives))
    for stride in (1, 2, 8):
        worker = multiprocessing.get_context("spawn").Process(target=time_worker, args=(lake, drives, stride))
        worker.start()
        worker.join()


if __name__ == "__main__":
    main()
