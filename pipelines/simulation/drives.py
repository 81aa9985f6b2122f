"""Seeded drives, with known truth, on any roads."""

import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from os import PathLike

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from worldtrace.pipelines.geo import METRES_PER_DEGREE, wrap_degrees
from worldtrace.pipelines.matching.graph import whole_graph
from worldtrace.pipelines.matching.heap import QUEUED
from worldtrace.pipelines.roads.extract import read_tiles
from worldtrace.pipelines.roads.road_set import RoadSet
from worldtrace.pipelines.simulation import driving
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.roads import ROAD_CLASS_KMH

_FIRST_DAY, _N_DAYS = datetime(2021, 1, 1, tzinfo=UTC), 3 * 365
_LEG_M, _MAX_VISITS = 2_000.0, 6_000
_FASTEST_MPS = 1.2 * np.array(list(ROAD_CLASS_KMH.values())).clip(22) / 3.6
_SIDE_ROADS = [list(ROAD_CLASS_KMH).index(name) for name in ("service", "track")]


@dataclass(frozen=True)
class Receiver:
    hz: float = 1.0
    noise_m: float = 3.0  # the spread of its drift along each axis
    outlier_share: float = 0.001  # of its fixes, thrown 40 to 200 m


@dataclass(frozen=True, eq=False)
class Drive:
    start_time: datetime
    seconds: np.ndarray
    lon: np.ndarray
    lat: np.ndarray
    ele: np.ndarray
    true_lon: np.ndarray
    true_lat: np.ndarray
    way_id: np.ndarray
    is_outlier: np.ndarray
    route: np.ndarray  # the OSM nodes of the segments entered, in order


class Simulator:
    """Drives obey one-ways, access tags and turn restrictions. Threads may share one simulator."""

    def __init__(self, tiles: dict[int, RoadSet]) -> None:
        self._graph = whole_graph(tiles.values())
        arcs = self._graph.arcs[: self._graph.n_arcs]
        self._is_open = _largest_connected_part(arcs)
        if not self._is_open.any():
            raise UserError("these roads have no part in which a car could go round")
        on_streets = self._is_open & ~np.isin(arcs["road_class"], _SIDE_ROADS)
        self._starts = np.flatnonzero(on_streets if on_streets.any() else self._is_open)
        self._scratch = threading.local()

    @classmethod
    def from_osm(cls, path: str | PathLike[str]) -> Simulator:
        return cls(read_tiles(path))

    def drive(self, seed: int, index: int = 0, n_fixes: int = 360, receiver: Receiver = Receiver()) -> Drive:
        """The same arguments give the same drive."""
        random = np.random.default_rng([seed, index])
        start_time = _FIRST_DAY + timedelta(int(random.integers(_N_DAYS)), int(random.integers(5 * 3600, 22 * 3600)))
        driver, step_s = int(random.integers(1 << 40)), 1 / receiver.hz
        route = self._plan(random, driver, n_fixes * step_s)
        truth, way_id = np.empty((2, n_fixes)), np.empty(n_fixes, np.int64)
        entered = route["arc"][: driving.drive_route(self._graph.arcs, route, driver, step_s, truth, way_id)]

        noise = random.standard_normal((3, n_fixes))
        driving.correlate(noise, step_s)
        noise *= receiver.noise_m
        is_outlier = random.random(n_fixes) < receiver.outlier_share
        throw_m, angle = random.uniform((40, 0), (200, 2 * np.pi), (np.count_nonzero(is_outlier), 2)).T
        noise[:2, is_outlier] += throw_m * np.cos(angle), throw_m * np.sin(angle)
        lon = wrap_degrees(truth[0] + noise[0] / (METRES_PER_DEGREE * np.cos(np.radians(truth[1, 0]))))
        lat = truth[1] + noise[1] / METRES_PER_DEGREE
        hills_m = 40 * np.abs((truth[0] + truth[1]) * 15 % 2 - 1)
        nodes = self._graph.arcs["node_id"][np.append(entered, entered[-1] ^ 1)]
        seconds = np.arange(n_fixes) / receiver.hz
        return Drive(
            start_time, seconds, lon, lat, 660 + hills_m + noise[2], truth[0], truth[1], way_id, is_outlier, nodes
        )

    def _plan(self, random: np.random.Generator, driver: int, duration_s: float) -> np.ndarray:
        """A route too long to finish in that time, leg by leg in roughly one direction."""
        last, bearing = self._starts[random.integers(len(self._starts))], random.uniform(0, 2 * np.pi)
        legs: list[np.ndarray] = []
        while duration_s > 0:
            bearing += random.normal(0, 0.5)
            side = 1 if random.random() < 0.5 else -1
            for turn in (0.0, 1.2, -2.4, 1.2 + np.pi):  # at the edge of the map, try left, right and back
                bearing += side * turn
                leg, shortfall_m = self._plan_leg(last, bearing, driver)
                if shortfall_m < _LEG_M / 3:
                    break
            # The end of a leg is often a blind alley, and the first begins by turning round.
            legs.append(leg[0 if legs else len(leg) // 4 : len(leg) - len(leg) // 4])
            arcs, last = self._graph.arcs[legs[-1]], legs[-1][-1]
            duration_s -= max(np.sum(arcs["length_m"] / _FASTEST_MPS[arcs["road_class"]]), 0.1)
        route = np.empty(sum(map(len, legs)), driving.STRETCH)
        route["arc"] = np.concatenate(legs)
        return route

    def _plan_leg(self, start: int, bearing: float, driver: int) -> tuple[np.ndarray, float]:
        graph = self._graph
        if not hasattr(self._scratch, "arrays"):
            visits, queue = np.empty(_MAX_VISITS, driving.VISIT), np.empty(_MAX_VISITS, QUEUED)
            self._scratch.arrays = visits, queue, np.zeros(graph.n_arcs, bool), np.empty(_MAX_VISITS, np.int64)
        goal_m = _LEG_M * np.cos(bearing), _LEG_M * np.sin(bearing)
        n, shortfall_m = driving.plan_leg(
            graph.arcs, graph.turn_rules, self._is_open, start, *goal_m, driver, *self._scratch.arrays
        )
        return self._scratch.arrays[-1][:n][::-1].copy(), shortfall_m


def _largest_connected_part(arcs: np.ndarray) -> np.ndarray:
    """The legal arcs among which a car can get from anywhere to anywhere."""
    ids, tails = np.unique(arcs["node_id"], return_inverse=True)
    heads = tails[np.arange(len(arcs)) ^ 1]
    is_legal = ~arcs["wrong_way"] & ~arcs["no_access"] & (arcs["length_m"] > 0)
    links = coo_array((np.ones(is_legal.sum(), bool), (tails[is_legal], heads[is_legal])), (len(ids), len(ids)))
    parts = connected_components(links, connection="strong")[1]
    is_inside = parts == np.bincount(parts).argmax()
    return is_legal & is_inside[tails] & is_inside[heads]
