"""Hides where a recording starts and ends, which is often someone's home or work."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from worldtrace.pipelines.arrays import split_lists
from worldtrace.pipelines.geo import distance_m

TRIM_M = 200.0
MIN_POINTS_AFTER_TRIM = 32
SPAN_COLUMNS = ["lon_e6", "lat_e6", "is_observed", "recording_ends_e6"]


def public_spans(trajectories: pa.Table, trim_m: float) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each row, the points that may be shown, and their longitudes and latitudes. Too few count as none.

    The distance is a radius, not a length along the track: jitter while parked would use up a length on the spot.
    """
    missing = 0, 0, False, 0
    columns = (split_lists(trajectories[name], value) for name, value in zip(SPAN_COLUMNS, missing, strict=True))
    for lon_e6, lat_e6, is_observed, ends_e6 in zip(*columns, strict=True):
        lon, lat, ends = lon_e6 / 1e6, lat_e6 / 1e6, ends_e6.reshape(-1, 2) / 1e6
        clear = distance_m(ends[:, :1], ends[:, 1:], lon, lat).min(axis=0) >= trim_m
        shown = np.flatnonzero(clear & is_observed)
        span = slice(int(shown[0]), int(shown[-1]) + 1) if len(shown) else slice(0, 0)
        if span.stop - span.start < min(MIN_POINTS_AFTER_TRIM, len(lon)):
            span = slice(0, 0)
        yield span, lon[span], lat[span]
