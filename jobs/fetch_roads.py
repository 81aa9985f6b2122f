"""Finds the smallest extracts that cover a lake's unmapped traces, and downloads them for `roads` to import."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.fs as pafs
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from worldtrace.jobs.frames import read_files
from worldtrace.jobs.lock import writer_lock
from worldtrace.jobs.spark import enable_sedona
from worldtrace.pipelines import storage
from worldtrace.pipelines.cache import cache_folder
from worldtrace.pipelines.geofabrik import Geofabrik, Region, choose
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.roads.identity import region_of
from worldtrace.pipelines.roads.tiles import E7, column_and_row, tile_number
from worldtrace.schemas.columns import Table
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.ledger import PROCESSED, REJECTIONS
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.roads import ROADS
from worldtrace.schemas.traces import TRACES

_CELL_E7 = E7 // 200  # about 500 m, which is finer than the margins of the outlines


@contextmanager
def fetched_extracts(spark: SparkSession, lake: Lake, index_url: str, max_gb: float) -> Iterator[list[str]]:
    """Verified extracts, inside the lake so that executors can read them. They go once the block has imported them."""
    if not max_gb >= 0:
        raise UserError("--max-download-gb must be zero or more")
    lake.delta(TRACES.name)
    with writer_lock(lake.url):
        urls = _fetch(spark, lake, index_url, max_gb * 1e9)
    yield urls
    for url in urls:
        storage.delete(url)


def _fetch(spark: SparkSession, lake: Lake, index_url: str, max_bytes: float) -> list[str]:
    unmapped = _read(spark, lake, REJECTIONS).where(F.col("reason") == Reason.NO_MAP.code).select("trace_id")
    if unmapped.isEmpty():
        print("No trace is waiting for roads")
        return []
    geofabrik = Geofabrik()
    regions = geofabrik.regions(index_url)
    coverage = _coverage(spark, _sample_points(spark, lake, unmapped), regions.values())
    if n_outside := coverage.pop((), 0):
        print(f"{n_outside:,} traces run outside every extract of the index")
    # Where an extract is in the lake already, another will not help.
    imported = {region_of(row.extract) for row in _read(spark, lake, ROADS).select("extract").distinct().collect()}
    needs = {names: count for names, count in coverage.items() if imported.isdisjoint(names)}
    sizes = {name: geofabrik.size_bytes(regions[name]) for name in sorted({names[0] for names in needs})}
    chosen = choose(needs, sizes, max_bytes)
    print(f"To download: {_with_sizes(chosen, sizes)}" if chosen else "Nothing to download", flush=True)
    if left_out := {names[0] for names in needs if set(chosen).isdisjoint(names)}:
        print(f"warning: left out by --max-download-gb: {_with_sizes(sorted(left_out), sizes)}", file=sys.stderr)
    urls, errors = [], []
    for name in chosen:
        try:
            urls.append(download_into(lake, geofabrik, regions[name], sizes[name]))
        except UserError as error:
            errors.append(str(error))
    if errors and not urls:
        raise UserError("; ".join(errors))
    for message in errors:
        print(f"warning: {message}; the next run tries again", file=sys.stderr)
    return urls


def _read(spark: SparkSession, lake: Lake, table: Table) -> DataFrame:
    return read_files(spark, lake, table, lake.snapshot(table.name).files)


def _sample_points(spark: SparkSession, lake: Lake, trace_ids: DataFrame) -> DataFrame:
    """A fix per trace and cell. Tiles would be too coarse: one that straddles a border lies in no country."""
    tiles = _read(spark, lake, PROCESSED).join(trace_ids, "trace_id", "semi").select("trace_id", "tiles")
    step = "greatest(1, least(20, int(n_points / 100)))"
    sample = F.expr(f"transform(sequence(0, n_points - 1, {step}), i -> struct(lon_e7[i] lon_e7, lat_e7[i] lat_e7))")
    fixes = (
        _read(spark, lake, TRACES)
        .where(F.col("n_points") > 0)
        .select("trace_id", sample.alias("sample"))
        .join(tiles, "trace_id", "inner")
        .select("trace_id", "tiles", F.inline("sample"))
        .dropna()
        .withColumn("cell", F.struct(F.floor(F.col("lon_e7") / _CELL_E7), F.floor(F.col("lat_e7") / _CELL_E7)))
        .dropDuplicates(["trace_id", "cell"])
    )

    @F.arrow_udf("long")  # type: ignore[call-overload]
    def tile_of(lon_e7: pa.Array, lat_e7: pa.Array) -> pa.Array:
        return pa.array(tile_number(*column_and_row(*(values.cast("int64").to_numpy() for values in (lon_e7, lat_e7)))))

    # A stray fix, which cleaning dropped, is in none of the trace's tiles and must not fetch a country.
    return fixes.where(F.array_contains("tiles", tile_of("lon_e7", "lat_e7"))).select("trace_id", "lon_e7", "lat_e7")


def _coverage(spark: SparkSession, points: DataFrame, regions: Iterable[Region]) -> dict[tuple[str, ...], int]:
    """The number of traces by the regions that cover one of their points, smallest first."""
    enable_sedona(spark)
    index = spark.createDataFrame(pa.Table.from_pylist([vars(region) for region in regions]))
    outlines = index.selectExpr("name", "ST_GeomFromGeoJSON(outline) outline").withColumn(
        "area", F.expr("ST_Area(outline)")
    )
    rows = (
        points.withColumn("point", F.expr(f"ST_SetSRID(ST_Point(lon_e7 / {E7}, lat_e7 / {E7}), 4326)"))
        .join(F.broadcast(outlines), F.expr("ST_Intersects(outline, point)"), "left")
        .groupBy("trace_id", "lon_e7", "lat_e7")
        .agg(F.expr("sort_array(collect_list(struct(area, name)) FILTER (WHERE name IS NOT NULL)).name names"))
        .groupBy("names")
        .agg(F.count_distinct("trace_id"))
        .collect()
    )
    return {tuple(names): count for names, count in rows}


def download_into(lake: Lake, geofabrik: Geofabrik, region: Region, size_bytes: int) -> str:
    folder = f"{lake.url}/_extracts"
    url = f"{folder}/{region.name}.osm.pbf"
    if storage.exists(url):  # verified by a run that did not get to import it
        return url
    storage.make_folder(folder)
    partial = Path(cache_folder("downloads") if storage.is_s3(url) else folder, f"{region.name}.partial")
    geofabrik.download(region, size_bytes, partial)
    if storage.is_s3(url):
        filesystem, path = storage.resolve(url)
        pafs.copy_files(str(partial), path, destination_filesystem=filesystem)
        partial.unlink()
    else:
        partial.rename(url)
    return url


def _with_sizes(names: list[str], sizes: dict[str, int]) -> str:
    each = ", ".join(f"{name} {sizes[name] / 1e6:,.1f}" for name in names)
    return f"{sum(sizes[name] for name in names) / 1e6:,.1f} MB ({each})"
