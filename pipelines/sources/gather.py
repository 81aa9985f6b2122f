"""Gathers a table's points, in any order, into a trace per id."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.sources.trace import Trace
from worldtrace.pipelines.sources.values import NO_TIME


@dataclass(frozen=True)
class Fragment:
    """Points of a table that one task does not see whole. `about` holds the fields that its traces share."""

    about: dict[str, Any]
    position: str  # sorts the table's fragments into the order of its rows
    points: pa.Table


def trace_keys(points: pa.Table) -> pa.DictionaryArray | None:
    """Which trace each point belongs to; None if all are one. Trip ids may start again with each person."""
    parts = [points[name].fill_null("") for name in ("person", "id") if name in points.column_names]
    if not parts:
        return None
    keys = pc.binary_join_element_wise(*parts, "\0") if len(parts) > 1 else parts[0]
    return keys.combine_chunks().dictionary_encode()


def gather(batches: Iterable[pa.Table], about: dict[str, Any], most_points: int) -> Iterator[Trace]:
    """An id with over `most_points` is divided, as early as needed to bound the memory."""
    held: list[pa.Table] = []
    n_held, check_at = 0, 2 * most_points
    for batch in batches:
        held.append(batch)
        n_held += len(batch)
        if n_held > max(check_at, 4_000_000):
            points = _concatenate(held)
            keys = trace_keys(points)
            codes = np.zeros(n_held, np.int32) if keys is None else keys.indices.to_numpy()
            is_large = (np.bincount(codes) > most_points)[codes]
            yield from _traces(points.filter(is_large), about, most_points)
            held = [points.filter(~is_large)]
            n_held = len(held[0])
            check_at = 2 * max(n_held, most_points)
    if held:
        yield from _traces(_concatenate(held), about, most_points)


def _concatenate(batches: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(batches, promote_options="default")  # a table's part files may differ in their columns


def _traces(points: pa.Table, about: dict[str, Any], most_points: int) -> Iterator[Trace]:
    if not len(points):
        return
    ends = [0, len(points)]
    if (keys := trace_keys(points)) is not None and len(keys.dictionary) > 1:
        points = points.take(pc.array_sort_indices(keys.indices))
        ends = [0, *np.cumsum(np.bincount(keys.indices.to_numpy())).tolist()]
    time_us, lon, lat = (points[name].to_numpy() for name in ("time_us", "lon", "lat"))
    ele = points["ele"].to_numpy() if "ele" in points.column_names else np.full(len(points), np.nan)
    labels = {name: points[name].combine_chunks() for name in ("mode", "place") if name in points.column_names}
    people, ids = (
        points[name].take(ends[:-1]).to_pylist() if name in points.column_names else [None] * (len(ends) - 1)
        for name in ("person", "id")
    )
    for (start, end), person, source_id in zip(pairwise(ends), people, ids, strict=True):
        order = start + _time_order(time_us[start:end], lon[start:end], lat[start:end])
        for rows in np.array_split(order, -(-len(order) // most_points)) if len(order) > most_points else [order]:
            trace = Trace(time_us[rows], lon[rows], lat[rows], ele[rows], **about)
            trace.source_id = source_id or person or None
            trace.owner = trace.person_id = person or trace.person_id
            if "mode" in labels:
                trace.mode_labels = _mode_periods(trace.time_us, labels["mode"].take(rows))
            if "place" in labels:
                trace.place_id = [place or None for place in labels["place"].take(rows).to_pylist()]
            yield trace


def _time_order(time_us: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """An order that the order of the rows has no part in.

    Fixes that share a time, as ten a second do under whole-second stamps, go by distance from the time before.
    """
    order = np.argsort(time_us, kind="stable")
    ordered_us = time_us[order]
    is_first = np.concatenate(([True], ordered_us[1:] != ordered_us[:-1]))
    if is_first.all():
        return order
    order = np.lexsort((lat, lon, time_us))
    lon, lat, starts, stamp = lon[order], lat[order], np.flatnonzero(is_first), np.cumsum(is_first) - 1
    anchor = starts[np.minimum(np.abs(stamp - 1), len(starts) - 1)]  # the first stamp looks to the second
    with np.errstate(all="ignore"):
        away_m = distance_m(lon[anchor], lat[anchor], lon, lat)
    return order[np.lexsort((np.where(stamp, away_m, -away_m), stamp))]


def _mode_periods(time_us: np.ndarray, modes: pa.Array) -> list[dict[str, Any]]:
    runs = pc.run_end_encode(modes.filter(time_us != NO_TIME))
    time_ms = time_us[time_us != NO_TIME] // 1000
    return [
        {"start_ms": int(time_ms[start]), "end_ms": int(time_ms[end - 1]), "mode": mode.lower()}
        for (start, end), mode in zip(pairwise([0, *runs.run_ends.to_pylist()]), runs.values.to_pylist(), strict=True)
        if mode
    ]
