"""A lake of made-up journeys in GeoLife's format, built once for the tests of classification and of embeddings."""

import shutil
from functools import cache

import numpy as np
import torch

from tests.made_drives import OSLO, START_S, drive
from worldtrace.cli import main

N_PEOPLE = 30
_CRUISE_MPS = {"walk": 1.3, "bike": 4.5, "bus": 11.0, "car": 18.0, "taxi": 18.0, "subway": 28.0}


def journey(mode, seed=0, start_s=START_S):
    """Five minutes at 1 Hz, less a few fixes. Only a bus stops."""
    rng, seconds = np.random.default_rng(seed), np.arange(300)
    swing = np.sin(seconds / rng.uniform(8, 12))
    speed_mps = _CRUISE_MPS[mode] * (np.clip(0.6 + swing, 0, 1) if mode == "bus" else 1 + 0.1 * swing)
    heading_deg = rng.uniform(0, 360) + np.cumsum(rng.normal(0, 1, len(seconds)))
    made = drive(speed_mps, heading_deg, OSLO + rng.normal(0, 0.05, 2), start_s=start_s)
    return made[(seconds < 100) | (seconds > 108)]


def _stamps(seconds, separator):
    return [str(stamp).replace("T", separator) for stamp in seconds.astype("datetime64[s]")]


def write_geolife(folder):
    for person in range(100, 100 + N_PEOPLE):
        (own := folder / f"Data/{person}/Trajectory").mkdir(parents=True)
        fixes, labels = ["header"] * 6, ["Start Time\tEnd Time\tTransportation Mode"]
        for number, mode in enumerate(_CRUISE_MPS):
            made = journey(mode, 10 * person + number, START_S + 3600 * number)
            rows = zip(made.lat, made.lon, _stamps(made.seconds, ","), strict=True)
            fixes += (f"{lat:.6f},{lon:.6f},0,40,0,{stamp}" for lat, lon, stamp in rows)
            labels.append("\t".join([*_stamps(made.seconds[[0, -1]], " "), mode]).replace("-", "/"))
        (own / "day.plt").write_text("\n".join(fixes))
        (own.parent / "labels.txt").write_text("\n".join(labels))


@cache
def built(base):
    """A folder with `geolife`, its `lake` under the default rules, a classifier `modes`, and `track.gpx`."""
    torch.set_num_threads(1)
    folder = base / "journeys"
    write_geolife(folder / "geolife")
    (folder / "track.gpx").write_bytes(journey("bus", 1).gpx())
    main(["build", f"{folder}/geolife", "--format", "geolife", "--no-roads", "--lake", f"{folder}/lake"])
    main(["finetune", "classification", "--lake", f"{folder}/lake", "--out", f"{folder}/modes", "--steps", "60"])
    return folder


def work_in_a_copy(tmp_path_factory, monkeypatch):
    folder = shutil.copytree(built(tmp_path_factory.getbasetemp()), tmp_path_factory.mktemp("copy") / "work")
    monkeypatch.chdir(folder)
    return folder
