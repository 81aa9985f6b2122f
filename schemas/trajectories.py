"""The `trajectories` table."""

import pyarrow as pa

from worldtrace.schemas.columns import TIMESTAMP, Column, Table
from worldtrace.schemas.ids import ID_PATTERN
from worldtrace.schemas.traces import TRACE_ID

SPLITS = ("train", "validation", "test")
CLOCKS = ("utc", "relative", "rollover_shifted", "rollover_suspected")

_LON, _LAT = (-180, 180), (-90, 90)
_LON_E6, _LAT_E6 = (-180_000_000, 180_000_000), (-90_000_000, 90_000_000)
_POSITIVE = (0, None)
_INTS = pa.list_(pa.int32())

SUMMARY_COLUMNS = (
    Column("n_points", pa.int32(), "Points, one a second.", bounds=(2, None)),
    Column("n_observed", pa.int32(), "Points that are real fixes; the others are filled in.", bounds=(2, None)),
    Column("length_m", pa.float32(), "Length along the raw points.", bounds=_POSITIVE),
    Column("mean_speed_mps", pa.float32(), "Length over duration.", bounds=_POSITIVE),
    Column("max_speed_mps", pa.float32(), "The fastest step.", bounds=_POSITIVE),
    Column("min_lon", pa.float64(), "West edge; above `max_lon` across the antimeridian.", bounds=_LON, indexed=True),
    Column("max_lon", pa.float64(), "East edge.", bounds=_LON, indexed=True),
    Column("min_lat", pa.float64(), "South edge.", bounds=_LAT, indexed=True),
    Column("max_lat", pa.float64(), "North edge.", bounds=_LAT, indexed=True),
)

TRAJECTORIES = Table(
    "trajectories",
    "One row per kept piece of a recording, at 1 Hz. The match columns are null in a lake built without roads.",
    (
        Column("trajectory_id", pa.string(), "Hash of the trace id and the piece's period.", pattern=ID_PATTERN),
        TRACE_ID,
        Column("country", pa.string(), "ISO 3166 code at the first point.", pattern="^[A-Z]{2}$", indexed=True),
        Column("split", pa.string(), "Stable; one recording or known person stays on one side.", allowed=SPLITS),
        Column("start_time", TIMESTAMP, "Time of the first point; point `i` is `i` seconds later.", indexed=True),
        Column("clock", pa.string(), "How far the date can be trusted; intervals always can.", allowed=CLOCKS),
        Column("place", pa.string(), "The GeoNames place nearest to the first point.", indexed=True),
        Column("timezone", pa.string(), "That place's IANA time zone."),
        Column("h3_cell", pa.int64(), "H3 cell of the first point."),
        Column("mode", pa.string(), "The source's transport label, if it has one.", nullable=True),
        Column("curated", pa.bool_(), "No long stop, loop or sparse stretch."),
        *SUMMARY_COLUMNS,
        Column("displacement_m", pa.float32(), "Distance from the first point to the last.", bounds=_POSITIVE),
        Column(
            "recording_ends_e6", _INTS, "Longitude, latitude pairs where the recording starts and ends. Not exported."
        ),
        Column("matched_share", pa.float32(), "Share of the fixes that lie on a road.", nullable=True, bounds=(0, 1)),
        Column("mean_offset_m", pa.float32(), "Mean distance from fix to match.", nullable=True, bounds=_POSITIVE),
        Column("max_offset_m", pa.float32(), "Largest distance from fix to match.", nullable=True, bounds=_POSITIVE),
        Column("match_confidence", pa.float32(), "Mean confidence of the fixes.", nullable=True, bounds=(0, 1)),
        Column("max_route_speed_mps", pa.float32(), "Fastest step between matches.", nullable=True, bounds=_POSITIVE),
        Column("routes", pa.list_(pa.list_(pa.int64())), "OSM nodes passed, per connected stretch.", nullable=True),
        Column("lon_e6", _INTS, "Degrees times 10^6, WGS84.", bounds=_LON_E6, per_point=True),
        Column("lat_e6", _INTS, "Degrees times 10^6, WGS84.", bounds=_LAT_E6, per_point=True),
        Column("ele_dm", _INTS, "Elevation in decimetres; null where unknown.", per_point=True),
        Column("is_observed", pa.list_(pa.bool_()), "False where the point is filled in.", per_point=True),
        Column("matched_lon_e6", _INTS, "Position on the road; null off it.", True, _LON_E6, per_point=True),
        Column("matched_lat_e6", _INTS, "Position on the road; null off it.", True, _LAT_E6, per_point=True),
        Column("way_id", pa.list_(pa.int64()), "OSM way; null off the road.", nullable=True, per_point=True),
        Column("confidence_pct", pa.list_(pa.int8()), "Confidence of the match.", True, (0, 100), per_point=True),
    ),
    key=("trajectory_id",),
)
