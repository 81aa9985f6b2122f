"""The columns that Sedona adds to a piece."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from worldtrace.jobs.spark import enable_sedona

_START, _END = "ST_Point(start_lon, start_lat)", "ST_Point(end_lon, end_lat)"


def with_spatial_columns(pieces: DataFrame, h3_resolution: int, outlines: pa.Table | None) -> DataFrame:
    """`h3_cell`, `displacement_m`, and `geohash`, whose order brings nearby pieces together."""
    enable_sedona(pieces.sparkSession)
    if outlines is not None:
        pieces = _with_country_of_outline(pieces, outlines)
    return pieces.withColumns(
        {
            "h3_cell": F.expr(f"ST_H3CellIDs({_START}, {h3_resolution}, false)[0]"),
            "displacement_m": F.expr(f"ST_DistanceSphere({_START}, {_END})"),
            "geohash": F.expr(f"ST_GeoHash({_START}, 6)"),
        }
    )


def _with_country_of_outline(pieces: DataFrame, outlines: pa.Table) -> DataFrame:
    """A start outside every outline, as on a coarsely drawn coast, keeps the country of its nearest place."""
    areas = pieces.sparkSession.createDataFrame(outlines).selectExpr("country", "ST_GeomFromGeoJSON(outline) AS area")
    found = (
        pieces.selectExpr("trajectory_id", f"{_START} AS start")
        .join(F.broadcast(areas), F.expr("ST_Intersects(area, start)"), "inner")
        .groupBy("trajectory_id")
        .agg(F.min("country").alias("outlined"))
    )
    joined = pieces.join(found, "trajectory_id", "left")
    return joined.withColumn("country", F.coalesce("outlined", "country")).drop("outlined")
