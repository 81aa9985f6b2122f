"""Route mismatch as Newson and Krumm define it: the length added plus the length missed, over the true length."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.kernels import kernel
from worldtrace.pipelines.matching.fixes import make_fixes
from worldtrace.pipelines.matching.graph import RoadGraph, along_and_across, arcs_near
from worldtrace.pipelines.roads.tiles import E7

# How often each directed segment is driven. A segment is known by its ends, so that duplicate ways are one road.
Driven = Counter[tuple[float, float, float, float]]


def driven(lines: Iterable[np.ndarray]) -> Driven:
    return Counter((*a, *b) for line in lines for a, b in pairwise(line.tolist()) if a != b)


def length_m(segments: Driven) -> float:
    return float(distance_m(*np.array(list(segments)).T) @ list(segments.values())) if segments else 0.0


def mismatch(truth: Driven, found: Driven) -> float:
    return (length_m(truth - found) + length_m(found - truth)) / length_m(truth)


def driven_along(graph: RoadGraph, lines: Iterable[np.ndarray]) -> Driven:
    """The whole segments under lines that follow the roads but may begin and end between nodes."""
    arcs: list[int] = []
    for line in lines:
        under = np.zeros(len(line) - 1, np.int64)
        points = make_fixes(line[:, 0].copy(), line[:, 1].copy(), np.zeros(len(line)))
        _find_arcs(graph.arcs, graph.cell_heads, graph.cell_entries, points, np.empty(256, np.int32), under)
        arcs += under[under > 0].tolist()
    path = np.array([arc for before, arc in pairwise([0, *arcs]) if arc != before], int)
    ends = [graph.arcs[name][end] / E7 for end in (path, path ^ 1) for name in ("lon_e7", "lat_e7")]
    return Counter(zip(*(values.tolist() for values in ends), strict=True))


@kernel
def _find_arcs(
    arcs: np.ndarray, heads: np.ndarray, entries: np.ndarray, points: np.ndarray, found: np.ndarray, under: np.ndarray
) -> None:
    for i in range(len(under)):
        least_m = 1.5
        for at in range(arcs_near(arcs, heads, entries, points[i], 1.0, found)[0]):
            arc = arcs[found[at]]
            from_m, from_across_m = along_and_across(arc, points[i])
            to_m, to_across_m = along_and_across(arc, points[i + 1])
            error_m = abs(from_across_m) + abs(to_across_m) + max(-from_m, -to_m, max(from_m, to_m) - arc.length_m, 0.0)
            if error_m < least_m and abs(to_m - from_m) > 0.3:
                least_m, under[i] = error_m, found[at] ^ (to_m < from_m)
