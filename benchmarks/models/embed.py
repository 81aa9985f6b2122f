"""`embed` through Spark, against the bare model: the same work on tracks in memory, in a warm process per core."""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa

from benchmarks.common import WORLDTRACE, timed
from benchmarks.models.drives import append_to_lake, simulated
from worldtrace.jobs import publish
from worldtrace.jobs.lock import writer_lock
from worldtrace.model.corpus import observed_tracks
from worldtrace.model.embedding.table_work import embedding
from worldtrace.model.inference import load_model
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.hashing import content_id
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.pipelines.simulation.town import write_town
from worldtrace.pipelines.table_writer import TableWriter
from worldtrace.schemas.trajectories import TRAJECTORIES

_N_DRIVES, _N_FIXES, _N_REPEATS = 200, 1_000, 5  # a million points
_BARE_S = 6
# What Spark's Python workers are given.
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


def _rows(lake: Lake, table: str) -> pa.Table:
    return pa.concat_tables(lake.open(file).read() for file in lake.snapshot(table).files)


def _write_copies(lake: Lake, drives: pa.Table, numbers: range) -> list[DataFile]:
    writer = TableWriter(lake, TRAJECTORIES, "copies")
    for number in numbers:
        writer.write(drives.set_column(0, "trajectory_id", [[content_id(f"{number} {n}") for n in range(len(drives))]]))
    return writer.finish()


def _bare_rate(tracks: Tracks) -> float:
    work = embedding(load_model(device="cpu"))
    work.rows(tracks)
    started_s, n_points = time.perf_counter(), 0
    while time.perf_counter() - started_s < _BARE_S:
        work.rows(tracks)
        n_points += len(tracks.lon)
    return n_points / (time.perf_counter() - started_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=160, help="of points in the lake (default: %(default)s)")
    n_copies, cores = parser.parse_args().millions, os.cpu_count() or 1
    with tempfile.TemporaryDirectory() as name:
        write_town(town := Path(name, "town.osm.pbf"), blocks=24)
        append_to_lake(Path(name, "lake"), {"train": list(simulated(town, _N_DRIVES, _N_FIXES)) * _N_REPEATS})
        lake = Lake(Path(name, "lake"))
        drives = _rows(lake, TRAJECTORIES.name)
        with (
            patch.dict(os.environ, _WORKER_ENVIRONMENT),
            ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool,
        ):
            shares = [pool.submit(_write_copies, lake, drives, range(1 + n, n_copies, cores)) for n in range(cores)]
            publish.record(lake, "copies", publish.Journal([file for share in shares for file in share.result()]))
            bare = sum(pool.map(_bare_rate, [observed_tracks(drives)] * cores))
        with writer_lock(lake.url) as lock:
            lock.approve("copies")
            publish.finish_pending(lake, lock)
        whole_s = timed(*WORLDTRACE, "embed", "--lake", lake.url, "--device", "cpu").seconds
        [run] = _rows(lake, "runs").to_pylist(maps_as_pydicts="strict")
    n_points = run["counts"]["points"]
    print(f"{n_points:,} simulated points on {cores} cores; stages {run['seconds']}")
    print("| | Points a second | Share |\n|---|---|---|")
    print(f"| The bare model | {bare:,.0f} | 100 % |")
    for part, seconds in {"Spark's stage": run["seconds"]["model"], "The whole command": whole_s}.items():
        print(f"| {part}, {seconds:.0f} s | {n_points / seconds:,.0f} | {100 * n_points / seconds / bare:.0f} % |")


if __name__ == "__main__":
    main()
