"""What the road network is told of a gap: its route, the motion round it, and the model's two answers for each time.

Nothing depends on the place, the heading or the side of the road. These numbers are part of the weights' meaning.
"""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldtrace.model.road_recovery.routes import Routes
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.pipelines.geo import METRES_PER_DEGREE

if TYPE_CHECKING:
    from worldtrace.model.inference import Model

SHORTEST_GAP_S = 4.0  # in a shorter one, the fixes say more than the map
N_CELLS = 24  # of equal length, along a gap's route
_LINE_POINTS = 4 * N_CELLS + 1
_REACH = np.array([0, 1, 2, 4, 8, 20])  # speeds on each side of a gap are taken between these fixes
_HABIT_FIXES = 60
N_GAP_FEATURES, N_CELL_FEATURES = 15 + 6 * (len(_REACH) - 1), 17


class Gaps(NamedTuple):
    """Places are metres east and north of the fix before the gap. Shares are of its time, or of its route's length."""

    features: Tensor
    cells: Tensor
    line: Tensor  # the route, at even steps
    end_offsets: Tensor  # from the road to the two fixes
    duration_s: Tensor
    length_m: Tensor
    # The rest have a row per time that is asked for.
    gap: Tensor
    time_share: Tensor
    free_place: Tensor  # the model's answer without the map
    free_share: Tensor  # where the route passes nearest to that
    straight_share: Tensor  # the model's answer on the route pulled straight
    target: Tensor  # the true place; only the loss reads it


def _log(values: np.ndarray, unit: float) -> np.ndarray:
    return np.log1p(values / unit)


def _angle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Zero if either has next to no length."""
    return abs(np.angle(a * b.conj() + 1e-4))


def _tensor(values: np.ndarray) -> Tensor:
    pairs = np.stack([values.real, values.imag], -1) if values.dtype.kind == "c" else values
    return torch.from_numpy(pairs.astype(np.float32))


def _nearest_share(lines: np.ndarray, places: np.ndarray, astray_m: np.ndarray) -> np.ndarray:
    """Where each line passes nearest to its place. Where it doubles back, `astray_m` tells the two ways apart."""
    rows = np.arange(len(lines))
    node = (abs(lines - places[:, None]) + 0.05 * astray_m).argmin(1).clip(1, _LINE_POINTS - 2)
    step = (lines[rows, node + 1] - lines[rows, node - 1]) / 2
    beyond = ((places - lines[rows, node]) * step.conj()).real / (abs(step) ** 2 + 1e-4)
    return (node + beyond.clip(-1, 1)) / (_LINE_POINTS - 1)


def straight_answers_m(model: Model, routes: Routes, at: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Where on its route the model puts each time, when it is shown the route laid out along the equator."""
    stretch = routes.stretch_of(before)
    used, counts = np.unique(stretch, return_counts=True)
    start_m = routes.fix_m[routes.stretches[:-1]]
    lon = (routes.fix_m - start_m.repeat(np.diff(routes.stretches))) / METRES_PER_DEGREE
    straight = Tracks(lon, np.zeros_like(lon), routes.tracks.seconds, routes.stretches).take(used)
    return start_m[stretch] + model.locate(straight, at, offsets_of(counts))[0] * METRES_PER_DEGREE


