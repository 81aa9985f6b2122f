"""Finds detours and drifts: a small network reads the route for 2.4 km on each side of a spot."""

from functools import cache

import numpy as np
import torch
from torch import nn

from worldtrace.model.checkpoint import BUNDLED, Checkpoint
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.geo import east_north_m
from worldtrace.pipelines.kernels import allocating_kernel

KIND = "detours"
BUNDLED_DETOUR_NET = BUNDLED / "detours"

# Part of the weights' meaning.
STEP_M = 50.0
_REACH = np.array([0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48])  # segments on each side run between these steps
_HEADING_STEPS = 6
_SEGMENT_FEATURES = 13  # six for each side, and how direct the way is between their far ends
N_FEATURES = (len(_REACH) - 1) * _SEGMENT_FEATURES

_SPOT_STEPS = 3
_BATCH_SPOTS = 4096


def detour_net(width: int) -> nn.Module:
    """Gives the log odds that a spot is the middle of a detour."""
    return nn.Sequential(
        nn.Linear(N_FEATURES, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1), nn.Flatten(0)
    )


@allocating_kernel
def _describe(place: np.ndarray, seconds: np.ndarray, spots: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each segment's direction, far end, speed and length, along the spot's heading. Places are in steps."""
    features = np.zeros((len(spots), len(_REACH) - 1, _SEGMENT_FEATURES), np.float32)
    for number, spot in enumerate(spots):
        first, last = ends[number]
        heading = place[min(spot + _HEADING_STEPS, last)] - place[max(spot - _HEADING_STEPS, first)]
        frame = heading.conjugate() * (1 / (np.sqrt(heading.real**2 + heading.imag**2) + 1e-6))
        for segment in range(len(_REACH) - 1):
            row, inner, outer = features[number, segment], _REACH[segment], _REACH[segment + 1]
            before, after = max(spot - outer, first), min(spot + outer, last)
            for slot, start, end, far in ((0, before, spot - inner, before), (6, spot + inner, after, after)):
                if end > start:
                    move = (place[end] - place[start]) * frame * (2 / (end - start))
                    offset = (place[far] - place[spot]) * frame * (2 / (far - spot))
                    row[slot], row[slot + 1] = move.real - 1.5, move.imag
                    row[slot + 2], row[slot + 3] = offset.real - 1.5, offset.imag
                    row[slot + 4] = min(np.sqrt(5 * (end - start) / (seconds[end] - seconds[start] + 1e-6)), 3) * 2 - 2
                    row[slot + 5] = (end - start) / (outer - inner)
            chord = place[after] - place[before]
            row[12] = 4 - 4 * np.sqrt(chord.real**2 + chord.imag**2) / (after - before)
    return np.clip(features.reshape(len(spots), N_FEATURES), -4, 4)


class Spots:
    """Every few points of tracks that have one each `STEP_M`. A track has one spot or more."""

    def __init__(self, route: Tracks) -> None:
        east_m, north_m = east_north_m(route.lon[:-1], route.lat[:-1], route.lon[1:], route.lat[1:])
        steps, owners = np.append(0, east_m + 1j * north_m), route.owners
        steps[route.offsets[:-1]] = 0
        self._route, self._place = route, np.cumsum(steps) / STEP_M
        self._points = np.flatnonzero((np.arange(len(owners)) - route.offsets[owners]) % _SPOT_STEPS == 1)
        self.owners, self.seconds = owners[self._points], route.seconds[self._points]

    def features(self, chosen: np.ndarray | slice) -> np.ndarray:
        ends = self._route.offsets[self.owners[chosen, None] + [0, 1]] - [0, 1]
        return _describe(self._place, self._route.seconds, self._points[chosen], ends)


@cache
def _bundled_network() -> nn.Module:
    checkpoint = Checkpoint(BUNDLED_DETOUR_NET)
    network = detour_net(**checkpoint.read_config(KIND)["network"])
    checkpoint.load_weights(network)
    return network


@torch.inference_mode()
def likeliest_detours(route: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """For each track, the log odds of its likeliest spot, and that spot's time."""
    spots = Spots(route)
    parts = (spots.features(slice(start, start + _BATCH_SPOTS)) for start in range(0, len(spots.owners), _BATCH_SPOTS))
    odds = np.concatenate([np.empty(0), *(_bundled_network()(torch.from_numpy(part)).numpy() for part in parts)])
    likeliest = np.lexsort((-odds, spots.owners))[np.diff(spots.owners, prepend=-1) > 0]
    return odds[likeliest], spots.seconds[likeliest]
