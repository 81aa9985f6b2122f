"""What a model makes of rows of `trajectories`: the work that the Spark job in jobs/embed.py is handed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from worldtrace.model.classification.classifier import Classifier
from worldtrace.model.classification.examples import MIN_FIXES
from worldtrace.model.corpus import LAKE_POINT_COLUMNS, observed_tracks
from worldtrace.model.embedding.anomaly import anomalies
from worldtrace.model.hardware import pick_device
from worldtrace.model.inference import Model
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.cleaning.pieces import to_e6
from worldtrace.pipelines.hashing import content_id
from worldtrace.schemas.columns import Table
from worldtrace.schemas.embeddings import ANOMALY_KINDS, CLASSIFICATIONS, EMBEDDINGS, PREDICTIONS, RECOVERIES
from worldtrace.schemas.errors import UserError

_SLICE_POINTS = 1_000_000  # worked on at once; a few hundred bytes each
_MOST_PREDICTED = 600


@dataclass(frozen=True)
class TableWork:
    """The model travels inside it, so executors need no access to its folder."""

    table: Table
    version: str
    model: Model | Classifier  # on the CPU
    make_rows: Callable[[Any, Tracks], pa.Table]
    device: str | None = None  # the executor's; by default a GPU if it has one
    reads: tuple[str, ...] = LAKE_POINT_COLUMNS

    def __call__(self, trajectories: pa.Table) -> pa.Table:
        self.model.device = pick_device(self.device)
        self.model.network.to(self.model.device)
        return self.rows(observed_tracks(trajectories))

    def rows(self, tracks: Tracks) -> pa.Table:
        durations_s = tracks.seconds[tracks.offsets[1:] - 1] - tracks.seconds[tracks.offsets[:-1]]
        _, starts = np.unique(np.cumsum(durations_s) // _SLICE_POINTS, return_index=True)
        slices = (tracks.take(np.arange(*pair)) for pair in pairwise([*starts, tracks.n_tracks]))
        return pa.concat_tables(self.make_rows(self.model, part) for part in slices)


def embedding(model: Model, device: str | None = None) -> TableWork:
    return TableWork(EMBEDDINGS, model.version, model, _embedded, device)


def classification(classifier: Classifier, device: str | None = None) -> TableWork:
    return TableWork(CLASSIFICATIONS, classifier.version, classifier, _classified, device)


def recovery(model: Model, device: str | None = None) -> TableWork:
    return TableWork(RECOVERIES, model.version, model, _recovered, device)


def prediction(model: Model, n_points: int, interval_s: float, device: str | None = None) -> TableWork:
    if n_points > _MOST_PREDICTED:
        raise UserError(f"--points must be {_MOST_PREDICTED} or fewer for a whole lake: raise --interval instead")
    version = content_id(model.version, f"{n_points} {interval_s:g}")
    return TableWork(PREDICTIONS, version, model, partial(_predicted, n_points, interval_s), device)


def _lists(values: np.ndarray, offsets: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)


def _embedded(model: Model, tracks: Tracks) -> pa.Table:
    vectors, found = model.embed_tracks(tracks), anomalies(tracks, model.locate)
    return pa.table(
        {
            "anomaly": found.score.astype(np.float32),
            "anomaly_kind": np.array(ANOMALY_KINDS)[found.kind],
            "anomaly_second": np.rint(found.seconds - tracks.seconds[tracks.offsets[:-1]]).astype(np.int32),
            "embedding": _lists(vectors.ravel(), np.arange(tracks.n_tracks + 1) * vectors.shape[1]),
        }
    )


def _classified(classifier: Classifier, tracks: Tracks) -> pa.Table:
    probabilities, is_short = classifier.classify_tracks(tracks), tracks.lengths < MIN_FIXES
    labels = pa.array(np.array(classifier.classes)[probabilities.argmax(1)], pa.string(), mask=is_short)
    return pa.table({"label": labels, "probability": pa.array(probabilities.max(1).round(4), mask=is_short)})


def _located(model: Model, tracks: Tracks, at: np.ndarray, counts: np.ndarray) -> pa.Table:
    offsets = offsets_of(counts)
    lon_e6, lat_e6 = (_lists(to_e6(degrees), offsets) for degrees in model.locate(tracks, at, offsets))
    return pa.table({"n_points": counts, "lon_e6": lon_e6, "lat_e6": lat_e6})


def _recovered(model: Model, tracks: Tracks) -> pa.Table:
    counts = tracks.seconds[tracks.offsets[1:] - 1].astype(np.int64) + 1
    return _located(model, tracks, ranges(np.zeros_like(counts), counts).astype(np.float64), counts)


def _predicted(n_points: int, interval_s: float, model: Model, tracks: Tracks) -> pa.Table:
    at = tracks.seconds[tracks.offsets[1:] - 1, None] + interval_s * np.arange(1, n_points + 1)
    rows = _located(model, tracks, at.ravel(), np.full(tracks.n_tracks, n_points))
    return rows.append_column("interval_s", pa.repeat(interval_s, tracks.n_tracks))
