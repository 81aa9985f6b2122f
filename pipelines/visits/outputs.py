"""Rows of `reconstructions` as a file: CSV, Parquet, or a picture of one day."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from worldtrace.pipelines.geo import east_north_m
from worldtrace.pipelines.spreadsheets import FORMULA_START
from worldtrace.schemas.visits import RECONSTRUCTIONS

_PLACES_DRAWN = 12


def write_parquet(parts: Iterable[pa.Table], stream: BinaryIO) -> None:
    with pq.ParquetWriter(stream, RECONSTRUCTIONS.arrow, compression="zstd") as writer:
        for rows in parts:
            writer.write_table(rows)


def write_csv(parts: Iterable[pa.Table], stream: BinaryIO) -> None:
    """A list becomes one cell, with bars between its values."""
    for number, rows in enumerate(parts):
        cells = {name: _cells(column) for name, column in zip(rows.column_names, rows.columns, strict=True)}
        pyarrow.csv.write_csv(pa.table(cells), stream, pyarrow.csv.WriteOptions(include_header=not number))


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        return pc.strftime(column.cast(pa.timestamp("s")), "%Y-%m-%dT%H:%M:%SZ")
    if pa.types.is_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    return pc.replace_substring_regex(column, FORMULA_START, r"'\1") if column.type == pa.string() else column


def draw_day(rows: pa.Table, path: Path) -> None:
    """A timeline of each place's probability beside a map, from the rows of one day."""
    from matplotlib.figure import Figure

    times = rows.to_pylist()
    weights: dict[tuple[str, float, float], np.ndarray] = {}
    for index, row in enumerate(times):
        for place_id, lon, lat, chance in zip(
            *(row[f"top_{name}"] for name in ("place_id", "lon", "lat", "probability")), strict=True
        ):
            weights.setdefault((place_id, lon, lat), np.zeros(len(times)))[index] = chance
    places = sorted(weights, key=lambda place: (weights[place].max() < 1, -weights[place].sum()))
    n_observed = sum(weights[place].max() == 1 for place in places)
    places = places[: max(n_observed + 3, _PLACES_DRAWN)]
    hours = np.array([int(row["local_time"][:2]) + int(row["local_time"][3:]) / 60 for row in times])
    is_observed = rows["is_observed"].to_numpy()

    figure = Figure((13, 5), layout="constrained")
    figure.suptitle(
        f"{times[0]['person_id']} on {times[0]['date']}: black is observed, blue inferred", parse_math=False
    )
    timeline, plane = figure.subplots(1, 2, width_ratios=(2, 1))
    timeline.set(xlim=(0, 24), xticks=range(0, 25, 3), xlabel="local hour; a full bar is a probability of 1")
    timeline.set_yticks(
        -np.arange(len(places)), [f"{n}. {place[0][:26]}" for n, place in enumerate(places, 1)], parse_math=False
    )
    plane.set(xlabel="km east", ylabel="km north")
    plane.set_aspect(1, "datalim")
    for number, place in enumerate(places):
        chances = weights[place]
        timeline.bar(
            hours, 0.9 * chances, 0.46, -number - 0.45 * chances, color=np.where(is_observed, "black", "tab:blue")
        )
        position_km = np.array(east_north_m(*places[0][1:], *place[1:])) / 1000
        plane.scatter(*position_km, 15 + 20 * chances.sum(), "black" if number < n_observed else "tab:blue", alpha=0.6)
        plane.annotate(str(number + 1), position_km, (6, 6), textcoords="offset points")
    if places:
        route = east_north_m(*places[0][1:], rows["lon"].to_numpy(), rows["lat"].to_numpy())
        plane.plot(*np.array(route) / 1000, color="0.7", linewidth=1, zorder=0)
    figure.savefig(path, dpi=110)