class GapDescriber:
    """Holds running totals along the routes and the tracks, so that any stretch of them is summed at once."""

    def __init__(self, routes: Routes) -> None:
        self.routes = routes

    def describe(self, at: np.ndarray, before: np.ndarray, free_place: np.ndarray, straight_m: np.ndarray) -> Gaps:
        routes, seconds = self.routes, self.routes.tracks.seconds
        first, gap = np.unique(before, return_inverse=True)
        ends = first[:, None] + [0, 1]
        start_m, origin = routes.fix_m[first], routes.fix_place[first]
        length_m, duration_s = np.diff(routes.fix_m[ends])[:, 0], np.diff(seconds[ends])[:, 0]
        line_m = start_m[:, None] + length_m[:, None] * np.linspace(0, 1, _LINE_POINTS)
        line = routes.place_at(line_m) - origin[:, None]
        offsets = routes.fix_place[ends] - origin[:, None] - line[:, [0, -1]]
        free_place = free_place - origin[gap]
        straight_share = np.clip((straight_m - start_m[gap]) / np.maximum(length_m, 1)[gap], 0, 1)
        free_share = _nearest_share(line[gap], free_place, abs(line_m[gap] - straight_m[:, None]))
        time_share = (at - seconds[before]) / duration_s[gap]
        by_gap = self._gap_features(first, line, offsets), self._cell_features(line_m), line, offsets
        by_time = time_share, free_place, free_share, straight_share, np.zeros_like(free_place)
        return Gaps._make(
            [*map(_tensor, (*by_gap, duration_s, length_m)), torch.from_numpy(gap), *map(_tensor, by_time)]
        )

    @cached_property
    def _habit_totals(self) -> np.ndarray:
        """Up to each fix: seconds, metres, metres times speed, seconds standing, and distance from the road."""
        routes = self.routes
        step_s = np.where(routes.is_linked, np.diff(routes.tracks.seconds, append=0), 0)
        step_m = np.where(routes.is_linked, np.diff(routes.fix_m, append=0), 0)
        speed_mps = step_m / np.maximum(step_s, 1e-3)
        away_m = np.where(routes.is_linked, abs(routes.fix_place - routes.place_at(np.nan_to_num(routes.fix_m))), 0)
        steps = np.c_[step_s, step_m, step_m * np.minimum(speed_mps, 60), step_s * (speed_mps < 0.7), away_m]
        return np.cumsum(steps, 0) - steps

    def _gap_features(self, first: np.ndarray, line: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        routes, seconds, last = self.routes, self.routes.tracks.seconds, first + 1
        stretch = routes.stretch_of(first)
        low, high = routes.stretches[stretch], routes.stretches[stretch + 1] - 1
        duration_s, length_m = seconds[last] - seconds[first], routes.fix_m[last] - routes.fix_m[first]
        mean_mps = length_m / duration_s

        since, until = np.maximum(first - _HABIT_FIXES, low), np.minimum(last + _HABIT_FIXES, high)
        total_s, total_m, cruise, standing_s, away_m = (self._habit_totals[until] - self._habit_totals[since]).T
        columns = [
            np.log(duration_s / 30),
            _log(length_m, 30) - 2,
            _log(mean_mps, 2) - 1.5,
            _log(abs(length_m - abs(line[:, -1] - line[:, 0])), 10),
            *_log(abs(offsets), 4).T,
            _log(abs(offsets[:, 0] - offsets[:, 1]), 4),
            routes.confidence[first],
            routes.confidence[last],
            _log(total_m / total_s, 2) - 1.5,
            _log(cruise / (total_m + 1), 2) - 2,
            3 * standing_s / total_s,
            _log(away_m / (until - since), 4),
        ]
        for edge, side, road in ((first, -1, line[:, 0] - line[:, 4]), (last, 1, line[:, -1] - line[:, -5])):
            fixes = np.clip(edge[:, None] + side * _REACH, low[:, None], high[:, None])
            span_s = abs(np.diff(seconds[fixes]))
            speed_mps = abs(np.diff(routes.fix_m[fixes])) / np.maximum(span_s, 1e-3)
            faster = (_log(speed_mps, 2) - _log(mean_mps, 2)[:, None]) * (span_s > 0)
            heading = routes.fix_place[fixes[:, 1]] - routes.fix_place[edge]
            columns += [*np.tanh(2 * faster).T, *(_log(speed_mps, 2) - 1.5).T, *(_log(span_s, 1) / 2 - 1).T]
            columns.append(_angle(heading, road))
        return np.stack(columns, -1).clip(-6, 6)

    @cached_property
    def _landmarks(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For junctions, those with a road as large as ours, and bends: where they are, and their running total."""
        routes, nodes = self.routes, self.routes.nodes
        ahead, behind = (routes.place_at(routes.node_m + step_m) - routes.node_place for step_m in (1, -1))
        sizes = nodes["n_side_roads"], nodes["side_kmh"] >= nodes["free_kmh"], _angle(ahead, -behind)
        return [
            (np.r_[-1e9, routes.node_m[size > 0], 1e18], np.cumsum(np.r_[0, size[size > 0], 0.0])) for size in sizes
        ]

    def _cell_features(self, line_m: np.ndarray) -> np.ndarray:
        routes, edges_m, middle_m = self.routes, line_m[:, ::4], line_m[:, 2::4]
        here, node = routes.place_at(middle_m), routes.nodes[np.searchsorted(routes.node_m, middle_m, "right") - 1]
        columns = [
            np.broadcast_to(np.linspace(-1, 1, N_CELLS), middle_m.shape),
            np.exp((edges_m[:, :1] - middle_m) / 30),
            np.exp((middle_m - edges_m[:, -1:]) / 30),
            np.log(node["free_kmh"] / 40),
            node["is_one_way"],
            node["is_illegal"],
        ]
        for reach_m in (12, 30, 80):
            columns.append(
                _angle(routes.place_at(middle_m + reach_m) - here, here - routes.place_at(middle_m - reach_m))
            )
        for landmark_m, total in self._landmarks:
            columns.append(_log(np.diff(total[np.searchsorted(landmark_m, edges_m) - 1]), 1))
        for landmark_m, _ in self._landmarks[:2]:
            ahead = np.searchsorted(landmark_m, middle_m)
            columns += [np.exp((middle_m - landmark_m[ahead]) / 30), np.exp((landmark_m[ahead - 1] - middle_m) / 30)]
        columns.append(
            _angle(
                routes.place_at(middle_m + 50) - routes.place_at(middle_m + 20), here - routes.place_at(middle_m - 10)
            )
        )
        return np.stack(columns, -1)
