"""The `roads` table, and the matcher's settings."""

from dataclasses import dataclass

import pyarrow as pa

from worldtrace.schemas.columns import Column, Table


@dataclass(frozen=True)
class MatchSettings:
    """How fixes are put on roads."""

    engine: str = "hmm"


ROADS = Table(
    "roads",
    "One row per tile of the road graph and extract.",
    (
        Column("tile", pa.int64(), "The tile's number.", indexed=True),
        Column("extract", pa.string(), "The extract it came from.", indexed=True),
        Column("digest", pa.int64(), "Hash of the row's roads; traces on a tile are matched again when it changes."),
    ),
    key=("tile", "extract"),
)
