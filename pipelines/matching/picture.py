"""A picture of raw traces against their matches."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from worldtrace.pipelines.geo import east_north_m
from worldtrace.pipelines.matching.outputs import CREDIT
from worldtrace.pipelines.matching.recordings import MatchedTrace
from worldtrace.pipelines.roads.road_set import RoadSet
from worldtrace.pipelines.roads.tiles import E7


def write_png(path: Path, traces: list[MatchedTrace], tiles: Iterable[RoadSet]) -> None:
    """The view is that of the routes, so that a wild fix does not shrink them. At least one fix must be matched."""
    centre = next(line[0] for matched in traces for line in matched.match.route_lines)

    def project(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return np.c_[east_north_m(centre[0], centre[1], lon, centre[1])[0], east_north_m(0, centre[1], 0, lat)[1]]

    routes = [project(*line.T) for matched in traces for line in matched.match.route_lines]
    low, high = np.concatenate(routes).min(axis=0), np.concatenate(routes).max(axis=0)
    margin_m = np.maximum(100 + (high - low).max() / 20, ((high - low).max() / 2 - (high - low)) / 2)
    low, high = low - margin_m, high + margin_m

    figure = Figure(figsize=12 * (high - low) / (high - low).max(), layout="constrained")
    axes = figure.add_subplot(aspect=1, xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="metres")
    for roads in tiles:
        nodes = project(roads.nodes["lon_e7"].to_numpy() / E7, roads.nodes["lat_e7"].to_numpy() / E7)
        if (nodes.min(axis=0) < high).all() and (nodes.max(axis=0) > low).all():
            ways = np.insert(nodes, np.cumsum(roads.ways["n_nodes"].to_numpy()), np.nan, axis=0)
            axes.plot(*ways.T, color="0.8", linewidth=0.7, zorder=1)
    axes.add_collection(LineCollection(routes, color="tab:blue", linewidth=4, alpha=0.5, label="matched route"))
    raw = np.concatenate([project(matched.trace.lon, matched.trace.lat) for matched in traces])
    is_matched = np.concatenate([matched.match.is_matched for matched in traces])
    axes.plot(*raw[is_matched].T, ".", color="black", markersize=2, label="raw fix")
    axes.plot(*raw[~is_matched].T, "x", color="tab:red", markersize=4, label="unmatched fix")
    axes.legend(loc="upper right")
    axes.text(1, 0, f"{CREDIT} ", transform=axes.transAxes, ha="right", va="bottom", fontsize=8)
    figure.savefig(path, dpi=130, format="png")
