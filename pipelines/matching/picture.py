"""A picture of raw traces against their matches."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from worldtrace.pipelines.geo import east_north_m
from worldtrace.pipelines.matching.outputs import CREDIT
from worldtrace.pipelines.matching.recordings import MatchedTrace
from worldtrace.pipelines.roads.road_set import RoadSet
from worldtrace.pipelines.roads.tiles import E7


def draw_match(
    axes: Axes,
    raw_lon: np.ndarray,
    raw_lat: np.ndarray,
    is_matched: np.ndarray,
    route_lines: Sequence[np.ndarray],
    tiles: Iterable[RoadSet],
) -> None:
    """One panel, in metres. The view is that of the routes, of which there must be one, so no wild fix shrinks it."""
    centre = route_lines[0][0]

    def project(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return np.c_[east_north_m(centre[0], centre[1], lon, centre[1])[0], east_north_m(0, centre[1], 0, lat)[1]]

    routes = [project(*line.T) for line in route_lines]
    low, high = np.concatenate(routes).min(axis=0), np.concatenate(routes).max(axis=0)
    half_side_m = 0.55 * (high - low).max() + 100
    low, high = (low + high) / 2 - half_side_m, (low + high) / 2 + half_side_m
    axes.set(aspect=1, xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    for roads in tiles:
        nodes = project(roads.nodes["lon_e7"].to_numpy() / E7, roads.nodes["lat_e7"].to_numpy() / E7)
        if (nodes.min(axis=0) < high).all() and (nodes.max(axis=0) > low).all():
            ways = np.insert(nodes, np.cumsum(roads.ways["n_nodes"].to_numpy()), np.nan, axis=0)
            axes.plot(*ways.T, color="0.8", linewidth=0.7, zorder=1)
    axes.add_collection(LineCollection(routes, color="tab:blue", linewidth=4, alpha=0.5, label="matched route"))
    raw = project(raw_lon, raw_lat)
    axes.plot(*raw[is_matched].T, ".", color="black", markersize=2, label="raw fix")
    axes.plot(*raw[~is_matched].T, "x", color="tab:red", markersize=4, label="unmatched fix")


def write_png(path: Path, traces: list[MatchedTrace], tiles: Iterable[RoadSet]) -> None:
    figure = Figure(figsize=(11, 11), layout="constrained")
    axes = figure.add_subplot(xlabel="metres")
    points = zip(*((each.trace.lon, each.trace.lat, each.match.is_matched) for each in traces), strict=True)
    lon, lat, is_matched = map(np.concatenate, points)
    draw_match(axes, lon, lat, is_matched, [line for each in traces for line in each.match.route_lines], tiles)
    axes.legend(loc="upper right")
    axes.text(1, 0, f"{CREDIT} ", transform=axes.transAxes, ha="right", va="bottom", fontsize=8)
    figure.savefig(path, dpi=130, format="png")
