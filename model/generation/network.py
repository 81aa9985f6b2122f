"""The diffusion model. It denoises a trip's profile, given UniTraj's encoding of the route.

A profile is first turned into normal scores, so the model starts out with the right spread of speeds and offsets, for
walkers as for trains, and has to learn only where and in what order they come. At angle `a`, the noisy profile is
`cos(a) * scores + sin(a) * noise`, and the network gives its derivative by the angle ("v-prediction").
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor, nn
from torch.nn import functional

from worldtrace.model.batches import make_batch
from worldtrace.model.config import NetworkConfig
from worldtrace.model.generation.places import N_PLACE_FEATURES, NO_PLACES, Places
from worldtrace.model.generation.routes import Route
from worldtrace.model.hardware import to_device
from worldtrace.model.layers import NeighbourBlock
from worldtrace.model.network import UniTraj
from worldtrace.model.windows import MIN_SLOTS, Windows

KIND = "generator"
TOKEN_CELLS = 4
_WINDOW_CELLS = 64  # UniTraj reads a route in windows, as a track with a cell each second
_BATCH_WINDOWS = 512
_REACHES = (1, 2, 4, 8, 16, 3, 1)
_N_SHAPE_FEATURES = 7
_SCORES = np.linspace(-4, 4, 161)
_SAMPLING_STEPS = 16


class Noisy(NamedTuple):
    """A row per stretch of route. `encoding` has a column per token, the others one per cell."""

    encoding: Tensor
    shape: Tensor
    places: Tensor
    is_real: Tensor
    scores: Tensor  # only the loss reads this and the next two
    noise: Tensor
    angle: Tensor


def angle_at(share: np.ndarray) -> np.ndarray:
    """Slow at both ends: a trip's overall pace is settled at the highest noise, and its smoothness at the lowest."""
    return np.pi / 2 * (share - 0.12 * np.sin(2 * np.pi * share))


def _shape(route: Route) -> np.ndarray:
    """For each cell: the turn into it, and how near the route's ends are."""
    steps = np.diff(route.nodes)
    turn = np.append(0, np.angle(steps[1:] * steps[:-1].conj()))
    cells = np.arange(route.n_cells)
    ends = [np.exp(-distance / reach) for distance in (cells, cells[::-1]) for reach in (1.5, 25)]
    return np.stack([2 * turn, np.sqrt(4 * abs(turn)), np.full(len(turn), np.log(len(turn) / 400)), *ends], -1) * 2


