"""Read access to a lake: pinned versions of its Delta tables, and their files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from worldtrace.pipelines import storage
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.tables import LAKE_FORMAT_PROPERTY, LAKE_FORMAT_VERSION, TABLES

if TYPE_CHECKING:
    from deltalake import DeltaTable


@dataclass(frozen=True)
class DataFile:
    """A Parquet file of a table, published or not."""

    table: str
    name: str
    size_bytes: int
    n_rows: int
    stats: str = ""  # Delta's JSON; known only for a file that is about to be published


@dataclass(frozen=True)
class Snapshot:
    version: int
    files: tuple[DataFile, ...]


class Lake:
    """A folder or URL of Delta tables. Cheap to make and to send to an executor."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.url = storage.normalize(location)
        if file := next(filter(Path.is_file, (Path(self.url), *Path(self.url).parents)), None):
            raise UserError(f"{file} is a file; a lake is a folder")

    def table_url(self, table: str) -> str:
        return f"{self.url}/{table}"

    def file_url(self, file: DataFile) -> str:
        return f"{self.url}/{file.table}/{file.name}"

    def has_table(self, table: str) -> bool:
        return any(info.extension == "json" for info in storage.list_files(f"{self.table_url(table)}/_delta_log"))

    def has_rows(self, table: str) -> bool:
        return self.has_table(table) and bool(self.snapshot(table).files)

    def delta(self, table: str, version: int | None = None) -> DeltaTable:
        from deltalake import DeltaTable  # a third of a second that executors never need
        from deltalake.exceptions import DeltaError

        if not self.has_table(table):
            raise UserError(f"{self.url} is not a lake: it has no {table} table. `worldtrace build` makes one")
        url = self.table_url(table)
        delta = DeltaTable(url, storage_options=storage.delta_options(url))
        found = int(delta.metadata().configuration.get(LAKE_FORMAT_PROPERTY, 0))
        if not found:
            raise UserError(f"{url} is a Delta table that WorldTrace did not write")
        if found > LAKE_FORMAT_VERSION:
            raise UserError(f"{url} has format {found}, and this WorldTrace reads up to {LAKE_FORMAT_VERSION}: upgrade")
        if version is not None:
            if not 0 <= version <= delta.version():
                raise UserError(f"{table} has no version {version}; its latest is {delta.version()}")
            try:
                delta.load_as_version(version)
            except DeltaError:
                raise UserError(f"version {version} of {table} is gone, after `forget` or `maintain`") from None
        return delta

    def snapshot(self, table: str, version: int | None = None) -> Snapshot:
        """The files of a table's latest or given version, by name."""
        delta = self.delta(table, version)
        actions = pa.table(delta.get_add_actions()).sort_by("path")
        columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
        return Snapshot(delta.version(), tuple(DataFile(table, *values) for values in zip(*columns, strict=True)))

    def file_ranges(self, table: str, version: int | None = None) -> pa.Table:
        """Each file's `path`, with `min.COLUMN` and `max.COLUMN` for the table's indexed columns."""
        actions = pa.table(self.delta(table, version).get_add_actions(flatten=True))
        indexed = (column.name for column in TABLES[table].columns if column.indexed)
        return actions.select(["path", *(f"{end}.{name}" for name in indexed for end in ("min", "max"))])

    def open(self, file: DataFile) -> pq.ParquetFile:
        filesystem, path = storage.resolve(self.file_url(file))
        return pq.ParquetFile(path, filesystem=filesystem)
