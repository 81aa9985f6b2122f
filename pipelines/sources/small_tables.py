"""Reads a table that fits in memory, such as one of people or labels, from CSV or Parquet."""

import csv
import io
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from worldtrace.pipelines import storage
from worldtrace.pipelines.sources import archives, streams
from worldtrace.pipelines.sources.columns import plain_name
from worldtrace.pipelines.sources.parquet import is_parquet
from worldtrace.pipelines.sources.trace import Refusal
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.traces import Limits

_HEAD_ROWS = 50

NumberedRows = Iterator[tuple[int, dict[str, str]]]


def read_fields(
    location: str, find_fields: Callable[[list[str]], dict[str, int]], needs: str
) -> tuple[list[str], NumberedRows]:
    """The fields found, and each row's number and cells.

    `find_fields` gives each field's column among a row's plain names, or nothing if that row is not the header.
    """
    for rows in _readings(location):
        for number, header in enumerate(rows[:_HEAD_ROWS]):
            if columns := find_fields(list(map(plain_name, header))):
                return list(columns), _below(rows, number, columns)
    raise UserError(f"{location} needs a header with {needs}")


def _below(rows: list[list[str]], header: int, columns: dict[str, int]) -> NumberedRows:
    for number, row in enumerate(rows[header + 1 :], header + 2):
        if row != rows[header]:
            yield number, {field: row[index].strip() if index < len(row) else "" for field, index in columns.items()}


def _readings(location: str) -> Iterator[list[list[str]]]:
    """The file's cells, under each separator that it may have."""
    try:
        with archives.opened(storage.normalize(location), Limits()) as file:
            member = next(archives.unpack(file))
            if isinstance(member, Refusal):
                raise member
            content = b"".join(streams.as_utf8(member.stream))
        if is_parquet(content):
            table = pq.read_table(pa.BufferReader(content))
            rows = zip(*(column.cast(pa.string()).fill_null("").to_pylist() for column in table.columns), strict=True)
            yield [table.column_names, *map(list, rows)]
            return
        text = content.decode("utf-8-sig", "backslashreplace").replace("\0", "")  # as the ids in `traces` were
        for separator in ",;\t| ":
            yield list(csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True))
    except FileNotFoundError:
        raise UserError(f"there is no file {location}") from None
    except Refusal, StopIteration, csv.Error, pa.ArrowException:
        raise UserError(f"{location} is not a CSV or Parquet table") from None
