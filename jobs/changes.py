"""What one run changes in a lake: made under the lake's lock, and published all or none. It needs no Spark."""

import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Self

from worldtrace.jobs import publish
from worldtrace.jobs.lock import Lock, writer_lock
from worldtrace.jobs.tasks import TaskOutput
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.columns import Table
from worldtrace.schemas.ledger import RUNS
from worldtrace.schemas.tables import TABLES


class Changes:
    lock: Lock  # while `publishing`

    def __init__(self, lake: Lake, job: str, settings: dict[str, Any]) -> None:
        self.lake, self.job, self.settings = lake, job, settings
        self.started_at = datetime.now(UTC)
        self.run_id = f"{self.started_at:%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
        self.counts: Counter[str] = Counter()
        self.seconds: dict[str, float] = {}
        self.quality: dict[str, bool] = {}
        self.added: list[DataFile] = []
        self.removed: list[DataFile] = []
        self.changes_rows = True
        self.after_publishing: list[Callable[[], object]] = []  # still under the lock

    @contextmanager
    def publishing(self) -> Iterator[Self]:
        """When the block ends, the files are published, with a row of `runs` that holds the settings."""
        with writer_lock(self.lake.url) as self.lock:
            publish.create_tables(self.lake)
            publish.finish_pending(self.lake, self.lock)
            publish.record(self.lake, self.run_id, publish.Journal())
            try:
                yield self
            except Exception:
                with suppress(Exception):  # the first error is the one to show; the next run cleans up
                    self.added, self.removed = [], []
                    self._publish("failed")
                raise
            self._publish("published")
            for step in self.after_publishing:
                step()

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started_s = time.monotonic()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.monotonic() - started_s, 3)

    def published_files(self, table: Table) -> list[DataFile]:
        """The table's files, less those that this run has removed."""
        gone = {file.name for file in self.removed}
        return [file for file in self.lake.snapshot(table.name).files if file.name not in gone]

    def remove_files(self, files: Iterable[DataFile]) -> None:
        """Take published files out of their tables, and staged ones out of the run."""
        leaving, staged = set(files), set(self.added)
        self.added = [file for file in self.added if file not in leaving]
        self.removed += leaving - staged

    def _publish(self, status: str) -> None:
        changed = {file.table for file in (*self.added, *self.removed)} | {RUNS.name}
        output = TaskOutput(self.lake, self.run_id)
        row = {
            "run_id": self.run_id,
            "job": self.job,
            "status": status,
            "started_at": self.started_at,
            "settings": json.dumps(self.settings),
            "table_versions": {name: self.lake.delta(name).version() + (name in changed) for name in TABLES},
            "counts": dict(sorted(self.counts.items())),
            "seconds": self.seconds,
            "quality": self.quality,
        }
        output.write_rows(RUNS, [row])
        journal = publish.Journal([*self.added, *output.finish()], self.removed, self.changes_rows)
        publish.record(self.lake, self.run_id, journal)
        self.lock.approve(self.run_id)
        publish.finish_pending(self.lake, self.lock)
