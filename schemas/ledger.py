"""The tables that account for the work: `rejections`, `runs`, and what has been done already."""

import pyarrow as pa

from worldtrace.schemas.columns import TIMESTAMP, Column, Table
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.traces import TRACE_ID

REJECTIONS = Table(
    "rejections",
    "One row per dropped file, piece or group of fixes. For every trace, `traces.n_points` is the sum of "
    "`trajectories.n_observed` and `rejections.n_points`.",
    (
        TRACE_ID,
        Column("stage", pa.string(), "Where it was dropped.", allowed=tuple(dict.fromkeys(r.stage for r in Reason))),
        Column("reason", pa.string(), "Why it was dropped.", allowed=tuple(reason.code for reason in Reason)),
        Column("n_points", pa.int32(), "Fixes dropped.", bounds=(0, None)),
        Column("detail", pa.string(), "The reason in words, with the figures that decided it."),
    ),
)

RUNS = Table(
    "runs",
    "One row per job run.",
    (
        Column("run_id", pa.string(), "Start time and a random suffix; data files carry it in their names."),
        Column("job", pa.string(), "The job's name."),
        Column("status", pa.string(), "`published`, or `failed` if nothing was."),
        Column("started_at", TIMESTAMP, "When it began."),
        Column("settings", pa.string(), "The settings it ran with, as JSON."),
        Column("table_versions", pa.map_(pa.string(), pa.int64()), "Delta version of each table after the run."),
        Column("counts", pa.map_(pa.string(), pa.int64()), "Files, traces, fixes and reasons."),
        Column("seconds", pa.map_(pa.string(), pa.float64()), "Wall time of each stage."),
        Column("quality", pa.map_(pa.string(), pa.bool_()), "Whether each expectation held."),
    ),
)

INGESTED = Table(
    "ingested",
    "Bookkeeping: one row per source file already read, so that a rerun skips it unopened.",
    (Column("file_key", pa.string(), "Hash of the file's path, size, modification time and reading options."),),
)

PROCESSED = Table(
    "processed",
    "Bookkeeping: one row per trace, with what its results depend on.",
    (
        TRACE_ID,
        Column("cleaning_key", pa.int64(), "Hash of the settings that cut and filtered it."),
        Column("matching_key", pa.int64(), "Hash of the later settings; null if no piece got that far.", nullable=True),
        Column("tiles", pa.list_(pa.int64()), "The road tiles that its pieces touch, loaded or not."),
        Column("roads_key", pa.int64(), "XOR of those tiles' digests."),
    ),
    key=("trace_id",),
)

FORGOTTEN = Table(
    "forgotten",
    "Bookkeeping: what `forget` has removed, as hashes, so that it is never ingested again.",
    (Column("key", pa.string(), "SHA-256 of `COLUMN:VALUE`, for a column of `traces`."),),
)
FORGETTABLE_COLUMNS = ("trace_id", "owner", "person_id", "source_id")
