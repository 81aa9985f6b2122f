"""Tables of points as CSV or GPX. Their text is our own, such as times and labels, so nothing needs escaping."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_GPX_TAGS = ("ele", "time", "cmt", "type")  # in the order of the GPX schema


def iso_times(time_ms: np.ndarray, is_missing: np.ndarray | None = None) -> pa.Array:
    return pc.strftime(pa.array(time_ms, pa.timestamp("ms"), mask=is_missing), "%Y-%m-%dT%H:%M:%SZ")


@contextmanager
def _opened(out: Path | None) -> Iterator[BinaryIO]:
    if out is None:
        yield sys.stdout.buffer
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("wb") as file:
        yield file


def write_csv(tables: Iterable[pa.Table], out: Path | None) -> None:
    """To standard output if there is no path."""
    with _opened(out) as file:
        for number, table in enumerate(tables):
            options = pyarrow.csv.WriteOptions(include_header=not number, quoting_style="none", quoting_header="none")
            pyarrow.csv.write_csv(table, file, options)


def write_gpx(tables: Iterable[pa.Table], out: Path, creator: str = "WorldTrace", description: str = "") -> None:
    """A track for each run of `track`, from `lon`, `lat`, and any of `ele`, `time`, `cmt` and `type`."""
    with _opened(out) as file:
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(f'<gpx version="1.1" creator="{creator}" xmlns="http://www.topografix.com/GPX/1/1">\n'.encode())
        if description:
            file.write(f"<metadata><desc>{description}</desc></metadata>\n".encode())
        file.write(b"<trk><trkseg>\n")
        current = None
        for batch in (batch for table in tables for batch in table.to_batches(65_536)):
            tags, lines = [tag for tag in _GPX_TAGS if tag in batch.column_names], []
            for track, lon, lat, *values in zip(
                *batch.select(["track", "lon", "lat", *tags]).to_pydict().values(), strict=True
            ):
                if current not in (None, track):
                    lines.append("</trkseg></trk>\n<trk><trkseg>\n")
                current = track
                pairs = zip(tags, values, strict=True)
                content = "".join(f"<{tag}>{value}</{tag}>" for tag, value in pairs if value is not None)
                lines.append(f'<trkpt lat="{lat:.7f}" lon="{lon:.7f}">{content}</trkpt>\n')
            file.write("".join(lines).encode())
        file.write(b"</trkseg></trk>\n</gpx>\n")
