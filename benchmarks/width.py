"""Wall time of the commands and Python calls on small inputs and on large ones of awkward shapes, all simulated.

python -m benchmarks.width FOLDER [PART...]    the parts are shapes, lakes and tracks; `lakes` uses those of `shapes`
"""

import argparse
import shutil
import tarfile
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

import worldtrace
from benchmarks.common import DATA, WORLDTRACE, timed
from tests import made_drives
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.simulation.gpx_files import gpx_bytes, write_drives

ROADS = DATA / "roads" / "campo_grande_brazil.osm.gz"  # one city, and none that `build` was tuned on


def _drives(n_fixes: int, hz: int) -> Callable[[Simulator, Path], object]:
    return lambda simulator, out: sum(write_drives(simulator, out, n_fixes, Receiver(hz), 77))


def _tiny_files(simulator: Simulator, out: Path) -> None:
    for index in range(2000):
        drive = simulator.drive(78, index, 70, Receiver(hz=1))
        (folder := out / str(index)).mkdir()
        for day in range(100):
            again = replace(drive, start_time=drive.start_time + timedelta(day))
            (folder / f"{day}.gpx").write_bytes(gpx_bytes(again))


def _archive(simulator: Simulator, out: Path) -> None:
    with tarfile.open(out / "drives.tar.gz", "w:gz", compresslevel=1) as archive:
        for index in range(10_000):
            (path := out / "drive.gpx").write_bytes(gpx_bytes(simulator.drive(79, index, 4000, Receiver(hz=10))))
            archive.add(path, f"{index}.gpx")
    path.unlink()


def _track(n_points: int) -> Callable[[Simulator, Path], object]:
    def write(simulator: Simulator, out: Path) -> None:
        drive = simulator.drive(80, 0, n_points, Receiver(hz=1))
        track = made_drives.Drive(made_drives.START_S + drive.seconds, drive.lon, drive.lat)
        (out / "track.gpx").write_bytes(track.gpx())

    return write


SHAPES = {
    "20 drives": _drives(7_000, 1),
    "10 million fixes at 1 Hz": _drives(10_000_000, 1),
    "200,000 files of 70 fixes": _tiny_files,
    "a tar.gz of 40 million fixes": _archive,
    "a trace of 600 points": _track(600),
    "a trace of a million points": _track(1_000_000),
}
LAKES = "20 drives", "200,000 files of 70 fixes"
TRACKS = "a trace of 600 points", "a trace of a million points"


def source(folder: Path, shape: str) -> Path:
    if not (out := folder / shape).exists():
        out.mkdir(parents=True)
        SHAPES[shape](Simulator.from_osm(ROADS), out)
    return out


def command(label: str, *words: object) -> None:
    found = timed(*WORLDTRACE, *words, quiet=True)
    print(f"{label:64}{found.seconds:7.1f} s{found.peak_gb:5.1f} GB", flush=True)


def shapes(folder: Path) -> None:
    for shape in SHAPES:
        shutil.rmtree(lake := folder / f"lake of {shape}", ignore_errors=True)
        command(f"build, {shape}", "build", source(folder, shape), "--roads", ROADS, "--lake", lake)


def lakes(folder: Path) -> None:
    for shape in LAKES:
        shutil.rmtree(out := folder / "out", ignore_errors=True)
        lake = Lake(shutil.copytree(folder / f"lake of {shape}", out / "lake"))
        first = lake.open(lake.snapshot("trajectories").files[0]).read(["trace_id", "trajectory_id"])
        trace_id, trajectory_id = (ids[0] for ids in first.columns)
        for label, *words in (
            ("sql on trajectories", "sql", "SELECT split, avg(length_m) FROM trajectories GROUP BY split"),
            ("sql on points", "sql", "SELECT name, avg(speed_mps) FROM points JOIN ways USING (way_id) GROUP BY name"),
            ("export", "export", "--out", out / "shards"),
            ("report", "report", "--out", out / "report.html"),
            ("pretrain, 100 tiny steps", "pretrain", "--preset", "tiny", "--steps", 100, "--out", out / "model"),
            ("evaluate recovery", "evaluate", "recovery", "--split", "all"),
            ("embed", "embed"),
            ("similar", "similar", trajectory_id),
            ("anomalies", "anomalies"),
            ("generate", "generate", "--out", out / "trips.csv"),
            ("forget", "forget", "--trace", trace_id),
            ("maintain", "maintain"),
        ):
            command(f"{label}, {shape}", *words, "--lake", lake.url)


def tracks(folder: Path) -> None:
    network, model = worldtrace.RoadNetwork.from_osm(ROADS), worldtrace.load_model()
    for shape in TRACKS:
        path, out = source(folder, shape) / "track.gpx", folder / "out.csv"
        command(f"match, {shape}", "match", path, "--roads", ROADS, "--out", out)
        command(f"recover, {shape}", "recover", path, "--interval", 0.5, "--out", out)
        command(f"predict, {shape}", "predict", path, "--out", out)
        points = worldtrace.read_gpx(path)
        track = points["lon"].to_numpy(), points["lat"].to_numpy(), np.arange(len(points))
        for call, arguments, options in (
            (worldtrace.read_gpx, [path], {}),
            (network.match, track, {}),
            (model.recover, track, {"at": track[2][1:] - 0.5}),
            (model.predict, track, {"at": track[2][-5:] + 5}),
            (model.embed, track, {}),
        ):
            for _ in range(1 + (shape == TRACKS[0])):  # the first call loads the kernels
                started_s = time.monotonic()
                call(*arguments, **options)
            print(f"{f'Python {call.__name__}, {shape}':64}{time.monotonic() - started_s:9.4f} s", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (shapes, lakes, tracks)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts))
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.folder)


if __name__ == "__main__":
    main()
