"""The one reader of point tables, delimited or Parquet."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from worldtrace.pipelines.sources.archives import WHOLE, Member
from worldtrace.pipelines.sources.clocks import ambiguous_dates
from worldtrace.pipelines.sources.delimited import DelimitedTable
from worldtrace.pipelines.sources.gather import Fragment, gather
from worldtrace.pipelines.sources.options import FORMATS, SourceOptions
from worldtrace.pipelines.sources.parquet import ParquetTable, is_parquet
from worldtrace.pipelines.sources.points import PointMaker
from worldtrace.pipelines.sources.trace import Refusal, Trace
from worldtrace.schemas.reasons import Reason

ROWS_IN_MEMORY = 2_000_000
_PART_FILE = re.compile(r"(?<=[/!])part-\d[^/!]*$")  # one of the files that Spark and its kin write for one table


class PointTable:
    """Opening one reads a sample, and raises `Refusal` for what it leaves unclear."""

    def __init__(self, member: Member, options: SourceOptions) -> None:
        self._member = member
        self._name = _PART_FILE.sub("part-*", member.name)
        self._source = (ParquetTable if is_parquet(member.stream.peek(4)) else DelimitedTable)(member, options)
        self._batches = self._source.batches()
        self._sample = next(filter(len, self._batches), None)
        if self._sample is None:
            raise Refusal("It has no rows.", Reason.NO_TRACK_POINTS)
        try:
            self._maker = PointMaker(self._source.layout, self._sample, self._name != member.name)
        except pa.ArrowException:
            raise Refusal("A column has a type that does not fit its role: check --columns.", needs_user=True) from None

    @property
    def is_settled(self) -> bool:
        """Whether the sample told all, so that shares of the file can be read apart."""
        return not self._maker.clock.is_ambiguous

    def read(self) -> Iterator[Trace | Refusal | Fragment]:
        member = self._member
        is_whole = member.share == WHOLE and self._name == member.name
        held: list[pa.Table] = []
        n_held = n_fragments = 0
        for batch in self._settled_batches():
            held.append(self._maker.points(batch))
            member.budget.charge_points(max(len(batch), len(held[-1])))
            n_held += len(held[-1])
            if n_held >= ROWS_IN_MEMORY:
                yield self._fragment(n_fragments, held)
                held, n_held, n_fragments = [], 0, n_fragments + 1
        is_damaged = member.stream.is_damaged
        if is_whole and not n_fragments:
            about = self._about() | {"damage": "The file is cut short or damaged." if is_damaged else None}
            yield from gather(held, about, member.budget.limits.max_points_per_trace)
        else:
            if held:
                yield self._fragment(n_fragments, held)
            if is_damaged:
                yield member.refusal("The file is cut short or damaged. Its rows up to there were read.")
        if n_bad := self._source.n_bad_rows + self._maker.n_bad_rows:
            part = "" if member.share == WHOLE else f" of part {member.share.index + 1} of {member.share.n_shares}"
            detail = f"Rows{part} with no id, no fix or the wrong number of cells: {n_bad:,}."
            about = {"source_format": self._source.layout.options.format}
            yield Refusal(detail, Reason.BAD_ROWS, member.name, n_bad, about=about)

    def _settled_batches(self) -> Iterator[pa.Table]:
        """Looks ahead for a date that shows whether the day or the month comes first."""
        held: list[pa.Table] = [self._sample] if self._member.share == WHOLE else []
        while not self.is_settled and (batch := next(filter(len, self._batches), None)) is not None:
            held.append(batch)
            if (clock := self._maker.infer_clock(batch)).order is not None:
                self._maker.clock = clock
            elif sum(map(len, held)) > 5 * ROWS_IN_MEMORY:
                raise ambiguous_dates("its first dates")
        for batch in held:
            self._maker.refuse_if_order_matters(batch)
        while held:
            yield held.pop(0)
        yield from self._batches

    def _fragment(self, number: int, points: list[pa.Table]) -> Fragment:
        position = f"{self._member.name.rpartition('/')[2]} {self._member.share.index:06} {number:06}"
        return Fragment(self._about(), position, pa.concat_tables(points))

    def _about(self) -> dict[str, Any]:
        format_name = self._source.layout.options.format
        about = {"source_file": self._name, "source_format": format_name}
        if FORMATS[format_name].is_visits:  # with no column for people, a file is one
            about["person_id"] = PurePosixPath(self._member.path).name.partition(".")[0]
        return about | {"time_is_relative": self._maker.clock.is_relative}
