"""Exported shards: `data/split=SPLIT/country=CC/part-N.parquet` files, listed in a manifest.

The manifest is JSON: `format_version`, `layout`, `table_version`, and `files`, each with `path` (relative to the
export), `split`, `country`, `n_trajectories`, `n_points`, `bytes` and `sha256`.
"""

from dataclasses import replace

import pyarrow as pa

from worldtrace.schemas.columns import TIMESTAMP, Column, Table
from worldtrace.schemas.trajectories import SUMMARY_COLUMNS, TRAJECTORIES

SHARD_FORMAT_VERSION = 1
MANIFEST_NAME = "_manifest.json"  # Parquet readers skip names that start with an underscore

_LAKE = {column.name: column for column in TRAJECTORIES.columns}
_DOUBLES = pa.list_(pa.float64())

SHARDS = Table(
    "shards",
    "One row per trajectory. `split` and `country` are in the folder names.",
    (
        *(_LAKE[name] for name in ("trajectory_id", "start_time", "clock", "timezone", "mode", "curated")),
        *SUMMARY_COLUMNS,
        _LAKE["matched_share"],
        _LAKE["mean_offset_m"],
        Column("lon", _DOUBLES, "Degrees, WGS84.", per_point=True),
        Column("lat", _DOUBLES, "Degrees, WGS84.", per_point=True),
        Column("ele", pa.list_(pa.float32()), "Elevation in metres; null where unknown.", per_point=True),
        _LAKE["is_observed"],
        replace(_LAKE["matched_lon_e6"], name="matched_lon", type=_DOUBLES, bounds=None),
        replace(_LAKE["matched_lat_e6"], name="matched_lat", type=_DOUBLES, bounds=None),
        _LAKE["way_id"],
        _LAKE["confidence_pct"],
    ),
)

GEO_SHARDS = Table(
    "geoparquet",
    "The same as GeoParquet 1.1.",
    (
        *SHARDS.columns,
        Column("geometry", pa.binary(), "The raw points as a WKB line string."),
        Column("bbox", pa.struct((edge, pa.float64()) for edge in ("xmin", "ymin", "xmax", "ymax")), "Its bounds."),
    ),
)

OFFICIAL_POINTS = Table(
    "points",
    "One row per second, under the column names of the official WorldTrace download.",
    (
        _LAKE["trajectory_id"],
        Column("time", TIMESTAMP, "UTC."),
        Column("latitude", pa.float64(), "Degrees, WGS84."),
        Column("longitude", pa.float64(), "Degrees, WGS84."),
        Column("altitude", pa.float32(), "Metres.", nullable=True),
        Column("osm_way_id", pa.int64(), "OSM way; null off the road.", nullable=True),
        Column("matched_latitude", pa.float64(), "Position on the road.", nullable=True),
        Column("matched_longitude", pa.float64(), "Position on the road.", nullable=True),
        Column("matched_distance", pa.float32(), "Metres from the point to its match.", nullable=True),
        Column("matched_type", pa.string(), "`matched`, `interpolated` along the route, or `unmatched`."),
        Column("is_observed", pa.bool_(), "False where the point is filled in."),
    ),
)
