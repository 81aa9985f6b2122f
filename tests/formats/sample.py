"""A small lake, export and checkpoint of each kind, made from simulated data and kept for later versions to open.

python -m tests.formats.sample NAME     adds NAME.tar.xz here; do so when a format changes, and keep the earlier ones
"""

import csv
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import worldtrace
from benchmarks.visits.population import Population, Town
from worldtrace.cli import main
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.pipelines.hashing import content_id
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.simulation.town import write_town
from worldtrace.schemas.tables import TABLES

HERE = Path(__file__).parent
CHECKPOINTS = "unitraj", "paper-visits", "visits", "classification", "generation"
_TRACK = np.linspace(9, 9.004, 20), 50 + np.linspace(0, 0.04, 20) ** 2, np.arange(20) * 3


def stored_values(folder):
    """A digest of each column of each table, and of the shards, as the project reads them."""
    lake, digests = Lake(folder / "lake"), {}
    for name in filter(lake.has_table, TABLES):
        rows = [row for file in lake.snapshot(name).files for row in lake.open(file).read().to_pylist()]
        for column in rows[0] if rows else ():
            digests[f"{name}.{column}"] = content_id(*sorted(json.dumps(row[column], default=str) for row in rows))
    for source in ("lake", "shards"):
        tracks = worldtrace.TrajectoryDataset(folder / source, split="all")
        digests[f"{source} as a data set"] = content_id(*sorted(repr(track["lon"].tolist()) for track in tracks))
    return digests


def answers(folder):
    """Numbers from each checkpoint."""
    found = {
        "unitraj": np.ravel(worldtrace.load_model(folder / "unitraj").recover(*_TRACK, at=[4, 70])) % 1 * 1e4,
        "classification": list(worldtrace.load_classifier(folder / "classification").probabilities(*_TRACK).values()),
        "generation": worldtrace.load_generator(folder / "generation").generate(*_TRACK[:2])[0][:8] % 1 * 1e4,
    }
    for name in ("visits", "paper-visits"):
        options = "--lake", folder / "lake", "--model", folder / name, "--out", folder / "day.csv"
        main(["reconstruct", "--person", "p0", "--at", "09:10", "15:10", *map(str, options)])
        with open(folder / "day.csv") as stream:
            found[name] = [row["probability"] for row in csv.DictReader(stream)]
        os.remove(folder / "day.csv")
    return {name: [float(value) for value in values] for name, values in found.items()}


def _shrink(checkpoint):
    """Weights of one size and either sign pack to a twentieth."""
    tensors = checkpoint.read_tensors(WEIGHTS_NAME)
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and tensor.numel() > 500:
            tensors[name] = tensor.sign() * tensor.abs().mean()
    checkpoint.write_tensors(WEIGHTS_NAME, tensors)
    if os.path.exists(path := f"{checkpoint.url}/resume.safetensors"):
        os.remove(path)


def _make():
    def run(*lines):
        for line in lines:
            main(line.split())

    write_town("town.osm.pbf", blocks=8)
    with open("calls.csv", "w") as file:
        print("user,time,tower,lon,lat", file=file)
        for trace in Population(Town(n_people=3, n_days=7, n_venues=10)).traces():
            for row in zip(trace.time_us // 10**6, trace.place_id, trace.lon, trace.lat, strict=True):
                print(trace.person_id, *row, sep=",", file=file)
    run(
        "simulate --roads town.osm.pbf --fixes 2200 --hz 1 --out drives",
        "ingest calls.csv --format calls --lake lake",
        "build drives --roads town.osm.pbf --lake lake",
        "forget --person p2 --lake lake",
        "visits --lake lake",
        "export --lake lake --out shards",
        "pretrain --preset tiny --split all --steps 4 --lake lake --out unitraj",
    )
    ids = Lake("lake").delta("trajectories").to_pyarrow_table(engine="datafusion")["trajectory_id"].to_pylist()
    Path("labels.csv").write_text("trajectory_id,label\n" + "".join(f"{id_},{n % 2}\n" for n, id_ in enumerate(ids)))
    for name, words in {
        "visits": "visits",
        "paper-visits": "visits --preset paper",
        "classification": "classification --labels labels.csv --model unitraj",
        "generation": "generation --model unitraj",
    }.items():
        run(f"finetune {words} --split all --steps 4 --lake lake --out {name}")
        _shrink(Checkpoint(name))
    run(*(f"{job} --lake lake --model unitraj" for job in ("embed", "recover", "predict")))
    run("classify --lake lake --model classification", "reconstruct --lake lake --model visits --person p1 --at 12:00")
    os.remove("lake/_lock")
    expected = {"values": stored_values(Path.cwd()), "answers": answers(Path.cwd())}
    Path("expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    (folder := Path(tempfile.gettempdir(), "sample")).mkdir()  # its path is stored, so it has a plain name
    os.chdir(folder)
    _make()
    with tarfile.open(HERE / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
        for name in ("lake", "shards", *CHECKPOINTS, "expected.json"):
            archive.add(name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))
    shutil.rmtree(folder)
