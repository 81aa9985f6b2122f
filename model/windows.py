"""Windows: the stretches of track that the network takes, each some visible fixes and some times to answer."""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np

from worldtrace.model.plane import to_plane
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.arrays import ranges

MIN_SLOTS = 2  # torch.compile would compile again for a length of one
SHORTEST_STEP_S = 0.75  # that the network has seen
_BATCH_WINDOWS = 128


class Selection(NamedTuple):
    """Windows as indices into tracks. From its start, a window's visible points, then its hidden ones."""

    points: np.ndarray
    starts: np.ndarray
    n_visible: np.ndarray
    n_hidden: np.ndarray

    def take(self, indices: np.ndarray) -> Selection:
        return Selection(self.points, self.starts[indices], self.n_visible[indices], self.n_hidden[indices])


class Windows(NamedTuple):
    """A row per window, padded with zeros. Places are complex metres, east + i north.

    Places and times count from the first visible fix, so that a hidden one gives nothing away.
    """

    place: np.ndarray
    seconds: np.ndarray
    n_visible: np.ndarray
    hidden_place: np.ndarray
    hidden_seconds: np.ndarray
    n_hidden: np.ndarray
    origin_lon: np.ndarray
    origin_lat: np.ndarray


@numba.njit(cache=True, nogil=True)
def cut_windows(tracks: Tracks, selection: Selection) -> Windows:
    n_windows = len(selection.starts)
    most_visible, most_hidden = max(selection.n_visible.max(), MIN_SLOTS), max(selection.n_hidden.max(), MIN_SLOTS)
    windows = Windows(
        np.zeros((n_windows, most_visible), np.complex128),
        np.zeros((n_windows, most_visible)),
        selection.n_visible,
        np.zeros((n_windows, most_hidden), np.complex128),
        np.zeros((n_windows, most_hidden)),
        selection.n_hidden,
        np.zeros(n_windows),
        np.zeros(n_windows),
    )
    for row in range(n_windows):
        start, n_visible = selection.starts[row], selection.n_visible[row]
        origin = selection.points[start]
        origin_lon, origin_lat = tracks.lon[origin], tracks.lat[origin]
        windows.origin_lon[row], windows.origin_lat[row] = origin_lon, origin_lat
        for slot in range(n_visible + selection.n_hidden[row]):
            point = selection.points[start + slot]
            east_m, north_m = to_plane(tracks.lon[point], tracks.lat[point], origin_lon, origin_lat)
            place, seconds = complex(east_m, north_m), tracks.seconds[point] - tracks.seconds[origin]
            if slot < n_visible:
                windows.place[row, slot], windows.seconds[row, slot] = place, seconds
            else:
                windows.hidden_place[row, slot - n_visible] = place
                windows.hidden_seconds[row, slot - n_visible] = seconds
    return windows


def tiled(tracks: Tracks, most_fixes: int) -> tuple[Selection, np.ndarray]:
    """Each track in equal windows with nothing hidden, and for each window its track."""
    n_windows = -(-tracks.lengths // most_fixes)
    owner = np.repeat(np.arange(tracks.n_tracks), n_windows)
    number = ranges(np.zeros_like(n_windows), n_windows)
    starts, ends = (tracks.lengths[owner] * edge // n_windows[owner] for edge in (number, number + 1))
    points = np.arange(len(tracks.lon))
    return Selection(points, tracks.offsets[owner] + starts, ends - starts, np.zeros_like(starts)), owner


def batched(tracks: Tracks, selection: Selection) -> Iterator[tuple[np.ndarray, Windows]]:
    """Windows of like shape together, with their indices in the selection."""
    order = np.lexsort((selection.n_visible, selection.n_hidden))
    for start in range(0, len(order), _BATCH_WINDOWS):
        rows = order[start : start + _BATCH_WINDOWS]
        yield rows, cut_windows(tracks, selection.take(rows))


def at_most_1_hz(tracks: Tracks) -> np.ndarray:
    """Which fixes to show the network: those at the edge of a gap or a track, and between them one a second."""
    if not len(tracks.seconds):
        return np.zeros(0, bool)
    starts_run = np.diff(tracks.seconds, prepend=-np.inf) >= SHORTEST_STEP_S
    starts_run[tracks.offsets[:-1]] = True
    ends_run, run = np.append(starts_run[1:], True), np.cumsum(starts_run) - 1
    since_s, until_s = tracks.seconds - tracks.seconds[starts_run][run], tracks.seconds[ends_run][run] - tracks.seconds
    starts_second = np.diff(np.floor(since_s + 1e-3), prepend=0) > 0
    return starts_run | ends_run | (starts_second & (until_s >= SHORTEST_STEP_S))
