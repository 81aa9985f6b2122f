"""CPU time and memory that it takes to refuse files that are made to unpack to far more than their size.

python -m benchmarks.bombs [NAME...]
"""

import bz2
import gzip
import lzma
import multiprocessing
import resource
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from compression import zstd
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from worldtrace.pipelines.sources.files import FileReader
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.trace import Refusal
from worldtrace.schemas.traces import Limits

_HEADER = b"id,time,lon,lat\n" + b"1,1,1.5,1.5\n" * 20
_GEOJSON = b'{"type": "Point", "features": ['


def repeated(head: bytes, unit: bytes, pack: Callable[[bytes], bytes] = gzip.compress, size_mb: int = 10_000) -> bytes:
    return pack(head) + pack(unit * ((2 << 20) // len(unit))) * (size_mb // 2)


def zipped(content: bytes, n_copies: int) -> bytes:
    with zipfile.ZipFile(buffer := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(n_copies):
            archive.writestr(f"{number}.gpx", content)
    return buffer.getvalue()


def parquet(trip: str, n_rows: int, n_groups: int) -> bytes:
    ones = np.ones(n_rows, np.int8)
    trips = pa.DictionaryArray.from_arrays(ones - 1, [trip])
    rows, sink = pa.table({"trip": trips, "time": ones, "lon": ones, "lat": ones}), pa.BufferOutputStream()
    with pq.ParquetWriter(sink, rows.schema, compression="zstd", store_schema=False, write_statistics=False) as writer:
        for _ in range(n_groups):
            writer.write_table(rows)
    return sink.getvalue().to_pybytes()


BOMBS: dict[str, Callable[[], bytes]] = {
    "gpx of tags": lambda: repeated(b"<gpx>", b"<a/>"),
    "gpx of tags, 100 GB": lambda: repeated(b"<gpx>", b"<a/>", size_mb=100_000),
    "gpx of points": lambda: repeated(b"<gpx>", b"<trkpt/>"),
    "gpx of documents": lambda: repeated(b"", b"<gpx>" + b"<trkpt/>" * 100 + b"</gpx>"),
    "gpx of blanks, bzip2": lambda: repeated(b"<gpx>", b"<a>" + b" " * 999, bz2.compress),
    "gpx of blanks, xz": lambda: repeated(b"<gpx>", b"<a>" + b" " * 999, lzma.compress),
    "gpx of blanks, zstd": lambda: repeated(b"<gpx>", b"<a>" + b" " * 999, zstd.compress),
    "zips in zips": lambda: zipped(zipped(zipped(zipped(b"<gpx>" + b"<a/>" * 250_000, 16), 16), 16), 16),
    "zips of empty files": lambda: zipped(zipped(zipped(b"", 1000), 1000), 1000),
    "table of rows": lambda: repeated(_HEADER, b"1,1,1,1\n"),
    "table of empty lines": lambda: repeated(_HEADER, b"\n"),
    "table of empty cells": lambda: repeated(_HEADER, b",,,\n"),
    "table of ragged lines": lambda: repeated(_HEADER, b"x\n"),
    "table of open quotes": lambda: repeated(_HEADER, b', "\n'),
    "table of one line": lambda: repeated(_HEADER, b","),
    "table of blanks": lambda: repeated(_HEADER.replace(b",", b" "), b"1  1  1  1\n"),
    "table of foreign bytes": lambda: repeated(_HEADER, b"\xff" * 99 + b",1,1,1\n"),
    "table of polylines": lambda: repeated(
        b"TRIP_ID,TAXI_ID,TIMESTAMP,POLYLINE\n", b'1,1,1,"%s"\n' % (b"[1,1]," * 999)
    ),
    "json of 250 MB of lists": lambda: repeated(_GEOJSON, b"[],", size_mb=250),
    "parquet of rows": lambda: parquet("a", 1_000_000, 400),
    "parquet of long ids": lambda: parquet("a" * 1_000_000, 100_000, 1),
}


def _read(name: str, path: Path) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    reasons = {item.reason for item in FileReader(SourceOptions(), Limits()).read(str(path)) if type(item) is Refusal}
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name:26}{time.process_time():5.1f} s{peak_gb:5.1f} GB ", *sorted(reason.name for reason in reasons))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or BOMBS:
            (path := Path(folder, "bomb")).write_bytes(BOMBS[name]())
            child = multiprocessing.get_context("spawn").Process(target=_read, args=(name, path))
            child.start()
            child.join()
            if child.exitcode:
                print(f"{name:26}failed, or passed the cap of 30 s and 4 GB")


if __name__ == "__main__":
    main()
