"""Counts what a lake holds, a row group at a time, so that memory does not grow with it. No private column is read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.lake import Lake, Snapshot

CELLS_PER_DEGREE = 2
# Column: title, factor to the title's unit, and the edges of its bars.
DISTRIBUTIONS = {
    "n_points": ("Duration, minutes", 1 / 60, np.linspace(0, 30, 31)),
    "length_m": ("Length, km", 1 / 1000, np.linspace(0, 30, 31)),
    "mean_speed_mps": ("Mean speed, km/h", 3.6, np.linspace(0, 120, 25)),
    "mean_offset_m": ("Mean distance to the match, m", 1, np.linspace(0, 25, 26)),
}
_COLUMNS = [*DISTRIBUTIONS, "n_observed", "country", "place", "split", "curated", "start_time", "clock"]


@dataclass
class Survey:
    trajectories: Snapshot
    totals: Counter[str] = field(default_factory=Counter)
    countries: Counter[str] = field(default_factory=Counter)
    places: Counter[tuple[str, str]] = field(default_factory=Counter)
    splits: Counter[str] = field(default_factory=Counter)
    fixes_dropped: Counter[str] = field(default_factory=Counter)
    rejections: Counter[str] = field(default_factory=Counter)
    period: list[datetime] = field(default_factory=list)  # earliest and latest trusted date
    bars: dict[str, np.ndarray] = field(default_factory=dict)
    density: np.ndarray = field(default_factory=lambda: np.zeros((180 * CELLS_PER_DEGREE, 360 * CELLS_PER_DEGREE)))
    runs: list[dict[str, Any]] = field(default_factory=list)  # newest first


def row_groups(lake: Lake, snapshot: Snapshot, columns: list[str]) -> Iterator[pa.Table]:
    for file in snapshot.files:
        with lake.open(file) as source:
            yield from (source.read_row_group(group, columns) for group in range(source.num_row_groups))


def survey(lake: Lake) -> Survey:
    found = Survey(lake.snapshot("trajectories"))
    for rows in row_groups(lake, found.trajectories, [*_COLUMNS, "min_lon", "min_lat"]):
        _add_trajectories(found, rows)
    for rows in row_groups(lake, lake.snapshot("traces"), ["n_points", "segment_starts"]):
        is_recording = pc.list_value_length(rows["segment_starts"]).to_numpy() > 0
        found.totals.update(traces=int(is_recording.sum()), fixes=pc.sum(rows["n_points"]).as_py())
    for rows in row_groups(lake, lake.snapshot("rejections"), ["reason", "n_points"]):
        for group in rows.group_by("reason").aggregate([("n_points", "sum"), ([], "count_all")]).to_pylist():
            found.fixes_dropped[group["reason"]] += group["n_points_sum"]
            found.rejections[group["reason"]] += group["count_all"]
    for rows in row_groups(lake, lake.snapshot("runs"), ["job", "status", "started_at", "seconds", "quality"]):
        found.runs += rows.to_pylist(maps_as_pydicts="strict")
    found.runs.sort(key=lambda run: run["started_at"], reverse=True)
    return found


def _add_trajectories(found: Survey, rows: pa.Table) -> None:
    found.totals["trajectories"] += rows.num_rows
    for name in ("n_points", "n_observed", "length_m", "mean_speed_mps", "curated"):
        found.totals[name] += pc.sum(rows[name]).as_py()
    found.countries.update(rows["country"].to_pylist())
    found.splits.update(rows["split"].to_pylist())
    found.places.update(zip(rows["place"].to_pylist(), rows["country"].to_pylist(), strict=True))
    dated = rows.filter(pc.field("clock").isin(["utc", "rollover_shifted"]))["start_time"]
    if len(dated):
        times = [*found.period, *pc.min_max(dated).as_py().values()]
        found.period = [min(times), max(times)]
    for name, (_, factor, edges) in DISTRIBUTIONS.items():
        values = rows[name].drop_null().to_numpy() * factor
        found.bars[name] = found.bars.get(name, 0) + np.histogram(np.minimum(values, edges[-1]), edges)[0]
    lat, lon = rows["min_lat"].to_numpy(), rows["min_lon"].to_numpy()
    found.density += np.histogram2d(lat, lon, found.density.shape, [(-90, 90), (-180, 180)])[0]
