"""A model that follows the roads where it can."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator

from worldtrace.model import baselines
from worldtrace.model.checkpoint import BUNDLED, Checkpoint
from worldtrace.model.road_recovery.gaps import SHORTEST_GAP_S, GapDescriber, Gaps, straight_answers_m
from worldtrace.model.road_recovery.network import KIND, RoadNet
from worldtrace.model.road_recovery.routes import Routes
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.pipelines.matching.network import RoadNetwork
from worldtrace.schemas.errors import UserError

if TYPE_CHECKING:
    from worldtrace.model.inference import Model

BUNDLED_ROAD_NET = BUNDLED / "roads"
_BATCH_TIMES = 4096
_KNOTS = np.linspace(0, 1, 11)  # the shares of a gap's time at which the network is asked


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


def ask(model: Model, routes: Routes, at: np.ndarray, at_offsets: np.ndarray) -> Iterator[Asked]:
    """The times that a route spans, in batches."""
    indices, before = routes.in_gaps(at, at_offsets, SHORTEST_GAP_S)
    if not len(indices):
        return
    lon, lat = model.locate(routes.tracks, at, at_offsets)
    free_place = routes.to_plane(lon[indices], lat[indices], routes.owners[before])
    straight_m, describer = straight_answers_m(model, routes, at[indices], before), GapDescriber(routes)
    for start in range(0, len(indices), _BATCH_TIMES):
        part = slice(start, start + _BATCH_TIMES)
        gaps = describer.describe(at[indices[part]], before[part], free_place[part], straight_m[part])
        yield Asked(indices[part], before[part], gaps)


class OnRoads:
    """Answers as `model` does, except in the gaps that a matched route spans. It counts the answers in those."""

    def __init__(self, model: Model, roads: RoadNetwork, network: RoadNet | None = None) -> None:
        if not isinstance(roads, RoadNetwork):
            raise UserError("roads must be a RoadNetwork: make one with worldtrace.RoadNetwork.from_osm(path)")
        self.model, self.roads, self.network = model, roads, network or _bundled_network()
        self.n_on_roads = 0

    def locate(self, tracks: Tracks, at: np.ndarray, at_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Model.locate`."""
        if not len(at):
            return np.zeros(0), np.zeros(0)
        routes, lon, lat, is_free = Routes(self.roads, tracks), *np.empty((2, len(at))), np.ones(len(at), bool)
        indices, before = routes.in_gaps(at, at_offsets, SHORTEST_GAP_S)
        if len(indices):
            lon[indices], lat[indices] = routes.from_plane(
                self._places(routes, at[indices], before), routes.owners[before]
            )
            is_free[indices] = False
            self.n_on_roads += len(indices)
        lon[is_free], lat[is_free] = self.model.locate(tracks, at[is_free], offsets_of(is_free)[at_offsets])
        return lon, lat

    def _places(self, routes: Routes, at: np.ndarray, before: np.ndarray) -> np.ndarray:
        """On a smooth curve through the knots. The network's own answers can jump from one second to the next."""
        seconds, (first, gap) = routes.tracks.seconds, np.unique(before, return_inverse=True)
        route_m, place = self._knots(routes, first)
        beside = place - routes.place_at(route_m)
        curves = PchipInterpolator(_KNOTS, np.dstack([route_m, beside.real, beside.imag]), axis=1)
        time_share = (at - seconds[before]) / (seconds[before + 1] - seconds[before])
        piece = np.searchsorted(_KNOTS[1:-1], time_share)
        at_m, east_m, north_m = np.polyval(curves.c[:, piece, gap], (time_share - _KNOTS[piece])[:, None]).T
        return routes.place_at(at_m) + east_m + 1j * north_m

    def _knots(self, routes: Routes, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the gap after each of these fixes, the metres along the route and the place at each knot."""
        tracks, ends, n_inner = routes.tracks, first[:, None] + [0, 1], len(_KNOTS) - 2
        at = (tracks.seconds[first, None] + np.diff(tracks.seconds[ends]) * _KNOTS[1:-1]).ravel()
        at_offsets, place, share = np.searchsorted(first, tracks.offsets) * n_inner, np.empty(len(at), complex), at * 0
        for indices, before, gaps in ask(self.model, routes, at, at_offsets):
            with torch.inference_mode():
                found, share[indices] = self.network(gaps)
            place[indices] = routes.fix_place[before] + torch.view_as_complex(found).numpy()
        onward = np.c_[np.zeros(len(first)), np.sort(share.reshape(-1, n_inner).clip(0, 1)), np.ones(len(first))]
        route_m = routes.fix_m[first, None] + np.diff(routes.fix_m[ends]) * onward
        return route_m, np.c_[routes.fix_place[first], place.reshape(-1, n_inner), routes.fix_place[first + 1]]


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
