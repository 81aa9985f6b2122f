"""A trained generator."""

import os
from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
from numpy.typing import ArrayLike

from worldtrace.model.checkpoint import BUNDLED, Checkpoint
from worldtrace.model.config import NetworkConfig
from worldtrace.model.generation.network import KIND, Denoiser, stack
from worldtrace.model.generation.routes import MIN_ROUTE_M, ROAD_TOLERANCE_M, Route, Track, drive, make_route
from worldtrace.model.hardware import pick_device, to_device
from worldtrace.model.inputs import checked_track
from worldtrace.schemas.errors import UserError

BUNDLED_GENERATOR = BUNDLED / "generator"
_ROUND_ROUTES = 256  # sorted by length together
_BATCH_CELLS = 12_000
_MAX_TRIP_POINTS = 20_000_000


class Generator:
    def __init__(self, network: Denoiser, device: str | None = None) -> None:
        self.device = pick_device(device)
        self.network = network.to(self.device).eval()

    def generate(self, lon: ArrayLike, lat: ArrayLike, interval_s: float = 1.0, seed: int = 0) -> Track:
        """Longitudes, latitudes and seconds of a synthetic trip along the line through the given points."""
        if np.shape(lon) != np.shape(lat) or np.ndim(lon) != 1 or np.size(lon) < 2:
            raise UserError("a route's lon and lat must be lists of one length, with 2 or more points")
        line = checked_track(lon, lat, np.arange(np.size(lon)))
        if not (made := make_route(line.lon, line.lat, ROAD_TOLERANCE_M)):
            raise UserError(f"a route must be {MIN_ROUTE_M:g} m long or more")
        return next(self.trips([made[0]], interval_s, seed))

    def trips(self, routes: Iterable[Route], interval_s: float = 1.0, seed: int = 0) -> Iterator[Track]:
        """A trip along each route."""
        if not 0.001 <= interval_s < np.inf:
            raise UserError(f"the interval must be 0.001 seconds or more, not {interval_s}")
        for route, profile in self.profiles(routes, seed):
            if np.exp(profile[:, 0]).mean() * route.length_m / interval_s > _MAX_TRIP_POINTS:
                raise UserError(f"a trip would have over {_MAX_TRIP_POINTS:,} points: raise the interval")
            yield drive(route, profile, interval_s)

    def profiles(self, routes: Iterable[Route], seed: int) -> Iterator[tuple[Route, np.ndarray]]:
        """Each route with a way to drive it, which depends on the seed and its number, not on the other routes."""
        if seed < 0:
            raise UserError("the seed must be zero or more")
        for some in batched(enumerate(routes), _ROUND_ROUTES, strict=False):
            rows = self.network.describe([route for _, route in some])
            for row, (number, route) in zip(rows, some, strict=True):
                row += [np.random.default_rng((seed, number)).standard_normal((route.n_cells, 2))] * 2
            yield from zip((route for _, route in some), self._sampled(rows), strict=True)

    def _sampled(self, rows: list[list[np.ndarray]]) -> list[np.ndarray]:
        n_cells, profiles = [len(row[1]) for row in rows], {}
        waiting = sorted(range(len(rows)), key=n_cells.__getitem__, reverse=True)
        while waiting:
            size = max(_BATCH_CELLS // n_cells[waiting[0]], 1)
            chosen, waiting = waiting[:size], waiting[size:]
            batch = to_device(stack([rows[index] for index in chosen], np.zeros(len(chosen))), self.device)
            for index, scores in zip(chosen, self.network.sample(batch).cpu().numpy(), strict=True):
                profiles[index] = self.network.profile_of(scores[: n_cells[index]])
        return [profiles[index] for index in range(len(rows))]


def load_generator(path: str | os.PathLike[str] | None = None, device: str | None = None) -> Generator:
    """The generator that `finetune generation` wrote to a folder, or the bundled one."""
    checkpoint = Checkpoint(BUNDLED_GENERATOR if path is None else path)
    config = checkpoint.read_config(KIND)
    try:
        network = Denoiser(NetworkConfig(**config["encoder"]), config["n_places"])
    except (KeyError, TypeError) as error:
        raise UserError(f"{checkpoint.url} has damaged settings: {error}") from None
    checkpoint.load_weights(network)
    return Generator(network, device)
