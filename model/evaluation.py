"""Recovery and prediction: hide fixes, ask each method for them, and measure the misses in metres."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from worldtrace.model import baselines
from worldtrace.model.corpus import Corpus
from worldtrace.model.inference import Model
from worldtrace.model.kalman import Kalman
from worldtrace.model.locator import Locator
from worldtrace.model.plane import from_plane, to_plane
from worldtrace.model.road_recovery.locate import AlongRoutes, OnRoads
from worldtrace.model.scores import Scores, with_interval
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.matching.network import RoadNetwork
from worldtrace.schemas.errors import UserError

PIECE_POINTS = 120  # longer trajectories are cut; at 3 s this is the paper's mean trip of six minutes
MIN_POINTS = 12
FORECAST_POINTS = 5
GAP_S = (30, 60)
_BETWEEN_GAPS_S = (45, 90)
_TUNING_POINTS = 60_000

_INTERPOLATORS = {"linear": baselines.linear, "pchip": baselines.pchip, "spline": baselines.spline}
_EXTRAPOLATORS = {"last_fix": baselines.last_fix}


@dataclass(frozen=True)
class Protocol:
    task: str  # "recovery" or "prediction"
    interval_s: float = 3.0  # fixes are thinned to this; 0 keeps the data's own rate
    gaps: bool = False  # recovery: hide blocks of 30 to 60 s instead of half the points
    rolling: bool = False  # prediction: from every tenth point, not only at the end
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.interval_s < np.inf or self.seed < 0:
            raise UserError("the interval and the seed must be zero or more")


@dataclass(frozen=True)
class Cases:
    """Tracks in two parts: what a method is shown, and what it is asked for."""

    visible: Tracks
    hidden: Tracks
    source: np.ndarray  # for each case, the index of the track that it was cut from

    @cached_property
    def _origins(self) -> list[tuple[np.ndarray, np.ndarray]]:
        first = self.visible.offsets[:-1]
        lon, lat = self.visible.lon[first], self.visible.lat[first]
        return [(lon.repeat(part.lengths), lat.repeat(part.lengths)) for part in (self.visible, self.hidden)]

    @cached_property
    def _problems(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        east_m, north_m = to_plane(self.visible.lon, self.visible.lat, *self._origins[0])
        arrays = east_m + 1j * north_m, self.visible.seconds, self.hidden.seconds
        cuts = self.visible.offsets[1:-1], self.visible.offsets[1:-1], self.hidden.offsets[1:-1]
        return list(zip(*map(np.split, arrays, cuts, strict=True), strict=True))

    def errors_of_baseline(self, method: baselines.Method) -> np.ndarray:
        place = np.concatenate([method(*problem) for problem in self._problems])
        return distance_m(*from_plane(place.real, place.imag, *self._origins[1]), self.hidden.lon, self.hidden.lat)

    def errors_of_model(self, model: Locator) -> np.ndarray:
        lon, lat = model.locate(self.visible, self.hidden.seconds, self.hidden.offsets)
        return distance_m(lon, lat, self.hidden.lon, self.hidden.lat)


def _thinned(seconds: np.ndarray, interval_s: float) -> np.ndarray:
    """Indices of real fixes, each at least `interval_s` after the one before."""
    kept, due_s = [], -np.inf
    for index, second in enumerate(seconds.tolist()):
        if second >= due_s:
            kept.append(index)
            due_s = second + interval_s
    return np.array(kept, np.int64)


def _hide_gaps(seconds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    hidden, start_s = np.zeros(len(seconds), bool), seconds[0]
    while True:
        start_s += rng.uniform(*_BETWEEN_GAPS_S)
        end_s = start_s + rng.uniform(*GAP_S)
        if end_s + _BETWEEN_GAPS_S[0] / 3 > seconds[-1]:
            return hidden
        hidden |= (seconds > start_s) & (seconds < end_s)
        start_s = end_s


def _masks(seconds: np.ndarray, protocol: Protocol, rng: np.random.Generator) -> list[np.ndarray]:
    """For each case that a piece gives, which of its leading points are hidden."""
    n = len(seconds)
    if protocol.task == "prediction":
        ends = range(n, MIN_POINTS - 1, -10) if protocol.rolling else [n]
        return [np.arange(end) >= end - FORECAST_POINTS for end in ends]
    if protocol.gaps:
        return [_hide_gaps(seconds, rng)]
    return [np.isin(np.arange(n), 1 + rng.permutation(n - 1)[: n // 2])]


def make_cases(tracks: Tracks, protocol: Protocol) -> Cases:
    rng = np.random.default_rng(protocol.seed)
    visible, hidden, source = [], [], []
    for index in range(tracks.n_tracks):
        kept = tracks.offsets[index] + _thinned(tracks.seconds[tracks.span(index)], protocol.interval_s)
        if len(kept) < MIN_POINTS:
            continue
        for piece in np.array_split(kept, 1 if protocol.gaps else -(-len(kept) // PIECE_POINTS)):
            for mask in _masks(tracks.seconds[piece], protocol, rng):
                if mask.any():
                    visible.append(piece[: len(mask)][~mask])
                    hidden.append(piece[: len(mask)][mask])
                    source.append(index)

    def gather(points: list[np.ndarray]) -> Tracks:
        return tracks.gather(np.concatenate([np.empty(0, np.int64), *points]), list(map(len, points)))

    return Cases(gather(visible), gather(hidden), np.array(source, np.int64))


def tuned_kalman(tracks: Tracks, protocol: Protocol) -> Kalman:
    """The best settings for this protocol on these tracks; the general ones where they give no case."""
    order = np.random.default_rng(protocol.seed).permutation(tracks.n_tracks)
    n_enough = np.searchsorted(np.cumsum(tracks.lengths[order]), _TUNING_POINTS) + 1
    cases = make_cases(tracks.take(order[:n_enough]), protocol)
    if protocol.task == "prediction" and len(cases.source) < 300:  # too few ends of trips to tune on
        cases = make_cases(tracks.take(order[:n_enough]), replace(protocol, rolling=True))
    if not len(cases.source):
        return Kalman()
    return baselines.tune_kalman(lambda method: cases.errors_of_baseline(method).mean())


def measure(model: Model, cases: Cases, protocol: Protocol, kalman: Kalman) -> dict[str, np.ndarray]:
    """Each method's miss at every hidden point."""
    if not len(cases.source):
        needed = "two minutes long" if protocol.gaps else f"{MIN_POINTS} points long at this interval"
        raise UserError(f"there is nothing to score: no trajectory is {needed}")
    methods: dict[str, Callable] = {
        **(_INTERPOLATORS if protocol.task == "recovery" else _EXTRAPOLATORS),
        "constant_velocity": baselines.constant_velocity,
        "kalman": partial(baselines.kalman, kalman),
    }
    return {"unitraj": cases.errors_of_model(model)} | {
        name: cases.errors_of_baseline(method) for name, method in methods.items()
    }


