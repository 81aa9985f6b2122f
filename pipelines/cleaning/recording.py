"""A row of `traces` as NumPy arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from worldtrace.pipelines.arrays import split_lists
from worldtrace.pipelines.cleaning.pieces import MISSING_I32

MISSING_I64 = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Recording:
    """Missing values are the smallest integer of their type."""

    trace_id: str
    time_ms: np.ndarray
    lon_e7: np.ndarray
    lat_e7: np.ndarray
    ele_dm: np.ndarray
    segment_starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int32))
    time_is_relative: bool = False
    uploaded_ms: int | None = None
    person_id: str | None = None
    tags: list[str] | None = None
    mode_labels: list[dict[str, Any]] | None = None


def recordings(traces: pa.Table) -> Iterator[Recording]:
    columns = (
        traces["trace_id"].to_pylist(),
        split_lists(traces["time_ms"], MISSING_I64),
        *(split_lists(traces[name], MISSING_I32) for name in ("lon_e7", "lat_e7", "ele_dm", "segment_starts")),
        traces["time_is_relative"].to_pylist(),
        [None if us is None else us // 1000 for us in traces["uploaded_at"].cast(pa.int64()).to_pylist()],
        *(traces[name].to_pylist() for name in ("person_id", "tags", "mode_labels")),
    )
    return (Recording(*values) for values in zip(*columns, strict=True))
