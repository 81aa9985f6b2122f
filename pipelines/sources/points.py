"""Turns a table's cells into points: `time_us`, `lon`, `lat`, and those of `ele`, `id`, `person`, `mode`, `place`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.sources import cells, clocks, coordinates
from worldtrace.pipelines.sources.columns import Layout, plain_name
from worldtrace.pipelines.sources.options import FORMATS
from worldtrace.pipelines.sources.trace import Refusal
from worldtrace.pipelines.sources.values import NO_TIME

_WKT_POINT = r"(?i)POINT[ ZM]*\(\s*(?P<x>\S+)\s+(?P<y>[^\s)]+)"
_WKB_POINT = np.dtype([("kind", "S5"), ("x", "<f8"), ("y", "<f8")])


class PointMaker:
    """Settles from a sample what the columns hold, or refuses the table."""

    def __init__(self, layout: Layout, sample: pa.Table, is_part: bool = False) -> None:
        self._layout, self._format = layout, FORMATS[layout.options.format]
        self._roles = dict(layout.roles)
        self.n_bad_rows = 0
        self._drop_needless_date(sample)
        self.clock = self.infer_clock(sample)
        self._drop_false_labels(sample, is_part)
        if self._format.is_visits and "id" in self._roles:
            self._roles.setdefault("person", self._roles.pop("id"))
        lon, lat, _ = self._positions(sample)
        given = self._label(sample, "lon" if "lon" in self._roles else "point") if np.isnan(lon + lat).all() else []
        if len(lon) and len(given) and pc.any(pc.match_substring_regex(given, r"\d")).as_py():
            raise Refusal("No row has a position that can be read: check --columns.", needs_user=True)
        coordinates.check_axes(lon, lat)

    def _time_cells(self, batch: pa.Table) -> pa.Array:
        *dates, clock = (batch[str(index)].combine_chunks() for index in self._roles["time"])
        if not dates:
            return clock
        padded = pc.utf8_lpad(_trimmed(clock), 6, "0")  # 90559 is 09:05:59
        clock = pc.if_else(pc.utf8_is_digit(padded), padded, _trimmed(clock))
        return pc.binary_join_element_wise(*map(_trimmed, dates), clock, " ")

    def infer_clock(self, sample: pa.Table) -> clocks.Clock:
        name = " + ".join(self._layout.names[index] for index in self._roles["time"])
        return clocks.infer_clock(self._time_cells(sample), name, self._layout.options)

    def refuse_if_order_matters(self, batch: pa.Table) -> None:
        if self.clock.is_ambiguous:
            clocks.refuse_if_order_matters(self._time_cells(batch))

    def points(self, batch: pa.Table) -> pa.Table:
        labels = {role: self._label(batch, role) for role in self._roles if role in ("id", "person", "mode", "place")}
        key = labels.get("id", labels.get("person"))
        columns: dict[str, Any] = {"time_us": self.clock.convert(self._time_cells(batch), key), **labels}
        if "ele" in self._roles:
            ele = cells.numbers(self._cells(batch, "ele"))
            columns["ele"] = np.where(ele == self._format.missing_ele, np.nan, ele * self._format.metres_per_ele)
        lon, lat, rows = self._positions(batch)
        points = pa.table(columns)
        if rows is not None:
            self.n_bad_rows += len(batch) - len(np.unique(rows))
            points = points.take(rows)
            start_us = points["time_us"].to_numpy()
            offset_us = (np.arange(len(rows)) - np.searchsorted(rows, rows)) * self._format.polyline_step_s * 10**6
            points = points.set_column(0, "time_us", [np.where(start_us == NO_TIME, NO_TIME, start_us + offset_us)])
        points = points.append_column("lon", [lon]).append_column("lat", [lat])

        # A row with neither a time nor a position is a repeated header, a total or a note, and no fix of any trace.
        is_bad = (points["time_us"].to_numpy() == NO_TIME) & ~coordinates.is_on_globe(lon, lat)
        if key is not None:
            is_bad |= pc.binary_length(points["id" if "id" in labels else "person"]).to_numpy() == 0
        if not is_bad.any():
            return points
        if rows is None:
            bad = batch.filter(is_bad).columns
            self.n_bad_rows += int(np.any([pc.binary_length(_trimmed(column)) for column in bad], axis=0).sum())
        else:
            self.n_bad_rows += int(is_bad.sum())
        return points.filter(~is_bad)

    def _cells(self, batch: pa.Table, role: str) -> pa.Array:
        parts = [batch[str(index)].combine_chunks() for index in self._roles[role]]
        return pc.binary_join_element_wise(*map(cells.as_text, parts), "/") if len(parts) > 1 else parts[0]

    def _label(self, batch: pa.Table, role: str) -> pa.Array:
        return _trimmed(self._cells(batch, role))

    def _positions(self, batch: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """In WGS84; and, where a row holds many, the row of each."""
        rows = None
        if "point" not in self._roles:
            x, y = (cells.numbers(self._cells(batch, role)) for role in ("lon", "lat"))
        elif self._format.polyline_step_s:
            pairs = pc.split_pattern(pc.utf8_trim(self._cells(batch, "point"), "[] "), "[")
            is_pair = pc.binary_length(pairs.flatten()).to_numpy() > 0
            rows = pc.list_parent_indices(pairs).to_numpy()[is_pair]
            x, y = _extract(pairs.flatten().filter(is_pair), r"(?P<x>[^,]*),(?P<y>[^\]]*)")
        elif pa.types.is_binary((column := self._cells(batch, "point")).type) or column.type == pa.large_binary():
            x, y = _wkb_points(column)
        else:
            x, y = _extract(column, _WKT_POINT)
        return *coordinates.to_wgs84(x, y, self._layout.options.crs), rows

    def _drop_needless_date(self, sample: pa.Table) -> None:
        """A date column was paired with the time by its name alone. The time may be whole without it."""
        if len(self._roles["time"]) == 2 and "time" not in self._layout.options.chosen_columns:
            clock = sample[str(self._roles["time"][1])].combine_chunks()
            if not clocks.is_time_of_day(clock):
                self._roles["time"] = self._roles["time"][1:]

    def _drop_false_labels(self, sample: pa.Table, is_part: bool) -> None:
        """A column found by its name may be empty, and one named `id` may number the rows."""
        if "id" not in self._roles or "id" in self._layout.options.chosen_columns or self._format.polyline_step_s:
            return
        ids = self._label(sample, "id")
        numbers_rows = (
            plain_name(self._layout.name_of("id")) == "id"
            and len(ids.unique()) >= len(ids) - 1 > (1000 if is_part else 2)  # a small part may hold each id once
            and 20 * len(self._time_cells(sample).unique()) > len(ids)
        )
        if numbers_rows or not pc.max(pc.binary_length(ids)).as_py():
            self._roles = {role: found for role, found in self._roles.items() if found != self._roles["id"]}


def _trimmed(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if pa.types.is_binary(column.type) or pa.types.is_fixed_size_binary(column.type):
        column = pa.array([value and value.hex() for value in column.to_pylist()], pa.string())
    return pc.ascii_trim_whitespace(cells.as_text(column)).fill_null("")


def _extract(column: pa.Array, pattern: str) -> tuple[np.ndarray, np.ndarray]:
    x, y = pc.extract_regex(column, pattern).flatten()
    return cells.numbers(x), cells.numbers(y)


def _wkb_points(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    is_point = pc.match_substring_regex(column, "^\x01(\x01\0|\xe9\x03)\0\0(?s:.{16})").fill_null(False)
    packed = pc.binary_slice(column.filter(is_point), 0, _WKB_POINT.itemsize).cast(pa.binary(_WKB_POINT.itemsize))
    found = np.frombuffer(packed.buffers()[1] or b"", _WKB_POINT, len(packed))
    x, y = np.full((2, len(column)), np.nan)
    rows = is_point.to_numpy(zero_copy_only=False)
    x[rows], y[rows] = found["x"], found["y"]
    return x, y
