"""The costs of the hidden Markov model, as negative log likelihoods."""

from typing import Any

import numpy as np

from worldtrace.pipelines.kernels import helper
from worldtrace.pipelines.matching.graph import is_forbidden_turn
from worldtrace.schemas.roads import ROAD_CLASS_KMH, MatchSettings

# Fitted on half of the Kubicka drives and on simulated ones; `benchmarks.matching` reports the rest apart.
TUNED = {
    # Noise, and which fixes become steps
    "min_noise_m": 5.0,
    "noise_factor": 0.9,
    "spacing_m": 12.0,
    "spacing_per_noise": 2.0,
    "crawl_mps": 2.0,  # slower than this, fixes may be drifting round a standing vehicle ...
    "crawl_weight": 0.4,  # ... and count for as little as this
    # A fix's position
    "tail": 5.0,  # degrees of freedom of the error's t distribution
    "offset": 0.4,  # weight of its distance from the road ...
    "shape": 0.75,  # ... and of how that differs from the drift of the fixes before it
    "shape_noise": 0.8,
    "drift_s": 30.0,
    "drift_gain": 0.9,
    # Its motion
    "heading": 3.0,
    "heading_floor_m": 3.0,
    "heading_s": 5.0,
    "speeding": 2.0,
    # The route between steps
    "detour_m": 6.0,  # the detour that costs 1 ...
    "detour_m_per_s": 1.5,  # ... grows with the time between fixes ...
    "detour_per_m": 0.35,  # ... as far as the distance between them allows
    "turn": 1.0,  # a right angle at a junction
    "u_turn_s": 30.0,  # a U-turn is cheaper in a gap this long
    "dead_end": 0.45,  # the share of its penalty that is left at one
    "wrong_way_stretch": 0.7,
    "minor_road_m": 100.0,  # the length of a slow road that costs 1 more than a main one
    "minor_road_detours": 4.0,
    # Disbelieving fixes
    "outlier": 7.5,
    "max_skips": 8.0,
    "off_road": 7.0,
    "restart": 9.0,  # paid on leaving the roads, and again on joining them
    # The search
    "beam": 11.0,
    "sparse_beam": 7.5,
    "trouble": 14.0,  # the cost of three steps at which it goes back ...
    "second_look_s": 45.0,  # ... this far ...
    "second_look": 2.0,  # ... and widens the beam by this factor
}
_FROM_SETTINGS = (
    "search_radius_m",
    "max_gap_m",
    "u_turn_penalty",
    "wrong_way_penalty",
    "turn_restriction_penalty",
    "no_access_penalty",
)
MODEL = np.dtype([(name, "f8") for name in (*TUNED, *_FROM_SETTINGS)])

_FREE_MPS = np.array(list(ROAD_CLASS_KMH.values())) / 3.6
_SLOWNESS = np.clip(50 / 3.6 / _FREE_MPS - 1, 0, 2)  # 0 on main roads
_TOP_MPS = np.array(
    [np.inf if name in ("unclassified", "road") else 2.5 * kmh / 3.6 for name, kmh in ROAD_CLASS_KMH.items()]
)


def make_model(settings: MatchSettings) -> np.void:
    return np.array([(*TUNED.values(), *(getattr(settings, name) for name in _FROM_SETTINGS))], MODEL)[0]


@helper
def position_cost(model: Any, step: Any, distance_m2: float, surprise_m2: float, noise_m: float) -> float:
    """For a fix's distance from the road, and from where the drift so far would put it.

    Errors last, so a road of the trace's shape a little to one side beats one that is near by turns. Both terms follow
    Student's t: real errors have far heavier tails than a normal distribution.
    """
    scale_m2 = model.tail * noise_m * noise_m
    offset = model.offset * np.log(1 + distance_m2 / scale_m2)
    shape = model.shape * np.log(1 + surprise_m2 / (scale_m2 * (1 + (model.shape_noise**2 - 1) * step.memory**2)))
    return (model.tail + 1) / 2 * (offset + shape)


@helper
def motion_cost(model: Any, step: Any, arc: Any) -> float:
    """For heading across an arc, or going much faster than its class of road allows."""
    trust = np.sqrt(step.east * step.east + step.north * step.north)
    speeding = min(max(step.speed_mps / _TOP_MPS[arc.road_class] - 1, 0.0), 1.0)
    return model.heading * (trust - step.east * arc.east - step.north * arc.north) + model.speeding * speeding


@helper
def cost_per_m(model: Any, step: Any, arc: Any) -> float:
    detour = (1 + model.wrong_way_stretch * arc.wrong_way) / step.detour_m
    return detour + _SLOWNESS[arc.road_class] / max(model.minor_road_m, model.minor_road_detours * step.detour_m)


@helper
def entry_cost(model: Any, arc: Any) -> float:
    return model.wrong_way_penalty * arc.wrong_way + model.no_access_penalty * arc.no_access


@helper
def turn_cost(model: Any, arcs: np.ndarray, rules: np.ndarray, a: int, onto: int, u_turn: float) -> float:
    """For going from the end of one arc onto another."""
    arc, new = arcs[a], arcs[onto]
    cost = 1e-6 * new.tie_break
    if onto == a ^ 1:
        cost += u_turn * (model.dead_end if new.sibling == onto else 1.0)
    elif arcs[new.sibling].sibling != onto:  # a junction, not a mere bend
        cost += model.turn * (1 - arc.east * new.east - arc.north * new.north)
    if new.wrong_way and not arc.wrong_way:
        cost += model.wrong_way_penalty
    if new.no_access and not arc.no_access:
        cost += model.no_access_penalty
    if arc.turn_rule and is_forbidden_turn(arcs, rules, a, onto):
        cost += model.turn_restriction_penalty
    return cost
