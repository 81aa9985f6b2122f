"""A trained UniTraj, for tracks of any length, rate and place."""

import os
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike

from worldtrace.model.batches import Batch, make_batch
from worldtrace.model.checkpoint import Checkpoint, weights_id
from worldtrace.model.config import NetworkConfig
from worldtrace.model.embedding.anomaly import anomalies
from worldtrace.model.embedding.vectors import RECIPE, embeddings, part_of
from worldtrace.model.hardware import pick_device, to_device
from worldtrace.model.inputs import checked_times, checked_track
from worldtrace.model.network import UniTraj
from worldtrace.model.plane import from_plane
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.model.windows import SHORTEST_STEP_S, Selection, Windows, at_most_1_hz, batched, tiled
from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.geo import wrap_degrees
from worldtrace.schemas.errors import UserError

if TYPE_CHECKING:
    from worldtrace.pipelines.matching.network import RoadNetwork

KIND = "unitraj"
_WINDOW_QUERIES = 64
# What the network has seen.
_LONGEST_STEP_S = 30.0
_FASTEST_MPS = 40.0


class Model:
    """Times are seconds on any clock, or `datetime64` values. A point with a missing value is left out."""

    def __init__(self, network: UniTraj, window_points: int, device: str | None = None) -> None:
        self.device = pick_device(device)
        self.network = network.to(self.device).eval()
        self.window_points = window_points

    @property
    def version(self) -> str:
        """A hash of the weights: the `model_version` of its rows in a lake."""
        return weights_id(self.network, str(self.window_points), RECIPE)

    def recover(
        self, lon: ArrayLike, lat: ArrayLike, seconds: ArrayLike, at: ArrayLike, roads: RoadNetwork | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude at each of the times `at`. At the time of a fix, that fix."""
        track, wanted = checked_track(lon, lat, seconds), checked_times(at, like=seconds)
        locate = self.locate
        if roads is not None:
            from worldtrace.model.road_recovery.locate import OnRoads  # it imports this module, and the matcher

            locate = OnRoads(self, roads).locate
        lon, lat = locate(track, wanted.ravel(), offsets_of([wanted.size]))
        return lon.reshape(wanted.shape), lat.reshape(wanted.shape)

    def predict(
        self, lon: ArrayLike, lat: ArrayLike, seconds: ArrayLike, at: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """Longitude and latitude at the times `at`, which are on the track's clock and not before its end."""
        end_s = checked_track(lon, lat, seconds).seconds[-1]
        if (checked_times(at, like=seconds) < end_s).any():
            raise UserError("predict takes times after the last fix, on the track's clock; recover takes earlier ones")
        return self.recover(lon, lat, seconds, at)

    def embed(self, lon: ArrayLike, lat: ArrayLike, seconds: ArrayLike, by: str = "both") -> np.ndarray:
        """A unit vector for the track's `route`, its `motion` or `both`. The product of two is their similarity."""
        return self.embed_tracks(checked_track(lon, lat, seconds), by)[0]

    def anomaly(self, lon: ArrayLike, lat: ArrayLike, seconds: ArrayLike) -> float:
        """The score of the track's oddest jump or detour. Over 1 is rare in ordinary driving."""
        return float(anomalies(checked_track(lon, lat, seconds, 3), self.locate).score[0])

    def embed_tracks(self, tracks: Tracks, by: str = "both") -> np.ndarray:
        """`embed` for many tracks at once."""
        return part_of(embeddings(tracks, self.encode_tracks), by)

    def encode_tracks(self, tracks: Tracks) -> np.ndarray:
        """The encoder's own vector for each track: the mean over its windows, by their lengths."""
        tracks = tracks.where(at_most_1_hz(tracks))
        selection, owner = tiled(tracks, self.window_points)
        vectors = np.zeros((tracks.n_tracks, self.network.config.width), np.float32)
        for rows, windows in batched(tracks, selection):
            with torch.inference_mode():
                embedded = self.network.embed(self._batch(windows)[0]).cpu().numpy()
            np.add.at(vectors, owner[rows], embedded * (windows.n_visible / tracks.lengths[owner[rows]])[:, None])
        return vectors

    def locate(self, tracks: Tracks, at: np.ndarray, at_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`recover` for many tracks at once. Track `i` is asked for `at[at_offsets[i]:at_offsets[i + 1]]`."""
        owner = np.repeat(np.arange(tracks.n_tracks), np.diff(at_offsets))
        before = _fixes_before(tracks, at, owner)
        is_early = before < tracks.offsets[owner]
        before = np.where(is_early, before + 1, before)
        after = np.minimum(before + 1, tracks.offsets[owner + 1] - 1)
        gap_s, since_s = tracks.seconds[after] - tracks.seconds[before], at - tracks.seconds[before]

        # A fix is its own answer, and a straight line serves between fixes under a second apart.
        is_close = (since_s == 0) | (~is_early & (gap_s > 0) & (gap_s < SHORTEST_STEP_S))
        share = np.divide(since_s, gap_s, out=np.zeros(len(at)), where=is_close & (gap_s > 0))
        lon = tracks.lon[before] + share * wrap_degrees(tracks.lon[after] - tracks.lon[before])
        lon, lat = wrap_degrees(lon), tracks.lat[before] + share * (tracks.lat[after] - tracks.lat[before])

        if (chosen := ~is_close & ~is_early).any():
            lon[chosen], lat[chosen] = self._answer(tracks, at[chosen], owner[chosen])
        if is_early.any():  # before the first fix: a forecast of the track run backwards
            backwards_owner = tracks.n_tracks - 1 - owner[is_early]
            lon[is_early], lat[is_early] = self._answer(tracks.backwards(), -at[is_early], backwards_owner)
        return lon, lat

    def _answer(self, tracks: Tracks, at: np.ndarray, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tracks = tracks.where(at_most_1_hz(tracks))
        selection = self._windows_for(tracks, at, owner)
        unknown, n_fixes = np.zeros(len(at)), len(tracks.lon)
        with_queries = Tracks.of([tracks[:3], (unknown, unknown, at)])
        lon, lat = np.empty(len(at)), np.empty(len(at))
        for rows, windows in batched(with_queries, selection):
            place = self._motion_places(windows) if self.network.config.motion else self._places(windows)
            place = place[np.arange(place.shape[1]) < windows.n_hidden[:, None]]
            origin = windows.origin_lon.repeat(windows.n_hidden), windows.origin_lat.repeat(windows.n_hidden)
            queries = selection.points[ranges(selection.starts[rows] + windows.n_visible, windows.n_hidden)] - n_fixes
            lon[queries], lat[queries] = from_plane(place.real, place.imag, *origin)
        return lon, lat

    def _windows_for(self, tracks: Tracks, at: np.ndarray, owner: np.ndarray) -> Selection:
        """Overlapping windows, with each time in the middle half of its own. Time `i` is point `len(fixes) + i`."""
        size, stride = self.window_points, max(self.window_points // 2, 1)
        first, length = tracks.offsets[owner], tracks.lengths[owner]
        tile = (_fixes_before(tracks, at, owner) - first) // stride
        window_first = first + np.clip(tile * stride - stride // 2, 0, np.maximum(length - size, 0))

        order = np.lexsort((at, window_first))
        _, run_starts, run_lengths = np.unique(window_first[order], return_index=True, return_counts=True)
        leaders = np.flatnonzero((np.arange(len(at)) - run_starts.repeat(run_lengths)) % _WINDOW_QUERIES == 0)
        n_hidden, n_visible = np.diff(leaders, append=len(at)), np.minimum(length[order[leaders]], size)
        offsets = offsets_of(n_visible + n_hidden)
        points = np.empty(offsets[-1], np.int64)
        points[ranges(offsets[:-1], n_visible)] = ranges(window_first[order[leaders]], n_visible)
        points[ranges(offsets[:-1] + n_visible, n_hidden)] = len(tracks.lon) + order
        return Selection(points, offsets[:-1], n_visible, n_hidden)

    def _batch(self, windows: Windows) -> tuple[Batch, np.ndarray]:
        batch, estimates = make_batch(windows, self.network.config.motion)
        return to_device(batch, self.device), estimates

    def _motion_places(self, windows: Windows) -> np.ndarray:
        """A window that is sparser or faster than road traffic is shrunk to fit, and answered with its mirror image."""
        steps_s, is_step = np.diff(windows.seconds), np.arange(1, windows.seconds.shape[1]) < windows.n_visible[:, None]
        speeds_mps = abs(np.diff(windows.place)) / np.where(is_step, steps_s, 1)
        time_scale = np.maximum(_medians(steps_s, is_step) / _LONGEST_STEP_S, 1)
        space_scale = time_scale * np.maximum(_medians(speeds_mps, is_step) / _FASTEST_MPS, 1)
        windows = windows._replace(
            seconds=windows.seconds / time_scale, hidden_seconds=windows.hidden_seconds / time_scale
        )
        place = windows.place / space_scale
        plain, mirrored = (self._places(windows._replace(place=side)) for side in (place, place.conj()))
        return (plain + mirrored.conj()) / 2 * space_scale

    def _places(self, windows: Windows) -> np.ndarray:
        batch, estimates = self._batch(windows)
        with torch.inference_mode():
            return estimates + torch.view_as_complex(self.network(batch)).cpu().numpy()


def _medians(values: np.ndarray, is_real: np.ndarray) -> np.ndarray:
    """Of each row, as a column; the lower of two middle values."""
    middle = (is_real.sum(1, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(np.where(is_real, values, np.inf)), middle, axis=1)


def _fixes_before(tracks: Tracks, at: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """For each time, its track's last fix at or before it; one less than the track's first if there is none."""
    fixes = tracks.owners + 1j * tracks.seconds
    return np.searchsorted(fixes, owner + 1j * at, side="right") - 1  # sorts by real part first


def load_network(checkpoint: Checkpoint) -> tuple[UniTraj, dict]:
    config = checkpoint.read_config(KIND)
    try:
        network = UniTraj(NetworkConfig(**config["network"]))
    except (KeyError, TypeError) as error:
        raise UserError(f"{checkpoint.url} has damaged settings: {error}") from None
    checkpoint.load_weights(network)
    return network, config


def load_model(path: str | os.PathLike[str] | None = None, device: str | None = None) -> Model:
    """The model in a checkpoint folder, or the bundled one. It runs on a GPU if there is one."""
    network, config = load_network(Checkpoint(path))
    sampling = config["sampling"]
    return Model(network, min(sampling["max_visible"], sampling["max_points"] // 2), device)
