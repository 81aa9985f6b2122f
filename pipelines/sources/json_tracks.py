"""Tracks in JSON: GeoJSON points with a time each, as enviroCar writes, and DeepTTE's lines of Chengdu taxi trips."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from worldtrace.pipelines.sources.archives import Member
from worldtrace.pipelines.sources.columns import find_layout
from worldtrace.pipelines.sources.gather import gather
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.points import PointMaker
from worldtrace.pipelines.sources.trace import Refusal, Trace
from worldtrace.pipelines.sources.values import LATEST_US, NO_TIME
from worldtrace.schemas.reasons import Reason

_MAX_BYTES, _MAX_VALUES = 256 << 20, 20_000_000


def read_traces(member: Member, options: SourceOptions) -> Iterator[Trace | Refusal]:
    head = member.stream.peek(64 << 10)
    is_trip_lines = b'"time_gap"' in head and b'"lngs"' in head
    if not is_trip_lines and not (b'"features"' in head and b'"Point"' in head):
        raise Refusal("It is JSON, but not GeoJSON points.", is_foreign=True)
    text = member.stream.read(_MAX_BYTES + 1)
    if len(text) > _MAX_BYTES or sum(map(text.count, b",[{\n")) > _MAX_VALUES:  # each takes 60 bytes or more
        limits = f"{_MAX_BYTES >> 20} MB or {_MAX_VALUES:,} values"
        raise Refusal(f"It is over {limits} of JSON: convert it to CSV or Parquet.", Reason.OVER_LIMIT)
    try:
        if is_trip_lines:
            yield from [_trip(json.loads(line), member.name) for line in text.splitlines() if line.strip()]
        else:
            yield from _geojson(json.loads(text)["features"], member, options)
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise Refusal("The JSON is cut short or damaged.") from None


def _trip(trip: dict[str, Any], source_file: str) -> Trace:
    lon, lat, seconds = np.array([trip["lngs"], trip["lats"], trip["time_gap"]], float)
    driver = str(trip["driverID"])
    is_time = np.abs(seconds) < LATEST_US / 1e6
    time_us = np.where(is_time, np.rint(np.where(is_time, seconds, 0) * 1e6).astype(np.int64), NO_TIME)
    arrays = time_us, lon, lat, np.full(len(lon), np.nan)
    return Trace(*arrays, source_file, "deeptte", owner=driver, person_id=driver, time_is_relative=True)


def _geojson(features: list[dict[str, Any]], member: Member, options: SourceOptions) -> Iterator[Trace | Refusal]:
    rows = [
        dict(zip(("longitude", "latitude", "ele"), feature["geometry"]["coordinates"], strict=False))
        | feature["properties"]
        for feature in features
        if (feature["geometry"] or {}).get("type") == "Point"
    ]
    try:
        layout = find_layout(tuple(rows[0]), options)
    except Refusal as refusal:  # points with no time are places, not a track
        raise Refusal(refusal.detail, is_foreign=True) from None
    assert layout is not None
    batch = pa.table({str(index): [str(row.get(layout.names[index], "")) for row in rows] for index in layout.used})
    maker = PointMaker(layout, batch)
    maker.refuse_if_order_matters(batch)
    about = {"source_file": member.name, "source_format": "geojson", "time_is_relative": maker.clock.is_relative}
    yield from gather([maker.points(batch)], about, member.budget.limits.max_points_per_trace)
    if n_bad := len(features) - len(rows) + maker.n_bad_rows:
        yield Refusal(f"Features that are no point of a trace: {n_bad:,}.", Reason.BAD_ROWS, member.name, n_bad)
