"""Makes the bundled weights again: `python -m benchmarks.models.bundled_weights`. A killed run is resumed."""

import argparse
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.common import DATA
from benchmarks.models.drives import Track, append_to_lake, as_recorded, cleaned, read_set, simulated
from worldtrace.model.checkpoint import BUNDLED, WEIGHTS_NAME, Checkpoint
from worldtrace.model.inference import KIND
from worldtrace.model.pretraining import pretrain
from worldtrace.model.stepper import Runtime
from worldtrace.pipelines.cleaning.pieces import step_lengths_m
from worldtrace.pipelines.geo import METRES_PER_DEGREE
from worldtrace.schemas.rules import FilterSettings
from worldtrace.schemas.settings import Settings

STEPS = 18_000
ROADS = {  # simulated drives on each; none covers a set that is only scored
    "andorra.osm.pbf": 100,
    "campo_grande_brazil.osm.gz": 300,
    "liechtenstein.osm.pbf": 200,
    "newport_wales.osm.pbf": 400,
    "north_bayreuth_germany.osm.gz": 200,
    "porto_alegre_brazil.osm.pbf": 350,
    "porto_portugal.osm.pbf": 450,
}
DRIVE_FIXES = 640
_ANY_TRAVEL = Settings(filters=FilterSettings(max_speed_kmh=180.0, motorized_only=False, reject_loops=False))


def backwards(tracks: Iterable[Track]) -> list[Track]:
    return [(lon[::-1], lat[::-1], seconds[-1] - seconds[::-1]) for lon, lat, seconds in tracks]


def relogged(tracks: Iterable[Track], rng: np.random.Generator) -> Iterator[Track]:
    """Stretches as other devices might have logged them, so that the model does not learn the few real ones."""
    for track in tracks:
        n_stretches = -(-len(track[0]) // DRIVE_FIXES)
        for lon, lat, seconds in zip(*(np.array_split(values, n_stretches) for values in track), strict=True):
            n, true_s = len(seconds), seconds
            if rng.random() < 0.25:  # a clock that is rounded to the second
                true_s = true_s + rng.uniform(-0.5, 0.5, n) * rng.uniform(0.2, 1)
            if rng.random() < 0.2:  # now and then a fix is a second old
                true_s = true_s - (rng.random(n) < rng.uniform(0.005, 0.06))
            lon, lat = np.interp(true_s, seconds, lon), np.interp(true_s, seconds, lat)
            if rng.random() < 0.3:  # a wandering error
                memory, spread = rng.uniform(0.7, 0.98), rng.uniform(0.5, 5) / METRES_PER_DEGREE
                east, north = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(0, spread, (2, n)))
                lon, lat = lon + east / np.cos(np.radians(lat)), lat + north
            draw, kept = rng.random(), np.ones(n, bool)
            if draw < 0.35:  # fixes are lost
                kept = rng.random(n) < rng.uniform(0.15, 0.9)
            elif draw < 0.55:  # a fix every so many metres, or seconds when standing
                progress = np.append(0, np.cumsum(step_lengths_m(lon, lat))) / rng.uniform(3, 50) + seconds / 30
                kept = np.diff(np.floor(progress), prepend=-1) > 0
            if kept.sum() > 1:
                yield lon[kept], lat[kept], seconds[kept] - seconds[kept][0]


def write_training_lake(lake: Path) -> None:
    """Copies set each source's share. The test drives are never written."""
    rng, train, validation = np.random.default_rng(0), [], []
    for name, n_raw, n_cleaned, n_backwards, n_relogged in (
        ("kubicka", 3, 1, 2, 4),
        ("chicago", 3, 0, 0, 0),
        ("porto", 3, 2, 1, 0),
    ):
        splits = read_set(name)
        raw, tidy = list(as_recorded(chain(*splits["train"]))), list(cleaned(chain(*splits["train"]), _ANY_TRAVEL))
        train += raw * n_raw + tidy * n_cleaned + backwards(raw) * n_backwards + list(relogged(raw * n_relogged, rng))
        validation += as_recorded(chain(*splits["validation"]))
    for roads, n_drives in ROADS.items():
        drives = list(simulated(DATA / "roads" / roads, n_drives, DRIVE_FIXES))
        train += [*drives[::2], *relogged(drives[1::2], rng)]
    append_to_lake(lake, {"train": train, "validation": validation})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/bundled-weights"), help="for the lake and the run")
    parser.add_argument("--out", type=Path, default=BUNDLED)
    parser.add_argument("--steps", type=int, default=STEPS)
    args = parser.parse_args()
    lake, run = args.work / "lake", args.work / f"run-{args.steps}"
    if not lake.exists():
        write_training_lake(lake)
    pretrain(lake, run, steps=args.steps, validate_every=1000, patience=0, runtime=Runtime(compile=True))

    config = Checkpoint(run).read_config(KIND)
    config["data"]["source"] = "simulated drives, Kubicka, Chicago and Porto; see the model card"
    Checkpoint(args.out).write_config(config)
    shutil.copy(run / WEIGHTS_NAME, args.out)


if __name__ == "__main__":
    main()
