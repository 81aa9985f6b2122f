"""Real and simulated drives as tracks, split by drive or person, and small lakes of them, all without Spark."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
from deltalake import WriterProperties, write_deltalake

from benchmarks.common import DATA
from worldtrace.jobs.publish import create_tables
from worldtrace.pipelines.cleaning.clean import clean
from worldtrace.pipelines.cleaning.pieces import MISSING_I32, Piece, to_e6
from worldtrace.pipelines.cleaning.recording import Recording
from worldtrace.pipelines.hashing import content_id
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.sources.files import read_traces
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.trace import Trace
from worldtrace.pipelines.trajectory_rows import piece_columns, to_table
from worldtrace.schemas.settings import Settings
from worldtrace.schemas.trajectories import TRAJECTORIES

Track = tuple[np.ndarray, np.ndarray, np.ndarray]

# The files of each set, and the options that `worldtrace ingest` would need for them.
SETS = {
    "kubicka": ("matching/kubicka2015/*.track", SourceOptions(columns="lon,lat,time")),
    "chicago": ("matching/chicago_shuttles/traces.csv.gz", SourceOptions()),
    "porto": ("corpora/porto/*.csv.gz", SourceOptions()),
    "columbus": ("corpora/columbus-cars/*.csv.gz", SourceOptions()),
    "geolife": ("corpora/geolife/*.tar.xz", SourceOptions("geolife")),
}
DEFAULT_RULES = Settings()
_VEHICLES = ("car", "taxi", "bus")


def read_set(name: str) -> dict[str, list[list[Trace]]]:
    """For each split, the traces of each person, or of each drive where people are unknown. A sixth are test."""
    pattern, options = SETS[name]
    by_key: dict[str, list[Trace]] = {}
    for path in sorted(DATA.glob(pattern)):
        for trace in read_traces(path, options):
            if name != "geolife" or trace.mode_labels:
                by_key.setdefault(trace.person_id or trace.source_id or path.name, []).append(trace)
    if not by_key:
        raise SystemExit(f"no {pattern} under {DATA}: see docs/model-card.md for where the data comes from")
    splits: dict[str, list[list[Trace]]] = {"train": [], "validation": [], "test": []}
    for number, key in enumerate(sorted(by_key, key=lambda key: (len(key), key))):
        splits[{0: "test", 3: "validation"}.get(number % 6, "train")].append(by_key[key])
    return splits


def _to_e7(degrees: np.ndarray) -> np.ndarray:
    return np.where(abs(degrees) <= 180, np.rint(degrees * 1e7), MISSING_I32).astype(np.int32)


def cleaned(traces: Iterable[Trace], settings: Settings = DEFAULT_RULES) -> Iterator[Track]:
    """The pieces that a lake would keep; of a trace with labels, those labelled as a road vehicle."""
    for trace in traces:
        lon_e7, lat_e7 = (_to_e7(degrees) for degrees in (trace.lon, trace.lat))
        recording = Recording("", trace.time_us // 1000, lon_e7, lat_e7, np.full_like(lon_e7, MISSING_I32))
        recording = replace(recording, time_is_relative=trace.time_is_relative, mode_labels=trace.mode_labels)
        for kept in clean(recording, settings).kept:
            if not trace.mode_labels or kept.mode in _VEHICLES:
                yield kept.piece.lon, kept.piece.lat, kept.piece.seconds.astype(float)


def as_recorded(traces: Iterable[Trace], max_gap_s: float = 90) -> Iterator[Track]:
    """Faults and all: the first fix of each second, cut only at long gaps."""
    for trace in traces:
        seconds, rows = np.unique(np.floor(trace.seconds), return_index=True)
        for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(seconds) > max_gap_s) + 1):
            if len(part) > 1:
                yield trace.lon[rows[part]], trace.lat[rows[part]], seconds[part] - seconds[part[0]]


def simulated(roads: Path, n_drives: int, n_fixes: int, seed: int = 0) -> Iterator[Track]:
    """Receivers from exact to noisy. Most drives are slowed, as the simulator's drivers are brisk."""
    simulator, rng = Simulator.from_osm(roads), np.random.default_rng(seed)
    for index in range(n_drives):
        receiver = Receiver(hz=rng.uniform(0.9, 1.6), noise_m=np.exp(rng.uniform(-1.5, 1.2)), outlier_share=0)
        drive = simulator.drive(seed, index, n_fixes, receiver)
        yield drive.lon, drive.lat, np.arange(n_fixes, dtype=float)


def append_to_lake(
    lake: Path,
    splits: dict[str, Iterable[Track]],
    rows_per_group: int = 3000,
    more_columns: Callable[[Piece], dict] = lambda piece: {},
) -> None:
    """A new version of the lake's `trajectories`, with the columns that the models read."""
    rows, numbers = [], count()
    for split, tracks in splits.items():
        for lon, lat, seconds in tracks:
            piece = Piece(seconds.astype(np.int32), to_e6(lon), to_e6(lat), np.full(len(lon), MISSING_I32, np.int32))
            trace_id = content_id(piece.pack())
            names = {"trajectory_id": content_id(trace_id, str(next(numbers))), "trace_id": trace_id, "split": split}
            rows.append(piece_columns(piece, DEFAULT_RULES) | names | more_columns(piece))
    create_tables(Lake(lake))
    table, properties = to_table(rows, TRAJECTORIES.arrow), WriterProperties(max_row_group_size=rows_per_group)
    write_deltalake(lake / TRAJECTORIES.name, table, mode="append", writer_properties=properties)
