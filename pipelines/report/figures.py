"""The report's pictures, as PNG data URLs."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from worldtrace.pipelines.geo import east_north_m
from worldtrace.pipelines.matching.picture import draw_match
from worldtrace.pipelines.places import all_places
from worldtrace.pipelines.report.samples import Sample
from worldtrace.pipelines.report.survey import CELLS_PER_DEGREE, DISTRIBUTIONS, Survey
from worldtrace.pipelines.roads.lake_tiles import LakeTiles
from worldtrace.pipelines.roads.tiles import tiles_near

_INK, _NIGHT = "#1f6feb", "#0d1117"
_MATCH_SECONDS = 120  # short enough to tell a fix from its match


def world(found: Survey) -> str:
    """The world's towns stand in for a base map, which would need a network."""
    figure = Figure(figsize=(9, 4), facecolor=_NIGHT)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-180, 180), ylim=(-65, 85))
    places = all_places()
    axes.plot(places["lon"].to_numpy(), places["lat"].to_numpy(), ",", color="#3d4654")
    rows, columns = np.nonzero(found.density)
    counts = found.density[rows, columns]
    lon, lat = (columns + 0.5) / CELLS_PER_DEGREE - 180, (rows + 0.5) / CELLS_PER_DEGREE - 90
    size = np.clip(300 / len(counts), 3, 40)
    axes.scatter(lon, lat, size, counts, cmap="autumn", norm=LogNorm(1, counts.max() + 1), linewidths=0, zorder=3)
    axes.axis("off")
    return _data_url(figure)


def city(samples: Sequence[Sample]) -> str:
    lon, lat = (np.concatenate([getattr(sample, axis) for sample in samples]) for axis in ("lon", "lat"))
    east_m, north_m = east_north_m(lon[0], lat[0], lon, lat)
    low, high = np.percentile([east_m, north_m], [1, 99], axis=1)
    reach_m = 0.55 * (high - low).max() + 100
    extent = [(middle - reach_m, middle + reach_m) for middle in (low + high) / 2]
    figure = Figure(figsize=(4, 4), facecolor=_NIGHT)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.hist2d(east_m, north_m, 300, range=extent, cmin=1, cmap="autumn", norm=LogNorm())
    axes.text(0.02, 0.02, f"{2 * reach_m / 1000:.1f} km across", color="0.8", fontsize=9, transform=axes.transAxes)
    axes.axis("off")
    return _data_url(figure)


def distributions(found: Survey) -> str:
    shown = {name: bars for name, bars in found.bars.items() if bars.any()}
    figure = Figure(figsize=(13, 2.6), layout="constrained")
    for axes, (name, bars) in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True):
        title, _, edges = DISTRIBUTIONS[name]
        axes.bar(edges[:-1], bars, 0.9 * np.diff(edges), align="edge", color=_INK)
        axes.set_xlabel(title)
        axes.spines[["top", "right"]].set_visible(False)
    return _data_url(figure)


def match(sample: Sample, roads: LakeTiles) -> str:
    start = max(0, (len(sample.lon) - _MATCH_SECONDS) // 2)
    lon, lat, matched_lon, matched_lat = (values[start : start + _MATCH_SECONDS] for values in sample[1:])
    tiles = filter(None, map(roads.read, tiles_near(lon, lat, np.arange(len(lon))).tolist()))
    figure = Figure(figsize=(4, 4))
    axes = figure.add_axes((0, 0, 1, 1))
    draw_match(axes, lon, lat, ~np.isnan(matched_lon), [np.column_stack([matched_lon, matched_lat])], tiles)
    axes.axis("off")
    return _data_url(figure)


def _data_url(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=140)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
