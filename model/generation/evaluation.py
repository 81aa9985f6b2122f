"""`evaluate generation`: drive the routes of held-out trips, and compare the two crowds."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import jensenshannon

from worldtrace.model.corpus import Corpus
from worldtrace.model.generation.generator import Generator
from worldtrace.model.generation.routes import Track, Trip, drive
from worldtrace.model.generation.sources import require_routes, sample_trips
from worldtrace.model.scores import Scores
from worldtrace.pipelines.geo import distance_m, wrap_degrees
from worldtrace.schemas.errors import UserError

GRID_CELLS = 16
DRAWS = 8  # generated trips for each real one
_N_BINS = 40
_MOTIONS = ("speed_divergence", "step_divergence", "acceleration_divergence")

Box = tuple[float, float, float, float]  # west, south, east, north


class Crowd(NamedTuple):
    """The points of many trips."""

    lon: np.ndarray
    lat: np.ndarray
    speed_mps: np.ndarray
    step_m: np.ndarray
    acceleration_mps2: np.ndarray

    @staticmethod
    def of(tracks: Sequence[Track]) -> Crowd:
        rows = []
        for lon, lat, seconds in tracks:
            step_m, step_s = distance_m(lon[:-1], lat[:-1], lon[1:], lat[1:]), np.diff(seconds)
            rows.append((lon, lat, step_m / step_s, step_m, np.diff(step_m / step_s) / step_s[1:]))
        return Crowd(*map(np.concatenate, zip(*rows, strict=True)))

    def box(self) -> Box:
        lon = self.lon[0] + wrap_degrees(self.lon - self.lon[0])
        return wrap_degrees(lon.min()), self.lat.min(), wrap_degrees(lon.max()), self.lat.max()

    def counts(self, box: Box, n_cells: int = GRID_CELLS) -> np.ndarray:
        """Points in each cell of a grid, a row for each longitude."""
        west, south, east, north = box
        # The margin keeps a box of no width, and the points beside a road on its edge, countable.
        span, margin = (east - west) % 360 or east - west, 1e-4
        edges = (0, span + 2 * margin), (south - margin, north + margin)
        return np.histogram2d((self.lon - west + margin) % 360, self.lat, n_cells, edges)[0]


def divergence(counts: np.ndarray, other: np.ndarray) -> float:
    """Jensen-Shannon, in nats: 0 for the same shares, and log 2 for nothing in common."""
    if not (counts.any() and other.any()):
        return float(np.log(2))
    return float(np.nan_to_num(jensenshannon(counts.ravel(), other.ravel())) ** 2)  # rounding can make a root of -0


def compare(crowd: Crowd, real: Crowd, box: Box) -> dict[str, float]:
    scores = {"density_error": divergence(crowd.counts(box), real.counts(box))}
    for name, ours, theirs in zip(_MOTIONS, crowd[2:], real[2:], strict=True):
        low, high = np.quantile(theirs, [0.002, 0.998]) if len(theirs) else (0, 1)
        counts = (np.histogram(values.clip(low, high), _N_BINS, (low, high))[0] for values in (ours, theirs))
        scores[name] = divergence(*counts)
    return scores


def _evenly_timed(track: Track) -> Track:
    """At its usual interval. A logger that pauses in a stop would otherwise leave the stop out of the count."""
    lon, lat, seconds = track
    at = np.arange(seconds[0], seconds[-1] + 1e-6, np.median(np.diff(seconds)))
    return wrap_degrees(np.interp(at, seconds, np.unwrap(lon, period=360))), np.interp(at, seconds, lat), at


def crowds_of(generator: Generator, trips: list[Trip], seed: int = 0) -> dict[str, list[Track]]:
    """The real trips, and their routes as each method drives them. Each has the interval of its real trip."""
    real, routes = [_evenly_timed(trip.track) for trip in trips], [trip.route for trip in trips]
    intervals_s = [seconds[1] - seconds[0] for _, _, seconds in real]
    pace = sum(seconds[-1] - seconds[0] for _, _, seconds in real) / sum(route.length_m for route in routes)
    steady = [(route, np.tile([np.log(pace), 0], (route.n_cells, 1))) for route in routes]
    drawn = zip(generator.profiles(routes * DRAWS, seed), intervals_s * DRAWS, strict=True)
    return {
        "real": real,
        "unitraj": [drive(*pair, interval_s) for pair, interval_s in drawn],
        "constant_speed": [drive(*pair, interval_s) for pair, interval_s in zip(steady, intervals_s, strict=True)],
    }


def score(tracks: dict[str, list[Track]], box: Box | None = None) -> Scores:
    """Each method against the real trips, and two floors that the size of the sample sets."""
    real, n_trips = Crowd.of(tracks["real"]), len(tracks["real"])
    box = box or real.box()
    if not real.counts(box).any():
        raise UserError("no point of these trips lies in --bbox: give west,south,east,north in degrees")
    scores = {method: compare(Crowd.of(tracks[method]), real, box) for method in ("unitraj", "constant_speed")}
    drawn = tracks["unitraj"]
    scores["unitraj_against_itself"] = compare(Crowd.of(drawn[n_trips:]), Crowd.of(drawn[:n_trips]), box)
    if n_trips > 1:
        halves = np.array_split(np.random.default_rng(0).permutation(n_trips), 2)
        first, second = (Crowd.of([tracks["real"][index] for index in half]) for half in halves)
        scores["real_against_real"] = compare(first, second, box)
    return scores


def draw_heat_maps(tracks: dict[str, list[Track]], box: Box | None, path: Path) -> None:
    """Each crowd's share of points, on a fine grid and on the scored one."""
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure

    crowds = {name: Crowd.of(some) for name, some in tracks.items()}
    west, south, east, north = box = box or crowds["real"].box()
    width = ((east - west) % 360 + 1e-4) * np.cos(np.radians((south + north) / 2))
    aspect = np.clip((north - south + 1e-4) / width, 0.3, 3)
    figure = Figure((10, 6.6 * min(aspect, 1.2) + 0.4), layout="constrained")
    for row, n_cells in zip(figure.subplots(2, len(crowds)), (8 * GRID_CELLS, GRID_CELLS), strict=True):
        counts = {name: crowd.counts(box, n_cells) for name, crowd in crowds.items()}
        shares = {name: values / max(values.sum(), 1) for name, values in counts.items()}
        norm = PowerNorm(0.5, 0, np.quantile(shares["real"][shares["real"] > 0], 0.99))
        for axes, (name, share) in zip(row, shares.items(), strict=True):
            axes.imshow(share.T, "inferno", norm, aspect=aspect, origin="lower")
            axes.set(xticks=[], yticks=[], title=f"{name.replace('_', ' ')}, {n_cells} by {n_cells}")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)


def evaluate_generation(
    generator: Generator,
    source: str | os.PathLike[str],
    split: str = "test",
    version: int | None = None,
    *,
    most_km: float = 5_000,
    box: Box | None = None,
    heat_maps: Path | None = None,
    seed: int = 0,
) -> tuple[Scores, str]:
    """Score a generator on a lake or on shards. Also says what was scored."""
    corpus = Corpus(source, split, version).require_rows()
    trips = require_routes(sample_trips(corpus, most_km, seed), corpus.url)
    tracks = crowds_of(generator, trips, seed)
    scores = score(tracks, box)
    if heat_maps:
        draw_heat_maps(tracks, box, heat_maps)
    n_unmatched = sum(not trip.is_matched for trip in trips)
    unmatched = f" {n_unmatched:,} have no match, so their routes are their own fixes, simplified." * bool(n_unmatched)
    return scores, (
        f"Jensen-Shannon divergences in nats, of {DRAWS} generated trips along the route of each of {len(trips):,} "
        f"real ones (table version {corpus.version}).{unmatched}"
    )
