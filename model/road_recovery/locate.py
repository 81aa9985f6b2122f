"""A model that follows the roads where it can."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from worldtrace.model import baselines
from worldtrace.model.checkpoint import BUNDLED, Checkpoint
from worldtrace.model.road_recovery.gaps import SHORTEST_GAP_S, GapDescriber, Gaps, straight_answers_m
from worldtrace.model.road_recovery.network import KIND, RoadNet
from worldtrace.model.road_recovery.routes import Routes
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.matching.network import RoadNetwork
from worldtrace.schemas.errors import UserError

if TYPE_CHECKING:
    from worldtrace.model.inference import Model

BUNDLED_ROAD_NET = BUNDLED / "roads"
_BATCH_TIMES = 4096


class Asked(NamedTuple):
    """Some of the times, as the network takes them."""

    indices: np.ndarray
    before: np.ndarray  # the fix before each
    gaps: Gaps


@cache
def _bundled_network() -> RoadNet:
    checkpoint = Checkpoint(BUNDLED_ROAD_NET)
    network = RoadNet(**checkpoint.read_config(KIND)["network"])
    checkpoint.load_weights(network)
    return network.eval()


def ask(
    model: "Model", routes: Routes, at: np.ndarray, at_offsets: np.ndarray, lon: np.ndarray, lat: np.ndarray
) -> Iterator[Asked]:
    """The times that a route spans, in batches. `lon` and `lat` are the model's answers without the map."""
    indices, before = routes.in_gaps(at, at_offsets, SHORTEST_GAP_S)
    if not len(indices):
        return
    free_place = routes.to_plane(lon[indices], lat[indices], routes.owners[before])
    straight_m, describer = straight_answers_m(model, routes, at[indices], before), GapDescriber(routes)
    for start in range(0, len(indices), _BATCH_TIMES):
        part = slice(start, start + _BATCH_TIMES)
        gaps = describer.describe(at[indices[part]], before[part], free_place[part], straight_m[part])
        yield Asked(indices[part], before[part], gaps)


class OnRoads:
    """Answers as `model` does, except in the gaps that a matched route spans. It counts the answers in those."""

    def __init__(self, model: "Model", roads: RoadNetwork, network: RoadNet | None = None) -> None:
        if not isinstance(roads, RoadNetwork):
            raise UserError("roads must be a RoadNetwork: make one with worldtrace.RoadNetwork.from_osm(path)")
        self.model, self.roads, self.network = model, roads, network or _bundled_network()
        self.n_on_roads = 0

    def locate(self, tracks: Tracks, at: np.ndarray, at_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Model.locate`."""
        lon, lat = self.model.locate(tracks, at, at_offsets)
        if not len(at):
            return lon, lat
        routes = Routes(self.roads, tracks)
        for indices, before, gaps in ask(self.model, routes, at, at_offsets, lon, lat):
            with torch.inference_mode():
                place = routes.fix_place[before] + torch.view_as_complex(self.network(gaps)).numpy()
            lon[indices], lat[indices] = routes.from_plane(place, routes.owners[before])
            self.n_on_roads += len(indices)
        return lon, lat


class AlongRoutes:
    """The matcher alone, as a baseline: constant speed along the route, and straight lines where there is none."""

    def __init__(self, roads: RoadNetwork) -> None:
        self.roads = roads

    def locate(self, tracks: Tracks, at: np.ndarray, at_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        routes, spans = Routes(self.roads, tracks), map(tracks.span, range(tracks.n_tracks))
        problems = zip(spans, np.split(at, at_offsets[1:-1]), strict=True)
        place = np.concatenate(
            [baselines.linear(routes.fix_place[span], tracks.seconds[span], times) for span, times in problems]
        )
        indices, before = routes.in_gaps(at, at_offsets, 0)
        if len(indices):
            place[indices] = routes.at_constant_speed(at[indices], before)
        return routes.from_plane(place, np.repeat(np.arange(tracks.n_tracks), np.diff(at_offsets)))
