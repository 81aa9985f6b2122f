"""The tables and views that SQL users see."""

from collections.abc import Collection

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from worldtrace.jobs.frames import read_files
from worldtrace.pipelines.geo import METRES_PER_DEGREE
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.roads import ROADS, WAYS_VIEW_SQL
from worldtrace.schemas.tables import TABLES
from worldtrace.schemas.trajectories import TRAJECTORIES

VIEW_SOURCES = {"points": TRAJECTORIES.name, "ways": ROADS.name}
SMALL_TABLE_FILES, _SMALL_TABLE_BYTES = 32, 128 << 20


def register(spark: SparkSession, lake: Lake, names: Collection[str]) -> None:
    """Only those named, as each takes time to open. Sedona must be enabled."""
    for name in {VIEW_SOURCES.get(name, name) for name in names} & TABLES.keys():
        table = _open(spark, lake, name)
        if name == TRAJECTORIES.name:
            _points(table).createOrReplaceTempView("points")
            table = with_geometries(table)
        table.createOrReplaceTempView(name)
    if "ways" in names:
        spark.sql(WAYS_VIEW_SQL).createOrReplaceTempView("ways")


def _open(spark: SparkSession, lake: Lake, name: str) -> DataFrame:
    """Spark's Delta skips files, but takes seconds to read a log: more than a small table takes to read whole."""
    files = lake.snapshot(name).files if lake.has_table(name) else ()  # an older lake may lack the table
    if len(files) > SMALL_TABLE_FILES or sum(file.size_bytes for file in files) > _SMALL_TABLE_BYTES:
        return spark.read.format("delta").load(lake.table_url(name))
    return read_files(spark, lake, TABLES[name], files).drop("file_name", "row_index")


def with_geometries(trajectories: DataFrame) -> DataFrame:
    def line(lon: str, lat: str) -> str:
        points = f"array_compact(zip_with({lon}, {lat}, (x, y) -> ST_Point(x / 1e6, y / 1e6)))"
        return f"IF(size(array_compact({lon})) > 1, ST_SetSRID(ST_MakeLine({points}), 4326), NULL)"

    lines = {"geometry": line("lon_e6", "lat_e6"), "matched_geometry": line("matched_lon_e6", "matched_lat_e6")}
    return trajectories.withColumns({name: F.expr(expression) for name, expression in lines.items()})


def _points(trajectories: DataFrame) -> DataFrame:
    """A point's speed and heading are those of the step that reached it; the first point takes the second's."""
    arrays = {name: name for name in ("lon_e6", "lat_e6", "ele_dm", "is_observed")}
    # Zipping with a null array would give no points at all.
    arrays |= {
        name: f"ifnull({name}, array())" for name in ("matched_lon_e6", "matched_lat_e6", "way_id", "confidence_pct")
    }
    for axis in ("lon", "lat"):
        arrays[f"from_{axis}"] = f"concat(slice({axis}_e6, 1, 1), slice({axis}_e6, 1, n_points - 1))"
        arrays[f"to_{axis}"] = f"concat(slice({axis}_e6, 2, 1), slice({axis}_e6, 2, n_points - 1))"
    kept = "trajectory_id", "country", "split", "start_time"
    zipped = trajectories.select(*kept, *(F.expr(expression).alias(name) for name, expression in arrays.items()))
    rows = zipped.select(*kept, F.posexplode(F.arrays_zip(*arrays)).alias("second", "point"))
    step = _east_north_m("from_lon", "from_lat", "to_lon", "to_lat")
    offset = _east_north_m("lon_e6", "lat_e6", "matched_lon_e6", "matched_lat_e6")
    return rows.select(*kept, "second", "point.*").selectExpr(
        "trajectory_id",
        "timestampadd(SECOND, second, start_time) AS time",
        "lon_e6 / 1e6 AS lon",
        "lat_e6 / 1e6 AS lat",
        "ele_dm / 1e1 AS ele",
        "is_observed",
        "matched_lon_e6 / 1e6 AS matched_lon",
        "matched_lat_e6 / 1e6 AS matched_lat",
        "way_id",
        f"rint(hypot({offset}) * 100) / 100 AS distance_m",
        f"rint(hypot({step}) * 100) / 100 AS speed_mps",
        f"IF(hypot({step}) > 0, pmod(rint(degrees(atan2({step})) * 10), 3600) / 10, NULL) AS heading_deg",
        "confidence_pct / 1e2 AS confidence",
        "country",
        "split",
        "ST_SetSRID(ST_Point(lon_e6 / 1e6, lat_e6 / 1e6), 4326) AS geometry",
        "ST_SetSRID(ST_Point(matched_lon_e6 / 1e6, matched_lat_e6 / 1e6), 4326) AS matched_geometry",
    )


def _east_north_m(lon_a: str, lat_a: str, lon_b: str, lat_b: str) -> str:
    """`geo.east_north_m` as two SQL arguments, for columns in millionths of a degree."""
    unit_m = f"{METRES_PER_DEGREE / 1e6}D"
    east = f"(pmod({lon_b} - {lon_a} + 180000000, 360000000) - 180000000) * cos(radians(({lat_a} + {lat_b}) / 2e6))"
    return f"{east} * {unit_m}, ({lat_b} - {lat_a}) * {unit_m}"
