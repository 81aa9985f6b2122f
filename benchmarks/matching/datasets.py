"""The traces that the matchers are given, with their roads and true routes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from benchmarks.common import DATA
from benchmarks.matching.scores import Driven, driven, driven_along
from worldtrace.pipelines.matching.graph import RoadGraph, whole_graph
from worldtrace.pipelines.roads.extract import read_tiles
from worldtrace.pipelines.roads.road_set import RoadSet
from worldtrace.pipelines.roads.tiles import E7
from worldtrace.pipelines.simulation.drives import Receiver, Simulator

_MATCHING = DATA / "matching"


@dataclass(frozen=True)
class Trace:
    lon: np.ndarray
    lat: np.ndarray
    seconds: np.ndarray
    truth: Driven | None = None
    is_held_out: bool = True  # none of the matcher's constants was tuned on it

    def thinned(self, interval_s: int) -> Trace:
        """The first fix of each interval, and the last of all."""
        kept = np.union1d(np.unique((self.seconds - self.seconds[0]) // interval_s, True)[1], len(self.lon) - 1)
        return replace(self, lon=self.lon[kept], lat=self.lat[kept], seconds=self.seconds[kept])


class Roads:
    def __init__(self, path: Path) -> None:
        self.path, self.tiles = path, read_tiles(path)

    @cached_property
    def graph(self) -> RoadGraph:
        return whole_graph(self.tiles.values())

    def lines(self, node_ids: np.ndarray) -> np.ndarray:
        nodes = RoadSet.concat(self.tiles.values()).nodes.sort_by("node_id")
        at = np.searchsorted(nodes["node_id"].to_numpy(), node_ids)
        return np.stack([nodes[name].to_numpy()[at] / E7 for name in ("lon_e7", "lat_e7")], axis=-1)


Case = tuple[Roads, list[Trace]]


def kubicka() -> Iterator[Case]:
    """Every other record, from the first, was used for tuning."""
    for number, track in enumerate(sorted((_MATCHING / "kubicka2015").glob("*.track"))):
        roads = Roads(track.with_suffix(".osm.pbf"))
        truth = driven(roads.lines(pd.read_csv(track.with_suffix(".route.csv")).to_numpy()))
        lon, lat, seconds = np.loadtxt(track).T.copy()
        yield roads, [Trace(lon, lat, seconds, truth, is_held_out=number % 2 == 1)]


def seattle() -> Iterator[Case]:
    import osmium

    folder = _MATCHING / "seattle_newson_krumm"
    roads = Roads(folder / "roads.osm.pbf")
    ways = {way.id: [node.ref for node in way.nodes] for way in osmium.FileProcessor(roads.path, osmium.osm.WAY)}
    route = np.loadtxt(folder / "ground_truth_route.txt", np.int64, skiprows=1)
    pairs = [pair for way, is_along in route for pair in pairwise(ways[way][:: 1 if is_along else -1])]
    gps = pd.read_csv(folder / "gps_data.txt", sep="\t")
    seconds = pd.to_timedelta(gps["Time (UTC)"]).dt.total_seconds()
    lon, lat, seconds = np.array([gps["Longitude"], gps["Latitude"], seconds])
    yield roads, [Trace(lon, lat, seconds, driven(roads.lines(np.array(pairs))))]


def hof() -> Iterator[Case]:
    folder = _MATCHING / "hof_fcd"
    roads, traces = Roads(folder / "driven_roads.osm.pbf"), []
    truths = pd.read_csv(folder / "ground_truth.csv.gz", index_col="id")["WKT"]
    for number, points in pd.read_csv(folder / "points.csv.gz", parse_dates=["time"]).groupby("id"):
        points = points.sort_values("time", kind="stable")
        lon, lat = shapely.get_coordinates(shapely.from_wkt(points["geometry"])).T.copy()
        seconds = np.array((points["time"] - points["time"].min()).dt.total_seconds())
        lines = map(shapely.get_coordinates, shapely.get_parts(shapely.from_wkt(truths[number])))
        if truth := driven_along(roads.graph, lines):
            traces.append(Trace(lon, lat, seconds, truth))
    yield roads, traces


def porto_taxis() -> Iterator[Case]:
    lines = [np.array(json.loads(text)) for text in pd.read_csv(_MATCHING / "porto_taxi/train-1000.csv.gz")["POLYLINE"]]
    traces = [
        Trace(line[:, 0].copy(), line[:, 1].copy(), 15.0 * np.arange(len(line))) for line in lines if len(line) > 1
    ]
    yield Roads(DATA / "roads/porto_portugal.osm.pbf"), traces


def columbus() -> Iterator[Case]:
    """The stretches that the extract covers."""
    points = pd.read_csv(_MATCHING / "columbus_cars/segmentation_trips.csv.gz")
    traces = []
    for stretch in pd.read_csv(_MATCHING / "columbus_cars/covered.csv").itertuples():
        own = points[
            (points["TripId"] == stretch.TripId) & points["Time_Step"].between(stretch.first_step, stretch.last_step)
        ]
        lon, lat, seconds = np.array([own["Longitude"], own["Latitude"], own["Time_Step"]])
        traces.append(Trace(lon, lat, seconds))
    yield Roads(DATA / "roads/columbus_usa.osm.pbf"), traces


def simulated(extract: str, noise_m: float = 10.0, seed: int = 1, n_drives: int = 100) -> Iterator[Case]:
    roads = Roads(DATA / "roads" / f"{extract}.osm.pbf")
    simulator, receiver = Simulator(roads.tiles), Receiver(noise_m=noise_m, outlier_share=0.01)
    drives = [simulator.drive(seed, index, receiver=receiver) for index in range(n_drives)]
    lines = np.split(roads.lines(np.concatenate([d.route for d in drives])), np.cumsum([len(d.route) for d in drives]))
    yield roads, [Trace(d.lon, d.lat, d.seconds, driven([line])) for d, line in zip(drives, lines, strict=False)]
