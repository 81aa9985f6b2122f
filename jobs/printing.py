"""A query's result as lines of text."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from worldtrace.pipelines.spreadsheets import FORMULA_START

TABLE_ROWS, TABLE_CELL_CHARS = 100, 100
_TIME_FORMAT = "yyyy-MM-dd'T'HH:mm:ss[.SSS]'Z'"


def table_lines(result: DataFrame) -> Iterator[str]:
    """The first rows, aligned for reading."""
    cells = _numbered(result).limit(TABLE_ROWS + 1)
    rows = cells.select(*(F.left(_as_text(field), F.lit(TABLE_CELL_CHARS + 1)) for field in cells.schema)).collect()
    shown = [list(map(_printable, row)) for row in (result.columns, *rows[:TABLE_ROWS])]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    aligners = [str.rjust if isinstance(field.dataType, T.NumericType) else str.ljust for field in cells.schema]
    for row in (shown[0], ["-" * width for width in widths], *shown[1:]):
        yield "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)).rstrip()
    if len(rows) > TABLE_ROWS:
        yield f"(the first {TABLE_ROWS} rows; --format csv gives all)"


def csv_lines(result: DataFrame) -> Iterator[str]:
    cells = _numbered(result)
    header = io.StringIO()
    csv.writer(header).writerow(result.columns)
    yield header.getvalue().removesuffix("\r\n")
    yield from _stream(cells, F.concat_ws(",", *map(_csv_cell, cells.schema)))


def json_lines(result: DataFrame) -> Iterator[str]:
    cells = _numbered(result)
    values = (_without_geometry(field).alias(name) for field, name in zip(cells.schema, result.columns, strict=True))
    return _stream(cells, F.to_json(F.struct(*values), {"ignoreNullFields": "false", "timestampFormat": _TIME_FORMAT}))


def _stream(cells: DataFrame, line: Column) -> Iterator[str]:
    return (row[0] for row in cells.select(line).toLocalIterator(prefetchPartitions=True))


def use_small_partitions(spark: SparkSession) -> None:
    """A streamed result passes through the driver a partition at a time, and `points` is 20 times its files' size."""
    spark.conf.set("spark.sql.files.maxPartitionBytes", "8m")
    spark.conf.set("spark.sql.adaptive.coalescePartitions.initialPartitionNum", "200")
    spark.conf.set("spark.sql.adaptive.advisoryPartitionSizeInBytes", "16m")


def _numbered(result: DataFrame) -> DataFrame:
    """A result's own names may repeat, or hold dots and quotes."""
    return result.toDF(*(f"c{index}" for index in range(len(result.columns))))


def _without_geometry(field: T.StructField) -> Column:
    is_geometry = isinstance(field.dataType, T.UserDefinedType)
    return F.expr(f"ST_AsText({field.name})") if is_geometry else F.col(field.name)


def _as_text(field: T.StructField) -> Column:
    value = _without_geometry(field)
    if isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType):
        return F.to_json(value)
    if isinstance(field.dataType, T.TimestampType):
        return F.replace(F.date_format(value, _TIME_FORMAT), F.lit(".000Z"), F.lit("Z"))
    return F.hex(value) if isinstance(field.dataType, T.BinaryType) else value.cast("string")


def _csv_cell(field: T.StructField) -> Column:
    text = _as_text(field)
    if isinstance(field.dataType, T.StringType):
        text = F.regexp_replace(text, FORMULA_START, "'$1")
    if not isinstance(field.dataType, T.NumericType | T.BooleanType | T.TimestampType):
        quoted = F.concat(F.lit('"'), F.replace(text, F.lit('"'), F.lit('""')), F.lit('"'))
        text = F.when(text.rlike('[",\r\n]'), quoted).otherwise(text)
    return F.coalesce(text, F.lit(""))


def _printable(cell: Any) -> str:
    text = "NULL" if cell is None else "".join(char if char.isprintable() else " " for char in cell)
    return text if len(text) <= TABLE_CELL_CHARS else f"{text[: TABLE_CELL_CHARS - 1]}…"
