"""Publishes rows of `reconstructions` as any run does, under the lake's lock and by its journal, but with no Spark."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from worldtrace.jobs import publish
from worldtrace.jobs.lock import Lock, writer_lock
from worldtrace.jobs.tasks import TaskOutput, read_rows
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.ledger import RUNS
from worldtrace.schemas.tables import TABLES
from worldtrace.schemas.visits import RECONSTRUCTIONS


@contextmanager
def locked(lake: Lake) -> Iterator[Lock]:
    """Read `visits` inside this, so that nobody is forgotten between the reading and the writing."""
    with writer_lock(lake.url) as lock:
        publish.create_tables(lake)
        publish.finish_pending(lake, lock)
        yield lock


def replace_days(lake: Lake, lock: Lock, days: pa.Table, rows: Iterable[pa.Table], settings: dict[str, Any]) -> int:
    """Publish `rows` in place of those that the person-days in `days` have. Returns their number."""
    started_at = datetime.now(UTC)
    run_id = f"{started_at:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    publish.record(lake, run_id, publish.Journal())
    output = TaskOutput(lake, run_id)
    leaving = _copy_other_days(output, days)
    for part in rows:
        output.writer(RECONSTRUCTIONS).write(part)
        output.counts["rows"] += len(part)
    changed = RECONSTRUCTIONS.name, RUNS.name
    run = {
        "run_id": run_id,
        "job": "reconstruct",
        "status": "published",
        "started_at": started_at,
        "settings": json.dumps(settings),
        "table_versions": {name: lake.delta(name).version() + (name in changed) for name in TABLES},
        "counts": {"days": len(days), **output.counts},
        "seconds": {"fill": round(time.time() - started_at.timestamp(), 3)},
        "quality": {},
    }
    output.write_rows(RUNS, [run])
    publish.record(lake, run_id, publish.Journal(output.finish(), leaving))
    lock.approve(run_id)
    publish.finish_pending(lake, lock)
    return output.counts["rows"]


def _copy_other_days(output: TaskOutput, days: pa.Table) -> list[DataFile]:
    """Rewrite the files that hold any of the days without them, and return the old ones."""
    lake, leaving = output.lake, []
    for file in lake.snapshot(RECONSTRUCTIONS.name).files:
        keys = lake.open(file).read(days.column_names).append_column("row", [np.arange(file.n_rows)])
        if len(replaced := keys.join(days, days.column_names, join_type="left semi")["row"].to_numpy()):
            leaving.append(file)
            for kept in read_rows(lake, file.table, file.name, replaced, others=True):
                output.writer(RECONSTRUCTIONS).write(kept)
    return leaving
