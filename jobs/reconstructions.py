"""Writes rows of `reconstructions`, with no Spark."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from worldtrace.jobs.changes import Changes
from worldtrace.jobs.tasks import TaskOutput, read_rows
from worldtrace.schemas.visits import RECONSTRUCTIONS


def replace_days(changes: Changes, days: pa.Table, rows: Iterable[pa.Table]) -> None:
    """Put `rows` in place of those that the person-days in `days` have."""
    lake, output = changes.lake, TaskOutput(changes.lake, changes.run_id)
    writer = output.writer(RECONSTRUCTIONS)
    for file in changes.published_files(RECONSTRUCTIONS):
        keys = lake.open(file).read(days.column_names).append_column("row", [np.arange(file.n_rows)])
        if len(replaced := keys.join(days, days.column_names, join_type="left semi")["row"].to_numpy()):
            changes.remove_files([file])
            for kept in read_rows(lake, file.table, file.name, replaced, others=True):
                writer.write(kept)
    changes.counts["days"] = len(days)
    for part in rows:
        writer.write(part)
        changes.counts["rows"] += len(part)
    changes.added += output.finish()
