"""Windows: the stretches of track that the network takes, each some visible fixes and some times to answer."""

from typing import NamedTuple

import numba
import numpy as np

from worldtrace.model.plane import to_plane
from worldtrace.model.tracks import Tracks

MIN_SLOTS = 2  # torch.compile would compile again for a length of one


class Selection(NamedTuple):
    """Windows as indices into tracks. From its start, a window's visible points, then its hidden ones."""

    points: np.ndarray
    starts: np.ndarray
    n_visible: np.ndarray
    n_hidden: np.ndarray

    def take(self, indices: np.ndarray) -> "Selection":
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
