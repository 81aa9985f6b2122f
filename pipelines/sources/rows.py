"""Traces as rows of the `traces` table."""

from typing import Any

import numpy as np
import pyarrow as pa

from worldtrace.pipelines.arrays import join_lists
from worldtrace.pipelines.hashing import content_id
from worldtrace.pipelines.kernels import inlined, kernel
from worldtrace.pipelines.sources.trace import Refusal, Trace
from worldtrace.pipelines.sources.values import NO_TIME
from worldtrace.schemas.traces import TRACES

_MISSING, _LARGEST = np.iinfo(np.int32).min, np.iinfo(np.int32).max
_ARRAYS = ("time_ms", "lon_e7", "lat_e7", "ele_dm")
_COLUMNS = frozenset(TRACES.arrow.names)


@inlined
def _fixed_point(value: float, scale: float) -> Any:
    """What is too large is clipped, so that it stays out of range."""
    return _MISSING if np.isnan(value) else np.int32(min(max(np.rint(value * scale), -_LARGEST), _LARGEST))


@kernel
def _pack(time_us: Any, lon: Any, lat: Any, ele: Any, time_ms: Any, fixed: Any) -> int:
    n_timed = 0
    for index in range(len(time_us)):
        time_ms[index] = NO_TIME if time_us[index] == NO_TIME else time_us[index] // 1000
        n_timed += time_us[index] != NO_TIME
        fixed[0, index] = _fixed_point(lon[index], 1e7)
        fixed[1, index] = _fixed_point(lat[index], 1e7)
        fixed[2, index] = _fixed_point(ele[index], 10.0)
    return n_timed


def refusal_id(refusal: Refusal) -> str:
    return content_id("refused", refusal.source_file, refusal.detail)


class TraceRows:
    """Rows that wait to be written."""

    def __init__(self) -> None:
        self._rows: list[dict[str, Any]] = []
        self._n_points = 0

    @property
    def is_full(self) -> bool:
        return self._n_points >= 500_000 or len(self._rows) >= 5000

    def add(self, trace: Trace) -> None:
        time_ms, fixed = np.empty(len(trace), np.int64), np.empty((3, len(trace)), np.int32)
        n_timed = _pack(trace.time_us, trace.lon, trace.lat, trace.ele, time_ms, fixed)
        row = {"trace_id": content_id(time_ms, fixed[0], fixed[1]), "n_points": len(trace), "n_timed": n_timed}
        row |= zip(_ARRAYS, (time_ms, *fixed), strict=True)
        self._rows.append({name: value for name, value in vars(trace).items() if name in _COLUMNS} | row)
        self._n_points += len(trace)

    def add_refusal(self, refusal: Refusal) -> None:
        nothing = np.empty(0)
        blank = Trace(np.empty(0, np.int64), nothing, nothing, nothing, refusal.source_file, "unknown")
        vars(blank).update({"n_tracks": 0, "n_segments": 0, "segment_starts": []} | refusal.about)
        self.add(blank)
        self._rows[-1] |= {"trace_id": refusal_id(refusal), "n_points": refusal.n_points, "damage": refusal.detail}

    def take(self) -> pa.Table:
        rows, self._rows, self._n_points = self._rows, [], 0
        columns = [
            join_lists([row[field.name] for row in rows], NO_TIME if field.name == "time_ms" else _MISSING)
            if rows and field.name in _ARRAYS
            else _array([row[field.name] for row in rows], field.type)
            for field in TRACES.arrow
        ]
        return pa.table(columns, schema=TRACES.arrow)


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeError:  # a file's name need not be text
        return pa.array([_as_text(value) for value in values], kind)


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return value and value.encode(errors="backslashreplace").decode()
