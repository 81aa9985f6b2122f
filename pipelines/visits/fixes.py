"""The fixes of a trace that its person's days are made from."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from worldtrace.pipelines.arrays import split_lists
from worldtrace.pipelines.sources.coordinates import is_on_globe
from worldtrace.schemas.visits import DAY_S

TRACE_COLUMNS = ["trace_id", "person_id", "source_format", "time_ms", "lon_e7", "lat_e7", "place_id"]
FIXES = pa.schema(
    {
        "person_id": pa.string(),
        "time_s": pa.list_(pa.int64()),
        "lon": pa.list_(pa.float64()),
        "lat": pa.list_(pa.float64()),
        "place_id": pa.list_(pa.string()),  # null for GPS
    }
)
_EARLIEST_S, _LATEST_S = 631_152_000, 4_102_444_800  # 1990 and 2100; a receiver with no clock says 1970 or 1980
_GPS_STEP_S = 15
_MOST_CHECKINS_A_DAY = 24
_OFF_GLOBE = np.iinfo(np.int32).max


def usable_fixes(traces: pa.Table, counts: Counter[str]) -> pa.RecordBatch:
    """A row of `FIXES` for each row of `traces`: in order of time, and with GPS thinned."""
    rows = []
    labels = (traces[name].to_pylist() for name in ("trace_id", "person_id", "source_format"))
    positions = (split_lists(traces[name], _OFF_GLOBE) for name in ("lon_e7", "lat_e7"))
    for trace_id, person_id, source_format, time_ms, lon_e7, lat_e7, places in zip(
        *labels, split_lists(traces["time_ms"], 0), *positions, split_lists(traces["place_id"], ""), strict=True
    ):
        time_s, lon, lat = time_ms // 1000, lon_e7 / 1e7, lat_e7 / 1e7
        is_usable = is_on_globe(lon, lat) & ((lon != 0) | (lat != 0)) & (time_s >= _EARLIEST_S) & (time_s < _LATEST_S)
        kept = np.flatnonzero(is_usable)
        kept = kept[np.argsort(time_s[kept], kind="stable")]
        counts.update(traces=1, fixes=len(time_s), fixes_unusable=len(time_s) - len(kept))
        row: dict[str, Any] = {"person_id": person_id or trace_id}
        if any(places) or _holds_records(source_format, time_s[kept]):
            row["place_id"] = [(places[at] if len(places) else "") or f"{lat[at]:.6f},{lon[at]:.6f}" for at in kept]
        elif len(kept):
            is_new = np.diff(time_s[kept] // _GPS_STEP_S) > 0
            is_before_silence = np.diff(time_s[kept]) > _GPS_STEP_S
            kept = kept[np.append(True, is_new) | np.append(is_before_silence, True)]
        rows.append(row | {"time_s": time_s[kept], "lon": lon[kept], "lat": lat[kept]})
    return pa.RecordBatch.from_pylist(rows, FIXES)


def _holds_records(source_format: str, time_s: np.ndarray) -> bool:
    """For a trace that names no place. Nobody checks in all day long: that is a phone's log."""
    if source_format == "checkins":
        return len(time_s) < _MOST_CHECKINS_A_DAY * len(np.unique(time_s // DAY_S))
    return source_format == "calls"
