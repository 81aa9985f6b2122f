"""Many tracks on their matched routes."""

from functools import cached_property

import numpy as np

from worldtrace.model.plane import from_plane, to_plane
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.matching.network import RoadNetwork
from worldtrace.pipelines.matching.placement import BETWEEN_ROUTES_M


class Routes:
    """All routes lie on one scale of metres. Places are complex metres from the first fix of their track."""

    def __init__(self, roads: RoadNetwork, tracks: Tracks) -> None:
        driven = [roads.driven(*tracks.track(index)) for index in range(tracks.n_tracks)]
        self.tracks, self.owners = tracks, tracks.owners
        self.nodes, self.fix_m, self.confidence, self.is_linked = map(np.concatenate, zip(*driven, strict=True))
        node_owners = np.repeat(np.arange(tracks.n_tracks), [len(each.nodes) for each in driven])
        start_m = np.cumsum([0, *(each.nodes["route_m"].max(initial=0) + BETWEEN_ROUTES_M for each in driven)])
        self.node_m = self.nodes["route_m"] + start_m[node_owners]
        self.fix_m += start_m[self.owners]
        self.node_place = self.to_plane(self.nodes["lon"], self.nodes["lat"], node_owners)
        self.fix_place = self.to_plane(tracks.lon, tracks.lat, self.owners)

    def _origins(self, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first = self.tracks.offsets[owners]
        return self.tracks.lon[first], self.tracks.lat[first]

    def to_plane(self, lon: np.ndarray, lat: np.ndarray, owners: np.ndarray) -> np.ndarray:
        east_m, north_m = to_plane(lon, lat, *self._origins(owners))
        return east_m + 1j * north_m

    def from_plane(self, place: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return from_plane(place.real, place.imag, *self._origins(owners))

    @cached_property
    def _line(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes, with each route's ends held for a while, so that a look past one never sees the next route."""
        last = np.flatnonzero(self.nodes["is_last"][:-1])
        held = np.c_[last, last + 1].ravel()
        held_m, where = self.node_m[held] + np.tile([0.4, -0.4], len(last)) * BETWEEN_ROUTES_M, (last + 1).repeat(2)
        return np.insert(self.node_m, where, held_m), np.insert(self.node_place, where, self.node_place[held])

    def place_at(self, route_m: np.ndarray) -> np.ndarray:
        return np.interp(route_m, *self._line)

    @cached_property
    def stretches(self) -> np.ndarray:
        """Offsets that part the fixes wherever no route leads from one to the next."""
        return np.append(0, np.flatnonzero(~self.is_linked) + 1)

    def stretch_of(self, fixes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.stretches, fixes, side="right") - 1

    def in_gaps(self, at: np.ndarray, at_offsets: np.ndarray, shortest_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Which times lie inside a gap that a route spans, and the fix before each. Both are in order of that fix."""
        seconds, owner = self.tracks.seconds, np.repeat(np.arange(self.tracks.n_tracks), np.diff(at_offsets))
        # Complex numbers sort by their real part first. Before a track lies an unlinked fix, the last of another.
        before = np.searchsorted(self.owners + 1j * seconds, owner + 1j * at, side="right") - 1
        is_spanned = self.is_linked & (np.diff(seconds, append=0) >= shortest_s)
        asked = np.flatnonzero(is_spanned[before] & (at > seconds[before]))
        asked = asked[np.argsort(before[asked], kind="stable")]
        return asked, before[asked]

    def at_constant_speed(self, at: np.ndarray, before: np.ndarray) -> np.ndarray:
        seconds, fix_m = self.tracks.seconds, self.fix_m
        share = (at - seconds[before]) / (seconds[before + 1] - seconds[before])
        return self.place_at(fix_m[before] + share * (fix_m[before + 1] - fix_m[before]))
