"""Many tracks of different lengths in flat arrays."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from worldtrace.pipelines.arrays import ranges


def offsets_of(lengths: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


class Tracks(NamedTuple):
    """Track `i` is the points `offsets[i]` to `offsets[i + 1]`, whose seconds rise strictly."""

    lon: np.ndarray
    lat: np.ndarray
    seconds: np.ndarray
    offsets: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def n_tracks(self) -> int:
        return len(self.offsets) - 1

    @property
    def owners(self) -> np.ndarray:
        """For each point, the index of its track."""
        return np.repeat(np.arange(self.n_tracks), self.lengths)

    def span(self, index: int) -> slice:
        return slice(self.offsets[index], self.offsets[index + 1])

    def track(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        span = self.span(index)
        return self.lon[span], self.lat[span], self.seconds[span]

    def gather(self, points: np.ndarray, lengths: ArrayLike) -> Tracks:
        """New tracks of the given lengths, made of the given points."""
        return Tracks(self.lon[points], self.lat[points], self.seconds[points], offsets_of(lengths))

    def take(self, indices: np.ndarray) -> Tracks:
        lengths = self.lengths[indices]
        return self.gather(ranges(self.offsets[indices], lengths), lengths)

    def where(self, keep: np.ndarray) -> Tracks:
        """The same tracks with only the marked points."""
        return Tracks(self.lon[keep], self.lat[keep], self.seconds[keep], offsets_of(keep)[self.offsets])

    def backwards(self) -> Tracks:
        """The last track first, and each from its end, with its seconds negated."""
        return Tracks(self.lon[::-1], self.lat[::-1], -self.seconds[::-1], offsets_of(self.lengths[::-1]))

    @staticmethod
    def of(tracks: Iterable[Sequence[np.ndarray]]) -> Tracks:
        """From one `(lon, lat, seconds)` for each track."""
        tracks = list(tracks)
        lon, lat, seconds = (np.concatenate([np.empty(0), *(track[axis] for track in tracks)]) for axis in range(3))
        return Tracks(lon, lat, seconds, offsets_of([len(track[0]) for track in tracks]))

    @staticmethod
    def join(parts: Sequence[Tracks]) -> Tracks:
        lengths = np.concatenate([np.empty(0, np.int64), *(part.lengths for part in parts)])
        return Tracks.of(part[:3] for part in parts)._replace(offsets=offsets_of(lengths))
