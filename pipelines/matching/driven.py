"""A trace's routes as one line with a scale in metres: where each fix lies on it, and the junctions that it passes."""

from typing import NamedTuple

import numpy as np

from worldtrace.pipelines.geo import wrap_degrees
from worldtrace.pipelines.matching import placement
from worldtrace.pipelines.matching.graph import RoadGraph
from worldtrace.pipelines.matching.matcher import Engine
from worldtrace.pipelines.roads.tiles import E7
from worldtrace.schemas.roads import ROAD_CLASS_KMH

_FREE_KMH = np.array(list(ROAD_CLASS_KMH.values()))
NODE = np.dtype(
    [
        ("route_m", "f8"),  # routes follow each other, with a space between
        ("lon", "f8"),
        ("lat", "f8"),
        ("is_last", "?"),  # of its route
        ("free_kmh", "f4"),  # of the road onward, by its class
        ("is_one_way", "?"),
        ("is_illegal", "?"),
        ("n_side_roads", "i2"),
        ("side_kmh", "f4"),  # of the fastest side road from which traffic comes; 0 if there is none
    ]
)


class Driven(NamedTuple):
    nodes: np.ndarray
    route_m: np.ndarray  # for each fix, like the next two; NaN if it is unmatched
    confidence: np.ndarray
    is_linked: np.ndarray  # whether one route leads from it to the next fix


def drive_fixes(engine: Engine, graph: RoadGraph, fixes: np.ndarray) -> Driven:
    legs = engine.place(graph, fixes)
    if not len(legs):
        return Driven(np.zeros(0, NODE), fixes["route_m"], fixes["confidence"], np.zeros(len(fixes), bool))
    placement.make_monotonic(fixes, np.empty(len(fixes), placement.POOL))
    route_m = fixes["route_m"]
    route = np.where(np.isnan(route_m), np.nan, legs["route"][np.searchsorted(legs["route_m"], route_m, "right") - 1])
    return Driven(_nodes(graph.arcs, legs), route_m, fixes["confidence"], np.diff(route, append=np.nan) == 0)


def _nodes(arcs: np.ndarray, legs: np.ndarray) -> np.ndarray:
    """The start of each leg, and the end of each route."""
    ends_route = np.diff(legs["route"], append=-1) != 0
    legs = legs.repeat(1 + ends_route)
    is_end = np.diff(legs["route"], append=-1) != 0
    arc, offset_m = legs["arc"], np.where(is_end, legs["to_m"], legs["from_m"])
    start, end = arcs[arc], arcs[arc ^ 1]
    share = offset_m / np.maximum(start["length_m"], 1e-6)

    nodes = np.zeros(len(legs), NODE)
    nodes["is_last"], nodes["route_m"] = is_end, legs["route_m"] + offset_m - legs["from_m"]
    nodes["lon"] = wrap_degrees(start["lon_e7"] / E7 + share * wrap_degrees(end["lon_e7"] / E7 - start["lon_e7"] / E7))
    nodes["lat"] = (start["lat_e7"] + share * (end["lat_e7"] - start["lat_e7"])) / E7
    nodes["free_kmh"], nodes["is_one_way"] = _FREE_KMH[start["road_class"]], end["wrong_way"]
    nodes["is_illegal"] = start["wrong_way"] | start["no_access"]

    way_back, other = np.roll(arc, 1) ^ 1, np.where(offset_m > 0, arc, start["sibling"])
    while (is_open := other != arc).any():  # round the ring of arcs that leave each node
        is_side = is_open & (other != way_back)
        side_kmh = _FREE_KMH[arcs["road_class"][other]] * (is_side & ~arcs["wrong_way"][other ^ 1])
        nodes["n_side_roads"] += is_side
        nodes["side_kmh"] = np.maximum(nodes["side_kmh"], side_kmh)
        other = np.where(is_open, arcs["sibling"][other], arc)
    return nodes
