"""A lake's files as Spark data frames."""

from collections.abc import Iterable

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.columns import Table


def read_files(spark: SparkSession, lake: Lake, table: Table, files: Iterable[DataFile]) -> DataFrame:
    """The rows of those files that belong to the table, with `file_name` and `row_index` saying where each is."""
    schema = from_arrow_schema(table.arrow)
    urls = [lake.file_url(file) for file in files if file.table == table.name]
    if not urls:
        columns = (F.lit(None).cast(field.dataType).alias(field.name) for field in schema)
        nowhere = F.lit("").alias("file_name"), F.col("id").alias("row_index")
        return spark.range(1).where(F.lit(False)).select(*columns, *nowhere)
    # Spark expands wildcards even in a list of files.
    literal = [url.translate({ord(mark): f"\\{mark}" for mark in "\\*?[]{}"}) for url in urls]
    return spark.read.schema(schema).parquet(*literal).select("*", "_metadata.file_name", "_metadata.row_index")


def group_by_file(rows: DataFrame) -> DataFrame:
    """Which rows of which files, so that tasks can read them with Arrow and no fix passes through the JVM."""
    return rows.groupBy("file_name").agg(F.collect_set("row_index").alias("row_indexes"))
