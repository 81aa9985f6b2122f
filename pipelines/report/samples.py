"""The few trajectories that a report draws, trimmed as for an export."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.arrays import split_lists
from worldtrace.pipelines.lake import Lake, Snapshot
from worldtrace.pipelines.sharing import trimming

_MAX_POINTS = 1_000_000
_NEARBY_DEGREES = 0.15
_MATCH_COLUMNS = ["matched_lon_e6", "matched_lat_e6"]
_LABEL_COLUMNS = ["place", "country"]


class Sample(NamedTuple):
    label: str
    lon: np.ndarray
    lat: np.ndarray
    matched_lon: np.ndarray  # NaN off the road; empty in a lake without roads
    matched_lat: np.ndarray


def around_place(lake: Lake, trajectories: Snapshot, place: str, country: str) -> list[Sample]:
    """Up to a million points of the trajectories at and near a place."""
    samples, n_points = [], 0
    for rows in _rows_near(lake, trajectories, place, country):
        samples += (found := list(_trimmed(rows)))
        n_points += sum(len(sample.lon) for sample in found)
        if n_points >= _MAX_POINTS:
            break
    return samples


def _rows_near(lake: Lake, trajectories: Snapshot, place: str, country: str) -> Iterator[pa.Table]:
    for file in trajectories.files:
        with lake.open(file) as source:
            for group in range(source.num_row_groups):
                index = source.read_row_group(group, [*_LABEL_COLUMNS, "min_lon", "min_lat"])
                own = index.filter((pc.field("place") == place) & (pc.field("country") == country))
                if own.num_rows:
                    apart = [abs(index[name].to_numpy() - np.median(own[name])) for name in ("min_lon", "min_lat")]
                    rows = source.read_row_group(group, _LABEL_COLUMNS + trimming.SPAN_COLUMNS + _MATCH_COLUMNS)
                    yield rows.filter(np.maximum(*apart) <= _NEARBY_DEGREES)


def _trimmed(rows: pa.Table) -> Iterator[Sample]:
    labels = (f"{row['place']}, {row['country']}" for row in rows.select(_LABEL_COLUMNS).to_pylist())
    matched = (split_lists(rows[name].cast(pa.list_(pa.float64())), np.nan) for name in _MATCH_COLUMNS)
    spans = trimming.public_spans(rows, trimming.TRIM_M)
    for label, (span, lon, lat), lon_e6, lat_e6 in zip(labels, spans, *matched, strict=True):
        if len(lon):
            yield Sample(label, lon, lat, lon_e6[span] / 1e6, lat_e6[span] / 1e6)
