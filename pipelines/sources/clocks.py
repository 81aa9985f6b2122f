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
    order: int | None = None  # of day and month; None if the sample does not show it
    is_ambiguous: bool = False  # the sample has dates that need the order
    _repeated_hour: dict[tuple[object, int], tuple[int, bool]] = field(default_factory=dict)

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
            if self.order is None and (flags & cells.NEEDS_ORDER).any():  # odd rows in another spelling: no guess
                other_us, _ = cells.times(column, cells.MONTH_FIRST)
                is_clear = (time_us == other_us) | (np.minimum(time_us, other_us) == NO_TIME)
                time_us = np.where(is_clear, np.maximum(time_us, other_us), NO_TIME)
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
            before_us, is_second = self._repeated_hour.get(key, (early[row], False))
            is_second |= 2 * (before_us - early[row]) > late[row] - early[row]
            utc_us[row] = late[row] if is_second else early[row]
            self._repeated_hour[key] = early[row], is_second
        return utc_us


def _checked(time_us: np.ndarray) -> np.ndarray:
    return np.where((time_us >= EARLIEST_US) & (time_us <= LATEST_US), np.rint(time_us), NO_TIME).astype(np.int64)


def infer_clock(sample: pa.Array, name: str, options: SourceOptions) -> Clock:
    if pa.types.is_timestamp(sample.type):
        return Clock(options.timezone)
    order = DATE_ORDERS.index(options.dates) if options.dates else None
    time_us, flags = cells.times(sample, order or cells.DAY_FIRST)
    values = np.sort(cells.numbers(sample))
    values = values[np.isfinite(values)]
    needs_order = flags & cells.NEEDS_ORDER > 0
    is_spelled = (time_us != NO_TIME) | needs_order
    if len(values) and len(values) >= is_spelled.sum() and not _is_compact_date(values[len(values) // 2]):
        return _clock_of_numbers(values, name, options)
    if not is_spelled.any():
        detail = f"The column {name!r} holds no time in a known spelling: give --columns time=NAME."
        raise Refusal(detail, needs_user=True)
    if order is None and needs_order.any():
        order = _infer_order(sample, time_us, needs_order)
    is_relative = bool(2 * (flags & cells.HAS_NO_DATE > 0).sum() > is_spelled.sum())
    return Clock(options.timezone, None, is_relative, order, order is None and bool(needs_order.any()))


def is_time_of_day(sample: pa.Array) -> bool:
    """As 13:05:59, or as 130559: numbers that pass from minute to minute and never end in 60 to 99."""
    if pa.types.is_timestamp(sample.type):
        return False
    if (cells.times(sample, cells.DAY_FIRST)[1] & cells.HAS_NO_DATE).any():
        return True
    values = cells.numbers(sample)
    minutes, seconds = np.divmod(values[np.isfinite(values)], 100)
    return len(np.unique(minutes)) > 1 and bool(((seconds < 60) & (minutes % 100 < 60) & (minutes < 2400)).all())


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
        raise ambiguous_dates(f"dates such as {column[rows[0]].as_py()!r}")


def ambiguous_dates(which: str) -> Refusal:
    return Refusal(f"In {which} the day or the month may come first: give --dates dmy or --dates mdy.", needs_user=True)
