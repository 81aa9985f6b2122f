"""Speed of the readers and of `ingest`, on simulated fixes.

python -m benchmarks.ingest gpx                CPU time of one core, beside lxml and gpxpy
python -m benchmarks.ingest table [--rows N]   wall time of `ingest`, beside Spark alone; needs an idle machine
"""

import argparse
import gzip
import io
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gpxpy
import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv
from lxml import etree

import worldtrace
from benchmarks.common import WORLDTRACE, timed
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.simulation import drives, gpx_files, town
from worldtrace.pipelines.sources.files import read_traces
from worldtrace.pipelines.sources.rows import TraceRows

# With Spark's own defaults and the schema given, which spares it a pass over the file.
_SPARK_ALONE = """
import os, sys
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
from pyspark.sql import SparkSession
spark = SparkSession.builder.config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1").getOrCreate()
schema = "vehicle_id string, time timestamp, lon double, lat double"
spark.read.csv(sys.argv[1], schema, header=True).write.parquet(sys.argv[2])
"""


def _as_row(path: Path) -> int:
    rows = TraceRows()
    for trace in read_traces(path):
        rows.add(trace)
    return rows.take()["n_points"][0].as_py()


def _lxml(path: Path) -> int:
    tree = etree.parse(io.BytesIO(gzip.decompress(path.read_bytes())))
    names = {"g": tree.getroot().nsmap[None]}
    kinds = {
        "@lon": pa.float64(),
        "@lat": pa.float64(),
        "g:ele/text()": pa.float64(),
        "g:time/text()": pa.timestamp("us", "UTC"),
    }
    found = {step: tree.xpath(f"//g:trkpt/{step}", namespaces=names, smart_strings=False) for step in kinds}
    return len(pa.table({step: pa.array(found[step], pa.string()).cast(kind) for step, kind in kinds.items()}))


def gpx(folder: Path) -> None:
    town.write_town(folder / "town.osm.pbf", blocks=16)
    drive = drives.Simulator.from_osm(folder / "town.osm.pbf").drive(0, 0, 6000, drives.Receiver(hz=10))
    path = folder / "drive.gpx.gz"
    path.write_bytes(gzip.compress(gpx_files.gpx_bytes(drive), 6))
    readers: dict[str, Callable[[Path], int]] = {
        "read_gpx": lambda path: len(worldtrace.read_gpx(path)),
        "to a hashed row of traces": _as_row,
        "lxml XPath": _lxml,
        "gpxpy": lambda path: gpxpy.parse(gzip.decompress(path.read_bytes())).get_track_points_no(),
    }
    for name, read in readers.items():
        read(path)
        n_fixes, started_s = 0, time.process_time()
        while (spent_s := time.process_time() - started_s) < 2:
            n_fixes += read(path)
        print(f"{name:28}{n_fixes / spent_s:>12,.0f} fixes/s")


def write_fleet(path: Path, n_rows: int, n_vehicles: int = 5000) -> None:
    """Each second has a row per vehicle, so that every trace spans the whole file."""
    random = np.random.default_rng(0)
    ids = pa.array([f"v{number:05}" for number in range(n_vehicles)])
    position = random.uniform((-84, 39), (-82, 41), (1, n_vehicles, 2))
    with path.open("wb") as file:
        file.write(b"vehicle_id,time,lon,lat\n")
        for start in range(0, n_rows, 100 * n_vehicles):
            position = position[-1:] + np.cumsum(random.normal(5e-5, 3e-5, (100, n_vehicles, 2)), axis=0)
            second, vehicle = np.divmod(np.arange(start, start + 100 * n_vehicles), n_vehicles)
            columns = [ids.take(vehicle), (1_700_000_000 + second).astype("M8[s]"), *position.reshape(-1, 2).round(6).T]
            options = pacsv.WriteOptions(include_header=False, quoting_style="none")
            pacsv.write_csv(pa.table(columns, list("abcd")).slice(0, n_rows - start), file, options)


def _timed(name: str, n_rows: int, *command: object) -> float:
    seconds, peak_gb = timed(*command)
    print(f"{name:20}{seconds:>6.1f} s{n_rows / seconds:>12,.0f} rows/s{peak_gb:>6.1f} GB at most", flush=True)
    return seconds


def table(folder: Path, n_rows: int) -> None:
    source, lake = folder / "fleet.csv", Lake(folder / "lake")
    write_fleet(source, n_rows)
    ours_s = _timed("worldtrace ingest", n_rows, *WORLDTRACE, "ingest", source, "--lake", lake.url)
    stored = [lake.open(file).read(["n_timed"])["n_timed"].to_numpy().sum() for file in lake.snapshot("traces").files]
    if sum(stored) != n_rows:
        sys.exit(f"the lake has {sum(stored):,} of {n_rows:,} rows")
    spark_s = _timed("Spark alone", n_rows, sys.executable, "-c", _SPARK_ALONE, source, folder / "parquet")
    print(f"ingest runs at {spark_s / ours_s:.2f} times the speed of Spark alone, start-up included")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("gpx", "table"))
    parser.add_argument("--rows", type=int, default=50_000_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        gpx(Path(scratch)) if args.part == "gpx" else table(Path(scratch), args.rows)
