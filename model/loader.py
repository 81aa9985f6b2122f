"""An endless, repeatable stream of training batches."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from worldtrace.model.batches import Batch, make_batch
from worldtrace.model.config import Sampling
from worldtrace.model.corpus import POOL_POINTS, Corpus
from worldtrace.model.sampling import MIN_POINTS, augment, draw_samples
from worldtrace.model.tracks import Tracks
from worldtrace.model.windows import Selection, cut_windows
from worldtrace.schemas.errors import UserError

_ROUND_BATCHES = 64  # samples for this many batches are sorted by length together
_FEW_HIDDEN = 16  # blocks and tails hide up to this many points; the other masks, a share of the length

Position = tuple[int, ...]
Job = Callable[[], Batch]


def samples_per_track(n_points: np.ndarray, sampling: Sampling) -> np.ndarray:
    return np.where(n_points < MIN_POINTS, 0, -(-n_points.astype(np.int64) // sampling.points_per_sample))


def by_length(selection: Selection, batch_size: int) -> list[Selection]:
    """Batches of windows so alike in shape that they need little padding."""
    many_hidden = selection.n_hidden > _FEW_HIDDEN
    # The two families meet at their short ends, so that the batch which holds both is small.
    order = np.argsort(np.where(many_hidden, -1, 1) * selection.n_visible, kind="stable")
    return [selection.take(indices) for indices in np.array_split(order, -(-len(order) // batch_size))]


def batch_jobs(
    tracks: Tracks, indices: np.ndarray, sampling: Sampling, motion: bool, batch_size: int, seed: tuple[int, ...]
) -> list[Job]:
    """A sample from each given track, in shuffled batches. A job makes its batch on any thread, always the same."""
    rng = np.random.default_rng(seed)
    selection, _ = draw_samples(tracks, indices, sampling, int(rng.integers(1 << 32)))
    batches = by_length(selection, batch_size)

    def job(index: int) -> Batch:
        windows = cut_windows(tracks, batches[index])
        if sampling.augmented_share:
            windows = augment(windows, sampling.augmented_share, np.random.default_rng((*seed, index + 1)))
        return make_batch(windows, motion)[0]

    return [partial(job, index) for index in rng.permutation(len(batches))]


class SampleStream:
    """One rank's batches. Each comes with the position from which a later stream carries on after it."""

    def __init__(
        self,
        corpus: Corpus,
        sampling: Sampling,
        motion: bool,
        batch_size: int,
        seed: int = 0,
        rank: int = 0,
        n_ranks: int = 1,
        pool_points: int = POOL_POINTS,
    ) -> None:
        self.corpus, self.sampling, self.motion, self.batch_size = corpus, sampling, motion, batch_size
        self.seed, self.rank, self.n_ranks, self.pool_points = seed, rank, n_ranks, pool_points
        counts = samples_per_track(corpus.require_rows().n_observed, sampling)
        self.samples_per_epoch = int(counts.sum())
        if np.count_nonzero(counts) < n_ranks:
            raise UserError(f"{corpus.url} has too few trajectories of {MIN_POINTS} fixes or more to train on")

    def __call__(self, start: Position | None = None) -> Iterator[tuple[Position, Job]]:
        start = start or (0, 0, 0, 0)
        round_size = _ROUND_BATCHES * self.batch_size
        for epoch, pool, tracks, members in self._pools(start[:2]):
            seed = (self.seed, self.rank, epoch, pool)
            indices = np.repeat(members, samples_per_track(tracks.lengths[members], self.sampling))
            if not len(indices):
                continue
            indices = np.random.default_rng(seed).permutation(indices)
            if self.samples_per_epoch < round_size * self.n_ranks:  # too few to sort by length: go round again
                indices = np.resize(indices, round_size)
            for number, chosen in enumerate(np.array_split(indices, max(len(indices) // round_size, 1))):
                if (epoch, pool, number) >= start[:3]:
                    jobs = batch_jobs(tracks, chosen, self.sampling, self.motion, self.batch_size, (*seed, number + 1))
                    for index, job in enumerate(jobs):
                        if (epoch, pool, number, index) >= start:
                            yield (epoch, pool, number, index + 1), job

    def _pools(self, start: Position) -> Iterator[tuple[int, int, Tracks, np.ndarray]]:
        """Epoch, pool, and the tracks in memory with the indices of those that are this rank's."""
        if self.corpus.n_observed.sum() <= self.pool_points:  # all of it fits: read it once
            tracks = self.corpus.tracks(self.corpus.pools(None, pool_points=self.pool_points)[0])
            for epoch in itertools.count(start[0]):
                order = np.random.default_rng((self.seed, epoch)).permutation(tracks.n_tracks)
                yield epoch, 0, tracks, order[self.rank :: self.n_ranks]
        for epoch in itertools.count(start[0]):
            pools = self.corpus.pools((self.seed, epoch), self.rank, self.n_ranks, self.pool_points)
            for pool, parts in enumerate(pools):
                if (epoch, pool) >= start:
                    tracks = self.corpus.tracks(parts)
                    yield epoch, pool, tracks, np.arange(tracks.n_tracks)
