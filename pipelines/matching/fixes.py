"""A trace as the kernels see it, and the fixes that become steps of the hidden Markov model."""

from typing import Any

import numpy as np

from worldtrace.pipelines.kernels import helper, kernel
from worldtrace.pipelines.matching.graph import BAND_BITS, METRES_PER_E7, RoadGraph, arcs_near, metres_per_lon_e7
from worldtrace.pipelines.roads.tiles import E7, reach_m, wrap_e7
from worldtrace.schemas.roads import MAX_SEARCH_RADIUS_M

FIX = np.dtype(
    [
        ("lon_e7", "i8"),
        ("lat_e7", "i8"),
        ("metres_per_lon_e7", "f8"),
        ("seconds", "f8"),
        ("route_m", "f8"),  # how far along its route it is placed; NaN if unmatched
        ("confidence", "f8"),
    ]
)
STEP = np.dtype(
    [
        ("fix", "i8"),
        ("reach_m", "f8"),
        ("speed_mps", "f8"),
        ("east", "f8"),  # the heading, as a vector whose length says how far it can be trusted
        ("north", "f8"),
        ("weight", "f8"),  # below 1 where the fixes drift round a standing vehicle
        ("memory", "f8"),  # the share of the receiver's drift that has lasted since the step before
        ("detour_m", "f8"),  # the detour that costs 1
        ("u_turn", "f8"),  # the cost of one
        ("beam", "f8"),
        ("radius_m", "f8"),
        ("best", "f8"),  # the least cost so far
        ("first_state", "i8"),
        ("first_trail", "i8"),
        ("chosen", "i8"),  # its state on the best path
        ("route_m", "f8"),
        ("confidence", "f8"),
    ]
)

_MAP_RADIUS_M = 250.0
_N_MAP_SAMPLES = 25


@helper
def between(a: Any, b: Any) -> tuple[float, float, float]:
    """Metres east, north and in a straight line from one fix to another."""
    east_m, north_m = wrap_e7(b.lon_e7 - a.lon_e7) * b.metres_per_lon_e7, (b.lat_e7 - a.lat_e7) * METRES_PER_E7
    return east_m, north_m, np.sqrt(east_m * east_m + north_m * north_m)


def make_fixes(lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    fixes = np.empty(len(lon), FIX)
    _fill_fixes(lon, lat, seconds, fixes)
    return fixes


@kernel
def _fill_fixes(lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray, fixes: np.ndarray) -> None:
    band, scale = 1 << 40, 0.0
    for i in range(len(fixes)):
        fix = fixes[i]
        fix.lon_e7, fix.lat_e7, fix.seconds = np.rint(lon[i] * E7), np.rint(lat[i] * E7), seconds[i]
        if fix.lat_e7 >> BAND_BITS != band:
            band = fix.lat_e7 >> BAND_BITS
            scale = metres_per_lon_e7((band + 0.5) * 2**BAND_BITS)
        fix.metres_per_lon_e7, fix.route_m, fix.confidence = scale, np.nan, 0.0


def has_map(graph: RoadGraph, fixes: np.ndarray) -> bool:
    """Whether there are roads near most of the trace."""
    samples = fixes[np.linspace(0, len(fixes) - 1, _N_MAP_SAMPLES).astype(int)]
    return 2 * _count_near_roads(
        graph.arcs, graph.cell_heads, graph.cell_entries, samples, np.empty(0, np.int32)
    ) > len(samples)


@kernel
def _count_near_roads(
    arcs: np.ndarray, heads: np.ndarray, entries: np.ndarray, fixes: np.ndarray, found: np.ndarray
) -> int:
    n = 0
    for i in range(len(fixes)):
        n += arcs_near(arcs, heads, entries, fixes[i], _MAP_RADIUS_M, found)[1] < np.inf
    return n


@kernel
def choose_steps(fixes: np.ndarray, noise_m: float, model: Any, steps: np.ndarray) -> int:
    """Fixes nearer to each other than the noise say nothing new, and make a standing vehicle seem to turn."""
    spacing_m = model.spacing_m + model.spacing_per_noise * noise_m
    n, last, gap_s = 0, 0, 0.0
    for i in range(len(fixes)):
        fix, before, after = fixes[i], fixes[max(i - 1, 0)], fixes[min(i + 1, len(fixes) - 1)]
        gap_s = max(gap_s, fix.seconds - before.seconds)
        moved_m = between(fixes[last], fix)[2]
        if 0 < i < len(fixes) - 1 and moved_m < spacing_m and between(fix, after)[2] < 4 * spacing_m:
            continue
        step = steps[n]
        step.fix, step.radius_m = i, min(max(model.search_radius_m, 4 * noise_m), MAX_SEARCH_RADIUS_M)
        east_in_m, north_in_m, in_m = between(before, fix)
        east_out_m, north_out_m, out_m = between(fix, after)
        in_s, out_s = fix.seconds - before.seconds, after.seconds - fix.seconds
        step.reach_m = reach_m(in_m, in_s)
        step.speed_mps = min(in_m / max(in_s, 1.0), out_m / max(out_s, 1.0))
        # The mean of the two directions is short at a corner, at a spike and at a crawl, as our trust in it should be.
        trust_in = 0.5 / (in_m + model.heading_floor_m) / (1 + (in_s / model.heading_s) ** 2)
        trust_out = 0.5 / (out_m + model.heading_floor_m) / (1 + (out_s / model.heading_s) ** 2)
        step.east = east_in_m * trust_in + east_out_m * trust_out
        step.north = north_in_m * trust_in + north_out_m * trust_out
        pace_mps = moved_m / max(fix.seconds - fixes[last].seconds - gap_s, 1e-3) if i else np.inf
        step.weight = min(max(pace_mps / model.crawl_mps, model.crawl_weight), 1.0)
        step.memory = np.exp((fixes[last].seconds - fix.seconds) / model.drift_s) if i else 0.0
        # Time unobserved makes a detour likelier, unless the vehicle got nowhere in it, and turning round too.
        step.detour_m = model.detour_m + min(model.detour_m_per_s * gap_s, model.detour_per_m * moved_m, 200.0)
        step.u_turn = model.u_turn_penalty * (0.3 + 0.7 / (1 + gap_s / model.u_turn_s))
        step.beam = model.sparse_beam + (model.beam - model.sparse_beam) * model.detour_m / step.detour_m
        n, last, gap_s = n + 1, i, 0.0
    return n
