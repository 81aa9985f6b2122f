"""How tables and columns are declared. Arrow and Spark schemas, expectations and docs derive from these."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

TIMESTAMP = pa.timestamp("us", tz="UTC")


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    doc: str
    nullable: bool = False
    bounds: tuple[float | None, float | None] | None = None  # of an array: its elements
    allowed: tuple[str, ...] | None = None
    pattern: str | None = None
    per_point: bool = False  # an array with `n_points` elements
    indexed: bool = False  # its range goes into the Delta log, so that queries skip files; never a private column


@dataclass(frozen=True)
class Table:
    name: str
    doc: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    row_group_bytes: int = 32 << 20  # in memory; a reader fetches a row group at a time

    @cached_property
    def arrow(self) -> pa.Schema:
        # All nullable: the quality gate enforces `nullable`, with a better message than a writer's.
        return pa.schema(pa.field(column.name, column.type) for column in self.columns)

    def markdown(self) -> str:
        """The columns as a table, for the docs and the data set card."""
        rows = (f"| `{column.name}` | {_type_name(column.type)} | {column.doc} |" for column in self.columns)
        return "\n".join(["| Column | Type | Meaning |", "|---|---|---|", *rows])


def _type_name(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"list of {_type_name(kind.value_type)}"
    if pa.types.is_map(kind):
        return f"map to {_type_name(kind.item_type)}"
    if pa.types.is_struct(kind):
        return f"({', '.join(field.name for field in kind)})"
    return "timestamp" if pa.types.is_timestamp(kind) else str(kind)
