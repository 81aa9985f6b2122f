"""FMM (Yang and Gidófalvi 2018) as a second engine, from the optional `fastmm` package."""

from dataclasses import dataclass

import numpy as np

from worldtrace.pipelines.kernels import kernel
from worldtrace.pipelines.matching.fixes import between
from worldtrace.pipelines.matching.fmm_process import FmmProcess
from worldtrace.pipelines.matching.graph import METRES_PER_E7, RoadGraph, arcs_near
from worldtrace.pipelines.matching.placement import BETWEEN_ROUTES_M, LEG
from worldtrace.pipelines.roads.tiles import reach_m, wrap_e7
from worldtrace.schemas.roads import MatchSettings

_ORIGIN_M = 30_000_000.0  # FMM is many times slower on negative coordinates
_GPS_ERROR_M = 16.0
_CORRIDOR_M, _WIDEST_CORRIDOR_M = 150.0, 1_500.0


@dataclass(frozen=True)
class FmmOptions:
    candidate_search_radius: float
    gps_error: float
    max_candidates: int = 8
    reverse_tolerance: float = 20.0


class FmmEngine:
    def __init__(self, settings: MatchSettings) -> None:
        self._options = FmmOptions(settings.search_radius_m, settings.noise_m or _GPS_ERROR_M)
        self._process = FmmProcess()

    def place(self, graph: RoadGraph, fixes: np.ndarray) -> np.ndarray:
        segments = corridor(graph, fixes, self._options.candidate_search_radius)
        if len(fixes) < 2 or not len(segments):
            return np.empty(0, LEG)
        return FmmNetwork(self._process, graph, segments, table_bound_m(fixes)).place(fixes, self._options)


def corridor(graph: RoadGraph, fixes: np.ndarray, radius_m: float) -> np.ndarray:
    """An arc of each segment near a trace. FMM tabulates all short paths, so it gets no more roads than it needs."""
    is_near = np.zeros(graph.n_arcs, bool)
    found = np.empty(1 << 18, np.int32)
    _mark_corridor(graph.arcs, graph.cell_heads, graph.cell_entries, fixes, radius_m, found, is_near)
    return np.flatnonzero(is_near)


@kernel
def _mark_corridor(
    arcs: np.ndarray,
    heads: np.ndarray,
    entries: np.ndarray,
    fixes: np.ndarray,
    radius_m: float,
    found: np.ndarray,
    is_near: np.ndarray,
) -> None:
    for i in range(len(fixes)):
        for other in (max(i - 1, 0), min(i + 1, len(fixes) - 1)):
            step_m = between(fixes[other], fixes[i])[2]
            width_m = min(radius_m + _CORRIDOR_M + 0.7 * step_m, _WIDEST_CORRIDOR_M)
            loaded_m = reach_m(step_m, fixes[i].seconds - fixes[other].seconds) if other < i else reach_m(0.0, 0.0)
            for at in range(arcs_near(arcs, heads, entries, fixes[i], min(width_m, loaded_m), found)[0]):
                is_near[found[at]] = True


def table_bound_m(fixes: np.ndarray) -> float:
    """The longest path that FMM must know to link these fixes."""
    east_m = wrap_e7(np.diff(fixes["lon_e7"])) * fixes["metres_per_lon_e7"][1:]
    return float(np.clip(2 * np.hypot(east_m, np.diff(fixes["lat_e7"]) * METRES_PER_E7).max(initial=0), 300, 3_000))


class FmmNetwork:
    """Some segments of a graph, as FMM's edges and table of paths. One-ways are walls, and turns are free.

    A process holds one network, the latest.
    """

    def __init__(self, process: FmmProcess, graph: RoadGraph, segments: np.ndarray, bound_m: float) -> None:
        self._process, self._arcs = process, graph.arcs
        self._edges = _chains(graph.arcs, segments)
        origin = graph.arcs[self._edges[0][0]]
        self._origin = int(origin["lon_e7"]), int(origin["lat_e7"])
        self._lengths_m, edges = [], []
        for edge in self._edges:
            nodes = graph.arcs[[*edge, edge[-1] ^ 1]]
            x, y = self._project(nodes)
            self._lengths_m.append(max(float(np.hypot(np.diff(x), np.diff(y)).sum()), 1e-3))
            edges.append((*nodes["node_id"][[0, -1]].tolist(), list(zip(x.tolist(), y.tolist(), strict=True))))
        process.call("load", edges, bound_m)

    def _project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lon_e7, lat_e7 = self._origin
        east_e7 = wrap_e7(points["lon_e7"].astype(np.int64) - lon_e7) * np.cos(np.radians(lat_e7 / 1e7))
        north_e7 = points["lat_e7"].astype(np.int64) - lat_e7
        return _ORIGIN_M + east_e7 * METRES_PER_E7, _ORIGIN_M + north_e7 * METRES_PER_E7

    def place(self, fixes: np.ndarray, options: FmmOptions) -> np.ndarray:
        """Give the fixes their places, and return the legs that those refer to. Confidence is FMM's emission."""
        x, y = self._project(fixes)
        points = list(zip(x.tolist(), y.tolist(), strict=True))
        path, routes, places = self._process.call("match", points, vars(options))
        if not path:
            return np.empty(0, LEG)

        counts = np.array([len(self._edges[edge]) for edge in path])
        legs = np.zeros(counts.sum(), LEG)
        legs["arc"], legs["route"] = [arc for edge in path for arc in self._edges[edge]], np.repeat(routes, counts)
        legs["to_m"] = self._arcs["length_m"][legs["arc"]]
        legs["route_m"] = np.cumsum(legs["to_m"]) - legs["to_m"] + BETWEEN_ROUTES_M * legs["route"]
        firsts = np.cumsum(counts) - counts
        at, index, offset_m, distance_m = np.array(places).T
        at, index = at.astype(int), index.astype(int)
        share = np.clip(offset_m / np.array([self._lengths_m[edge] for edge in path])[index], 0, 1 - 1e-9)
        fixes["route_m"][at] = legs["route_m"][firsts][index] + share * np.add.reduceat(legs["to_m"], firsts)[index]
        fixes["confidence"][at] = np.exp(-0.5 * (distance_m / options.gps_error) ** 2)
        return legs


def _chains(arcs: np.ndarray, segments: np.ndarray) -> list[list[int]]:
    """The legal arcs, joined from junction to junction along each way, in an order set by their content."""
    both = np.r_[segments, segments ^ 1]
    nodes, degrees = np.unique(arcs["node_id"][both], return_counts=True)
    bends = set(nodes[degrees == 2].tolist())
    legal = both[~arcs["wrong_way"][both]]
    legal = legal[np.lexsort([arcs[name][legal] for name in ("tie_break", "node_id", "way_id")])]
    links = zip(
        *(
            values.tolist()
            for values in (legal, arcs["way_id"][legal], arcs["node_id"][legal], arcs["node_id"][legal ^ 1])
        ),
        strict=True,
    )
    leaving: dict[tuple[int, int], list[int]] = {}
    ends = {}
    for arc, way, tail, head in links:
        leaving.setdefault((way, tail), []).append(arc)
        ends[arc] = way, head
    following = {
        arc: out for arc, end in ends.items() if end[1] in bends for out in leaving.get(end, ()) if out != arc ^ 1
    }
    inner = set(following.values())
    chains = []
    for first in sorted(ends, key=inner.__contains__):  # a ring with no junction has no natural start, so comes last
        chain, arc = [], first
        while ends.pop(arc, None):
            chain.append(arc)
            arc = following.get(arc, 0)
        if chain:
            chains.append(chain)
    return chains
