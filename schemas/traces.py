"""The `traces` table, and the limits on what may enter it."""

from dataclasses import dataclass

import pyarrow as pa

from worldtrace.schemas.columns import TIMESTAMP, Column, Table
from worldtrace.schemas.ids import ID_PATTERN

TRACE_ID = Column("trace_id", pa.string(), "Hash of the recording's times and positions.", pattern=ID_PATTERN)
MODE_LABEL = pa.struct([("start_ms", pa.int64()), ("end_ms", pa.int64()), ("mode", pa.string())])


@dataclass(frozen=True)
class Limits:
    """Input past these is refused, with a reason in `rejections`."""

    max_points_per_trace: int = 5_000_000
    max_nesting: int = 6  # layers of packing; a .tar.gz is two
    free_unpacked_mb: int = 512  # any file may unpack to this,
    max_unpack_ratio: int = 200  # and to this many times the bytes read from it on top


TRACES = Table(
    "traces",
    "One row per recording, with every fix at its own rate. A file that could not be read has a row with no fixes. "
    "Private: the only place for owners, file names and descriptions.",
    (
        TRACE_ID,
        Column("source_file", pa.string(), "Path of the file, followed by `!member` inside an archive."),
        Column("source_format", pa.string(), "`gpx`, or the table format it was read as."),
        Column("source_id", pa.string(), "Its id at the source: `osm:` and a trace id, or a trip id.", nullable=True),
        Column("owner", pa.string(), "The account or person it came from.", nullable=True),
        Column("person_id", pa.string(), "The one person who travelled; null for shared accounts.", nullable=True),
        Column("description", pa.string(), "The uploader's description.", nullable=True),
        Column("tags", pa.list_(pa.string()), "The uploader's tags.", nullable=True),
        Column("creator", pa.string(), "The device or program that wrote the file.", nullable=True),
        Column("uploaded_at", TIMESTAMP, "When it was uploaded to its source.", nullable=True),
        Column("damage", pa.string(), "Why a file was refused, or read only in part.", nullable=True),
        Column("n_tracks", pa.int32(), "Tracks, empty ones included.", bounds=(0, None)),
        Column("n_segments", pa.int32(), "Segments, empty ones included.", bounds=(0, None)),
        Column("n_points", pa.int32(), "Fixes read, usable or not; or the bad rows of a table.", bounds=(0, None)),
        Column("n_timed", pa.int32(), "Fixes with a readable time.", bounds=(0, None)),
        Column("time_is_relative", pa.bool_(), "The source gives seconds from a start, with no date."),
        Column("time_ms", pa.list_(pa.int64()), "Unix milliseconds, UTC; null where unreadable.", per_point=True),
        Column("lon_e7", pa.list_(pa.int32()), "Degrees times 10^7, WGS84; null where unreadable.", per_point=True),
        Column("lat_e7", pa.list_(pa.int32()), "Degrees times 10^7, WGS84; null where unreadable.", per_point=True),
        Column("ele_dm", pa.list_(pa.int32()), "Elevation in decimetres; null where missing.", per_point=True),
        Column("segment_starts", pa.list_(pa.int32()), "Index of the first fix of each segment that has one."),
        Column("mode_labels", pa.list_(MODE_LABEL), "Labelled periods, such as `bus` or `walk`.", nullable=True),
        Column("place_id", pa.list_(pa.string()), "Venue or tower of each fix.", nullable=True, per_point=True),
    ),
    key=("trace_id",),
)
