"""The `roads` table, and the matcher's settings."""

from dataclasses import dataclass

import pyarrow as pa

from worldtrace.schemas.columns import Column, Table
from worldtrace.schemas.errors import UserError

ENGINES = ("hmm", "fmm")
MAX_SEARCH_RADIUS_M = 300.0

# The `highway` values that a car may drive, each with the speed of free traffic where no limit is tagged.
ROAD_CLASS_KMH = {
    "motorway": 110,
    "motorway_link": 60,
    "trunk": 90,
    "trunk_link": 50,
    "primary": 60,
    "primary_link": 45,
    "secondary": 55,
    "secondary_link": 40,
    "tertiary": 45,
    "tertiary_link": 35,
    "unclassified": 40,
    "road": 40,
    "residential": 30,
    "busway": 30,
    "living_street": 15,
    "service": 20,
    "track": 20,
    "pedestrian": 10,  # only where it is tagged as open to cars
}


@dataclass(frozen=True)
class MatchSettings:
    """How fixes are put on roads. A penalty is a negative log likelihood: a fix far from every road costs about 7."""

    engine: str = "hmm"
    search_radius_m: float = 50.0
    noise_m: float = 0.0  # 0: estimated for each trace
    max_gap_m: float = 10_000.0
    u_turn_penalty: float = 12.0
    wrong_way_penalty: float = 8.0
    turn_restriction_penalty: float = 6.0
    no_access_penalty: float = 3.0

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise UserError(f"match.engine must be {' or '.join(ENGINES)}, not {self.engine!r}")
        if not 1 <= self.search_radius_m <= MAX_SEARCH_RADIUS_M:
            raise UserError(f"match.search_radius_m must be from 1 to {MAX_SEARCH_RADIUS_M:.0f}")


_IDS, _INTS = pa.list_(pa.int64()), pa.list_(pa.int32())

WAY_COLUMNS = (
    Column("way_id", _IDS, "OSM id of each stretch of a way that touches the tile."),
    Column("road_class", pa.list_(pa.string()), "Its `highway` tag."),
    Column("name", pa.list_(pa.string()), "Its name, or else its road number; null if it has neither."),
    Column("speed_limit_kmh", pa.list_(pa.int16()), "Its tagged speed limit; null if it has none."),
    Column("oneway", pa.list_(pa.int8()), "1 along its nodes, -1 against them, 0 both ways."),
    Column("no_access", pa.list_(pa.bool_()), "Whether it is closed to ordinary cars."),
    Column("n_nodes", _INTS, "How many entries of the node arrays are its own."),
)
NODE_COLUMNS = (
    Column("node_id", _IDS, "OSM ids of the nodes, stretch after stretch."),
    Column("lon_e7", _INTS, "Degrees times 10^7, WGS84."),
    Column("lat_e7", _INTS, "Degrees times 10^7, WGS84."),
)
TURN_COLUMNS = (
    Column("turn_from_way", _IDS, "The way that each turn restriction starts on."),
    Column("turn_via_node", _IDS, "Its junction."),
    Column("turn_to_way", _IDS, "The way that it ends on."),
    Column("turn_is_only", pa.list_(pa.bool_()), "True if it is the only turn allowed, false if it is forbidden."),
)

ROADS = Table(
    "roads",
    "One row per tile of the road graph and extract. A tile is an eighth of a degree each way.",
    (
        Column("tile", pa.int64(), "The tile's number, in Z order.", bounds=(0, None), indexed=True),
        Column("extract", pa.string(), "The extract it came from: `REGION@HASH`, of the file.", indexed=True),
        Column("source_file", pa.string(), "The path that the extract was read from."),
        Column("digest", pa.int64(), "Hash of the row's roads; traces on a tile are matched again when it changes."),
        Column("min_lon", pa.float64(), "West edge of the row's roads.", bounds=(-180, 180)),
        Column("max_lon", pa.float64(), "East edge.", bounds=(-180, 180)),
        Column("min_lat", pa.float64(), "South edge.", bounds=(-90, 90)),
        Column("max_lat", pa.float64(), "North edge.", bounds=(-90, 90)),
        *WAY_COLUMNS,
        *NODE_COLUMNS,
        *TURN_COLUMNS,
    ),
    key=("tile", "extract"),
    row_group_bytes=1 << 20,
)

WAYS_VIEW_SQL = """
SELECT way.way_id, max(way.road_class) AS road_class, max(way.name) AS name,
       max(way.speed_limit_kmh) AS speed_limit_kmh, max(way.oneway) AS oneway, max(way.no_access) AS no_access
FROM (SELECT explode(arrays_zip(way_id, road_class, name, speed_limit_kmh, oneway, no_access)) AS way FROM roads)
GROUP BY way.way_id
"""
