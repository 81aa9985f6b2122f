"""Synthetic trips as files that `ingest` reads."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from worldtrace.model.generation.routes import Track
from worldtrace.pipelines.point_files import iso_times, write_csv, write_gpx

CREATOR = "WorldTrace generator (synthetic)"
_BETWEEN_TRIPS_MS = 600_000  # so that trips in one file are never taken for one journey


def _tables(trips: Iterable[Track], start: datetime) -> Iterator[pa.Table]:
    start_ms = round(start.timestamp() * 1000)
    for number, (lon, lat, seconds) in enumerate(trips):
        time_ms = start_ms + np.rint(seconds * 1000).astype(np.int64)
        start_ms = (time_ms[-1] + _BETWEEN_TRIPS_MS) // 1000 * 1000
        points = {"track": np.full(len(lon), number), "time": iso_times(time_ms), "seconds": seconds.round(3)}
        yield pa.table(points | {"lon": lon.round(7), "lat": lat.round(7), "type": pa.repeat("synthetic", len(lon))})


def write_trips(trips: Iterable[Track], out: Path | None, start: datetime, seed: int) -> tuple[int, int]:
    """To one CSV or GPX file, or else to a folder with a GPX file each. Returns the numbers of trips and points."""
    lengths: list[int] = []

    def counted() -> Iterator[pa.Table]:
        for table in _tables(trips, start):
            lengths.append(len(table))
            yield table

    if out is None or out.suffix.lower() == ".csv":
        write_csv(counted(), out)
    elif out.suffix.lower() == ".gpx":
        write_gpx(counted(), out, CREATOR)
    else:
        for number, table in enumerate(counted()):
            write_gpx([table], out / f"synthetic-{seed}-{number:06}.gpx", CREATOR)
    return len(lengths), sum(lengths)