def summarize(errors_m: dict[str, np.ndarray], groups: np.ndarray) -> Scores:
    """MAE and RMSE in metres, pooled over points. Intervals come from redrawing whole groups."""
    return {
        method: with_interval("mae", errors, groups) | with_interval("rmse", errors**2, groups, np.sqrt)
        for method, errors in errors_m.items()
    }


def evaluate(
    model: Model,
    source: str | os.PathLike[str],
    protocol: Protocol,
    split: str = "test",
    version: int | None = None,
    max_points: int = 2_000_000,
    roads: RoadNetwork | None = None,
) -> tuple[Scores, str]:
    """Score the model and the baselines on a lake or on shards. Also says what was scored."""
    if max_points < 1:
        raise UserError(f"--max-points must be above zero, not {max_points}")
    corpus = Corpus(source, split, version).require_rows()
    parts = corpus.sample(max_points, protocol.seed)
    cases = make_cases(corpus.tracks(parts), protocol)
    # Pieces of one recording are alike, so they are redrawn together. Shards do not say which those are.
    unit = "trace_id" if corpus.is_lake else "trajectory_id"
    groups = corpus.columns(parts, [unit])[unit].combine_chunks().dictionary_encode().indices.to_numpy()[cases.source]

    kalman = tuned_kalman(_tuning_tracks(corpus), protocol)
    errors_m, coverage = measure(model, cases, protocol, kalman), ""
    if roads is not None:
        on_roads = OnRoads(model, roads)
        with_map: dict[str, Locator] = {"unitraj_roads": on_roads, "matcher": AlongRoutes(roads)}
        errors_m = {name: cases.errors_of_model(method) for name, method in with_map.items()} | errors_m
        coverage = f" A matched route spans {on_roads.n_on_roads:,} of the points."
    scores = summarize(errors_m, groups.repeat(cases.hidden.lengths))
    tuning = "untuned, for want of data" if kalman == Kalman() else "tuned outside the test split"
    return scores, (
        f"Metres, with 95 % intervals, over {len(cases.hidden.lon):,} hidden points of "
        f"{len(np.unique(cases.source)):,} trajectories (table version {corpus.version}). Kalman is {tuning}.{coverage}"
    )


def _tuning_tracks(corpus: Corpus) -> Tracks:
    """The validation split, topped up from the train split: tuning on a few drives would handicap the baseline."""
    parts, n_wanted = [], _TUNING_POINTS
    for split in ("validation", "train"):
        if n_wanted > 0:
            source = Corpus(corpus.url, split, corpus.version)
            parts.append(source.tracks(source.sample(n_wanted)))
            n_wanted -= source.n_observed.sum()
    return Tracks.join(parts)
