"""What the training trips say of each place: how slowly it is passed, and how often with a stop."""

from typing import NamedTuple

import numpy as np

from worldtrace.model.generation.routes import Route
from worldtrace.pipelines.geo import METRES_PER_DEGREE
from worldtrace.pipelines.sharing.trimming import TRIM_M

_GRIDS = ((30.0, 4), (120.0, 4), (600.0, 1))  # the side of a square, and how many headings are told apart in it
N_PLACE_FEATURES = 3 * len(_GRIDS)
_MIN_TRIPS = 3  # a place that fewer have passed is not remembered


def _keys(route: Route) -> np.ndarray:
    """For each cell, its place on each grid."""
    lon, lat = route.degrees((route.nodes[1:] + route.nodes[:-1]) / 2)
    east_m, north_m = (lon + 180) * np.cos(np.radians(lat.round())) * METRES_PER_DEGREE, (lat + 90) * METRES_PER_DEGREE
    turns = np.angle(np.diff(route.nodes)) / (2 * np.pi)
    keys = [
        ((east_m // side_m * 2**21 + north_m // side_m) * 4 + np.rint(turns * n_headings) % n_headings) * 4 + number
        for number, (side_m, n_headings) in enumerate(_GRIDS)
    ]
    return np.stack(keys, -1).astype(np.int64)


class Places(NamedTuple):
    keys: np.ndarray  # in order
    totals: np.ndarray  # over the trips: one each, their slowness, and their slowness beyond that of a crawl

    @staticmethod
    def _summed(keys: np.ndarray, values: np.ndarray) -> Places:
        keys, place = np.unique(keys, return_inverse=True)
        return Places(keys, np.stack([np.bincount(place, column, len(keys)) for column in values.T], -1))

    @staticmethod
    def of_trip(route: Route, slowness: np.ndarray) -> Places:
        """Its ends are left out, as in an export: they are often someone's home."""
        middles = (route.nodes[1:] + route.nodes[:-1]) / 2
        is_public = abs(middles[:, None] - route.nodes[[0, -1]]).min(1) >= TRIM_M
        values = np.stack([np.ones_like(slowness), slowness, 3 * np.maximum(slowness - 1.3, 0)], -1)[is_public]
        keys, totals = Places._summed(_keys(route)[is_public].ravel(), values.repeat(len(_GRIDS), 0))
        return Places(keys, totals / totals[:, :1])

    @staticmethod
    def of_all(trips: list[Places]) -> Places:
        keys, totals = Places._summed(*map(np.concatenate, zip(*trips, strict=True)))
        is_common = totals[:, 0] >= _MIN_TRIPS
        return Places(keys[is_common], totals[is_common].astype(np.float32))

    def _at(self, keys: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return np.zeros((*keys.shape, 3))
        index = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.totals[index] * (self.keys[index] == keys)[..., None]

    def features(self, route: Route, without: Places) -> np.ndarray:
        """For each cell; zero where nothing is known. A training trip is described `without` its own part."""
        keys = _keys(route)
        totals = self._at(keys) - without._at(keys)
        n_trips = totals[..., :1].round()
        return np.where(n_trips >= _MIN_TRIPS, totals / (abs(n_trips) + 3), 0).reshape(len(keys), -1)


NO_PLACES = Places(np.zeros(0, np.int64), np.zeros((0, 3), np.float32))
