"""Decides from a sample what a table's times mean, and converts them to UTC."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.sources import cells
from worldtrace.pipelines.sources.options import DATE_ORDERS, SourceOptions
from worldtrace.pipelines.sources.trace import Refusal
from worldtrace.pipelines.sources.values import EARLIEST_US, LATEST_US, NO_TIME

_DAY_US = 86_400_000_000
_SPREADSHEET_DAYS_TO_1970 = 25_569


@dataclass
class Clock:
    timezone: str | None = None
    unit_us: float | None = None  # of a column of numbers
    is_relative: bool = False
    order: int | None = cells.DAY_FIRST  # None while the sample's dates read both ways
    _latest_in_repeated_hour: dict[tuple[object, int], int] = field(default_factory=dict)

    def convert(self, column: pa.Array, ids: pa.Array | None = None) -> np.ndarray:
        """Unix microseconds, or `NO_TIME`."""
        if pa.types.is_timestamp(column.type):
            per_unit_us = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}[column.type.unit]
            time_us = _checked(cells.numbers(column.cast(pa.int64())) * per_unit_us)
            is_local = np.full(len(column), column.type.tz is None)
        elif self.unit_us == _DAY_US:
            time_us = _checked(np.round((cells.numbers(column) - _SPREADSHEET_DAYS_TO_1970) * _DAY_US, -4))
            is_local = np.ones(len(column), bool)
        elif self.unit_us:
            return _checked(cells.numbers(column) * self.unit_us)
        else:
            time_us, flags = cells.times(column, self.order or cells.DAY_FIRST)
            time_us[(flags & cells.HAS_NO_DATE > 0) != self.is_relative] = NO_TIME
            is_local = flags & (cells.HAS_ZONE | cells.HAS_NO_DATE) == 0
        if self.timezone:
            rows = np.flatnonzero(is_local & (time_us != NO_TIME))
            time_us[rows] = self._to_utc(time_us[rows], ids and ids.take(rows))
        return time_us

    def _to_utc(self, local_us: np.ndarray, ids: pa.Array | None) -> np.ndarray:
        local = pa.array(local_us, pa.timestamp("us"))
        early, late = (
            pc.assume_timezone(local, self.timezone, ambiguous=side, nonexistent="latest").cast(pa.int64()).to_numpy()
            for side in ("earliest", "latest")
        )
        utc_us = early.copy()
        # When summer time ends an hour comes twice. A trace is in the second once its clock has stepped back.
        for row in np.flatnonzero(early != late):
            key = ids and ids[row].as_py(), early[row] // _DAY_US
            latest_us = self._latest_in_repeated_hour.get(key, early[row])
            if abs(late[row] - latest_us) < abs(early[row] - latest_us):
                utc_us[row] = late[row]
            self._latest_in_repeated_hour[key] = utc_us[row]
        return utc_us


def _checked(time_us: np.ndarray) -> np.ndarray:
    return np.where((time_us >= EARLIEST_US) & (time_us <= LATEST_US), np.rint(time_us), NO_TIME).astype(np.int64)


def infer_clock(sample: pa.Array, name: str, options: SourceOptions) -> Clock:
    if pa.types.is_timestamp(sample.type):
        return Clock(options.timezone)
    order: int | None = DATE_ORDERS.index(options.dates or "dmy")
    time_us, flags = cells.times(sample, order or cells.DAY_FIRST)
    values = np.sort(cells.numbers(sample))
    values = values[np.isfinite(values)]
    is_spelled = (time_us != NO_TIME) | (flags & cells.NEEDS_ORDER > 0)
    if len(values) and len(values) >= is_spelled.sum() and not _is_compact_date(values[len(values) // 2]):
        return _clock_of_numbers(values, name, options)
    if not is_spelled.any():
        detail = f"The column {name!r} holds no time in a known spelling: give --columns time=NAME."
        raise Refusal(detail, needs_user=True)
    if options.dates is None and (flags & cells.NEEDS_ORDER).any():
        order = _infer_order(sample, time_us, flags & cells.NEEDS_ORDER > 0)
    return Clock(options.timezone, None, bool(2 * (flags & cells.HAS_NO_DATE > 0).sum() > is_spelled.sum()), order)


def _is_compact_date(value: float) -> bool:
    """20240131235959, which as Unix milliseconds would lie after the year 2500."""
    return 19e12 < value < 21e12


def _clock_of_numbers(values: np.ndarray, name: str, options: SourceOptions) -> Clock:
    typical = values[len(values) // 2]
    for from_value, unit_us in ((1e17, 1e-3), (1e14, 1), (1e11, 1e3), (1e8, 1e6)):
        if typical >= from_value:
            return Clock(unit_us=unit_us)
    steps = np.diff(np.unique(values))
    if 30_000 < typical < 60_000 and ("date" in name.lower() or (len(steps) and np.median(steps) < 0.0009)):
        return Clock(options.timezone, _DAY_US)
    is_in_ms = re.search(r"(?i:(?<![a-z])ms\b|milli)|Ms\b", name)
    return Clock(unit_us=1e3 if is_in_ms else 1e6, is_relative=True)


def _infer_order(sample: pa.Array, day_first_us: np.ndarray, needs_order: np.ndarray) -> int | None:
    month_first_us, _ = cells.times(sample, cells.MONTH_FIRST)
    lead = (day_first_us != NO_TIME).sum() - (month_first_us != NO_TIME).sum()
    if abs(lead) <= 0.01 * needs_order.sum():  # a garbled row or two prove nothing
        return None
    return cells.DAY_FIRST if lead > 0 else cells.MONTH_FIRST


def refuse_if_order_matters(column: pa.Array) -> None:
    day_first_us, month_first_us = (cells.times(column, order)[0] for order in (cells.DAY_FIRST, cells.MONTH_FIRST))
    if len(rows := np.flatnonzero((day_first_us != month_first_us) & (day_first_us != NO_TIME))):
        example = column[rows[0]].as_py()
        detail = f"In dates such as {example!r} the day or the month may come first: give --dates dmy or --dates mdy."
        raise Refusal(detail, needs_user=True)
