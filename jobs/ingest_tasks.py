"""The executors' side of `ingest`. Fixes go straight to Parquet; only those of a large table cross the shuffle."""

import json
import pickle
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from worldtrace.jobs.tasks import TaskOutput
from worldtrace.pipelines.sources.archives import Share
from worldtrace.pipelines.sources.files import FileReader
from worldtrace.pipelines.sources.gather import Fragment, gather, trace_keys
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.rows import TraceRows, refusal_id
from worldtrace.pipelines.sources.trace import Refusal, Trace
from worldtrace.schemas.ledger import INGESTED, REJECTIONS
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.traces import TRACES, Limits

# A parcel holds some points of those ids of a table that hash to its bucket.
PARCELS = pa.schema(
    [("about", pa.string()), ("bucket", pa.int32()), ("position", pa.string()), ("points", pa.binary())]
)
_N_BUCKETS, _PARCEL_ROWS = 256, 16_384


class Reading(NamedTuple):
    """A file, or a share of one, for a task to read."""

    url: str
    file_key: str
    is_named: bool
    share: Share


class _Ledger:
    """Writes and counts what a task has read."""

    def __init__(self, output: TaskOutput) -> None:
        self._output = output
        self._rows = TraceRows()
        self._rejections: list[dict[str, object]] = []

    def add(self, item: Trace | Refusal) -> None:
        counts = self._output.counts
        if isinstance(item, Trace):
            self._rows.add(item)
            counts["traces"] += 1
            counts["fixes"] += len(item)
            counts["traces_damaged"] += item.damage is not None
        else:
            self._rows.add_refusal(item)
            self._rejections.append(item.reason.row(refusal_id(item), item.n_points, item.detail))
            counts["files_refused"] += item.reason is not Reason.BAD_ROWS
            counts["bad_rows"] += item.n_points
        if self._rows.is_full:
            self.flush()

    def flush(self) -> None:
        self._output.writer(TRACES).write(self._rows.take())
        self._output.write_rows(REJECTIONS, self._rejections)
        self._rejections = []


def pack_readings(readings: list[Reading]) -> bytes:
    return zlib.compress(pickle.dumps(readings), 1)


def read_files(
    plan: Any, options: SourceOptions, limits: Limits, batches: Iterator[pa.RecordBatch], output: TaskOutput
) -> Iterator[pa.RecordBatch]:
    """Read the files of each task `id` in the broadcast plan. Yields the parcels of tables too large to gather here."""
    reader, ledger = FileReader(options, limits), _Ledger(output)
    done: list[dict[str, object]] = []
    for task in (task for batch in batches for task in batch["id"].to_pylist()):
        for url, file_key, is_named, share in pickle.loads(zlib.decompress(plan.value[task])):
            is_done = is_skipped = True
            for item in reader.read(url, share, is_named):
                is_skipped = False
                if isinstance(item, Fragment):
                    output.counts["fragments"] += 1
                    yield _parcels(item)
                else:
                    is_done &= not (isinstance(item, Refusal) and item.needs_user)
                    ledger.add(item)
            output.counts["files_skipped"] += is_skipped and share.n_shares == 1
            if is_done and share.index == 0:
                done.append({"file_key": file_key})
    ledger.flush()
    output.write_rows(INGESTED, done)


def _parcels(fragment: Fragment) -> pa.RecordBatch:
    points, sizes = fragment.points, [len(fragment.points)]
    if (keys := trace_keys(points)) is not None:
        hashes = [zlib.crc32(key) % _N_BUCKETS for key in keys.dictionary.cast(pa.binary()).to_pylist()]
        buckets = np.array(hashes, np.uint8)[keys.indices.to_numpy()]
        points, sizes = points.take(np.argsort(buckets, kind="stable")), np.bincount(buckets).tolist()
    about, rows, end = json.dumps(fragment.about), [], 0
    for bucket, size in enumerate(sizes):
        end += size
        for start in range(end - size, end, _PARCEL_ROWS):
            packed = _pack_points(points.slice(start, min(_PARCEL_ROWS, end - start)))
            rows.append((about, bucket, json.dumps(f"{fragment.position} {start:09}"), packed))
    return pa.RecordBatch.from_pylist([dict(zip(PARCELS.names, row, strict=True)) for row in rows], PARCELS)


def _pack_points(points: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, points.schema) as writer:
        writer.write_table(points)
    return sink.getvalue().to_pybytes()


def gather_parcels(limits: Limits, batches: Iterable[pa.RecordBatch], output: TaskOutput) -> None:
    """Write the traces of parcels that are sorted by table, bucket and position."""
    ledger = _Ledger(output)
    parcels = (row for batch in batches for row in batch.to_pylist())
    for (about, _), bucket in groupby(parcels, lambda parcel: (parcel["about"], parcel["bucket"])):
        points = (pa.ipc.open_stream(parcel["points"]).read_all() for parcel in bucket)
        for trace in gather(points, json.loads(about), limits.max_points_per_trace):
            ledger.add(trace)
    ledger.flush()