class Denoiser(nn.Module):
    quantiles: Tensor
    place_keys: Tensor
    place_totals: Tensor

    def __init__(self, encoder: NetworkConfig, n_places: int, width: int = 64) -> None:
        super().__init__()
        self.unitraj = UniTraj(replace(encoder, decoder_blocks=0)).requires_grad_(False)
        self.register_buffer("quantiles", torch.zeros(2, len(_SCORES), dtype=torch.float64))
        self.register_buffer("place_keys", torch.zeros(n_places, dtype=torch.int64))
        self.register_buffer("place_totals", torch.zeros(n_places, 3))
        self.read_route = nn.Linear(encoder.width + TOKEN_CELLS * (_N_SHAPE_FEATURES + N_PLACE_FEATURES), width)
        self.read_profile = nn.Linear(TOKEN_CELLS * 4, width)
        self.read_angle = nn.Sequential(nn.Linear(16, width), nn.GELU(), nn.Linear(width, 2 * width * len(_REACHES)))
        self.blocks = nn.ModuleList(NeighbourBlock(width, reach) for reach in _REACHES)
        self.head = nn.Linear(width, TOKEN_CELLS * 2)
        for weight in (*self.head.parameters(), *self.read_angle[-1].parameters()):
            nn.init.zeros_(weight)

    @property
    def places(self) -> Places:
        return Places(self.place_keys.cpu().numpy(), self.place_totals.cpu().numpy())

    @staticmethod
    def quantiles_of(profiles: np.ndarray) -> np.ndarray:
        return np.quantile(profiles, ndtr(_SCORES), axis=0).T + 1e-6 * _SCORES

    @staticmethod
    def scores_of(profile: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(*pair, _SCORES) for pair in zip(profile.T, quantiles, strict=True)], -1)

    def profile_of(self, scores: np.ndarray) -> np.ndarray:
        quantiles = self.quantiles.cpu().numpy()
        return np.stack([np.interp(scores[:, axis], _SCORES, quantiles[axis]) for axis in range(2)], -1)

    @torch.no_grad()
    def encode(self, routes: list[Route]) -> list[np.ndarray]:
        """UniTraj's encoding of each route, a row per token."""
        lines = []
        for route in routes:
            beyond = np.arange(1, -route.n_cells % _WINDOW_CELLS + 1) * (route.nodes[-1] - route.nodes[-2])
            lines.append(np.append(route.nodes[1:], route.nodes[-1] + beyond).reshape(-1, _WINDOW_CELLS))
        windows = np.concatenate(lines)
        encoded = [self._encode(part) for part in np.array_split(windows, -(-len(windows) // _BATCH_WINDOWS))]
        by_route = np.split(np.concatenate(encoded), np.cumsum([len(line) for line in lines])[:-1])
        return [windows.reshape(-1, windows.shape[-1]) for windows in by_route]

    def _encode(self, place: np.ndarray) -> np.ndarray:
        n = len(place)
        seconds, nothing = np.tile(np.arange(_WINDOW_CELLS, dtype=float), (n, 1)), np.zeros((n, MIN_SLOTS))
        visible = place - place[:, :1], seconds, np.full(n, _WINDOW_CELLS)
        windows = Windows(*visible, nothing + 0j, nothing, np.zeros(n, np.int64), np.zeros(n), np.zeros(n))
        batch = to_device(make_batch(windows, self.unitraj.config.motion)[0], self.quantiles.device)
        tokens = self.unitraj.encode(batch).unflatten(1, (_WINDOW_CELLS // TOKEN_CELLS, -1)).mean(2)
        return tokens.half().cpu().numpy()

    def describe(self, routes: list[Route], own_places: list[Places] | None = None) -> list[list[np.ndarray]]:
        """For each route, its encoding, shape and places."""
        places, owns = self.places, own_places or [NO_PLACES] * len(routes)
        return [
            [encoding, _shape(route).astype(np.float16), places.features(route, own).astype(np.float16)]
            for route, encoding, own in zip(routes, self.encode(routes), owns, strict=True)
        ]

    def condition(self, batch: Noisy) -> Tensor:
        cells = torch.cat([batch.shape, batch.places], -1).unflatten(1, (-1, TOKEN_CELLS)).flatten(2)
        return self.read_route(torch.cat([batch.encoding * 0.5, cells], -1)).float()

    def derivative(self, noisy: Tensor, angle: Tensor, condition: Tensor, is_real: Tensor) -> Tensor:
        noisy, level = noisy * is_real[..., None], angle.sin()[:, None, None] + 0.02
        # At low noise, only the profile's roughness shows the noise, and it has to be enlarged to be seen.
        roughness = (functional.pad(noisy, (0, 0, 1, 1)).diff(2, 1) / (-2.5 * level)).asinh() * is_real[..., None]
        cells = torch.cat([noisy, roughness], -1).unflatten(1, (-1, TOKEN_CELLS)).flatten(2)
        tokens = condition + self.read_profile(cells)
        phases = angle.tan().clamp(1e-3, 1e3).log()[:, None] * torch.linspace(0.15, 1.5, 8, device=angle.device)
        settings = self.read_angle(torch.cat([phases.sin(), phases.cos()], -1)).unflatten(1, (len(_REACHES), 2, 1, -1))
        for block, setting in zip(self.blocks, settings.float().unbind(1), strict=True):
            tokens = block(torch.addcmul(setting[:, 0], tokens, 1 + setting[:, 1]), is_real[:, ::TOKEN_CELLS])
        with torch.autocast(tokens.device.type, enabled=False):
            return self.head(tokens).reshape(noisy.shape)

    def forward(self, batch: Noisy) -> Tensor:
        """The squared error of the derivative, for each cell."""
        cos, sin = batch.angle.cos()[:, None, None], batch.angle.sin()[:, None, None]
        noisy = cos * batch.scores + sin * batch.noise
        found = self.derivative(noisy, batch.angle, self.condition(batch), batch.is_real)
        return (found - (cos * batch.noise - sin * batch.scores)).square()

    @torch.no_grad()
    def sample(self, batch: Noisy) -> Tensor:
        """Scores, from the batch's noise, by a two-step Adams-Bashforth solver."""
        condition, noisy, earlier = self.condition(batch), batch.noise, None
        for angle, next_angle in pairwise(angle_at(np.linspace(1, 0, _SAMPLING_STEPS + 1)).tolist()):
            slope = found = self.derivative(
                noisy, noisy.new_full((len(noisy),), angle - 1e-4), condition, batch.is_real
            )
            if earlier:
                slope = found + (found - earlier[1]) * (next_angle - angle) / (2 * (angle - earlier[0]))
            noisy, earlier = noisy + (next_angle - angle) * slope, (angle, found)
        return noisy


def denoising_loss(network: nn.Module, batch: Noisy) -> Tensor:
    """The pace matters more than the offset."""
    errors = (network(batch) * batch.angle.new_tensor([0.8, 0.2])).sum(-1)
    return (errors * batch.is_real).sum() / batch.is_real.sum()


def stack(rows: list[list[np.ndarray]], angle: np.ndarray) -> Noisy:
    """Pads rows of encoding, shape, places, scores and noise into a batch."""
    n_cells = np.array([len(row[1]) for row in rows])
    n_tokens = -(-n_cells.max() // TOKEN_CELLS)

    def padded(field: int, size: int) -> Tensor:
        values = np.zeros((len(rows), size, rows[0][field].shape[1]), np.float32)
        for index, row in enumerate(rows):
            values[index, : len(row[field])] = row[field][:size]
        return torch.from_numpy(values)

    shape, places, scores, noise = (padded(field, n_tokens * TOKEN_CELLS) for field in range(1, 5))
    is_real = torch.from_numpy(np.arange(n_tokens * TOKEN_CELLS) < n_cells[:, None])
    return Noisy(padded(0, n_tokens), shape, places, is_real, scores, noise, torch.from_numpy(angle).float())
