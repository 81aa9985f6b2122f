"""Trajectories for your own torch code."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import IterableDataset, get_worker_info

from worldtrace.model.corpus import POOL_POINTS, Corpus
from worldtrace.model.hardware import rank_and_count

_POINT_FIELDS = ("lon", "lat", "seconds")


class TrajectoryDataset(IterableDataset):
    """Streams one split, or `all`, of a lake or of shards, local or on S3. A lake's version is pinned at once.

    An item has `trajectory_id`, any other `columns`, and the observed points as float64 tensors `lon`, `lat` and
    `seconds` (from the start). An epoch gives each trajectory once, over all ranks and `DataLoader` workers, and their
    shares differ by one at most; `drop_last` makes them equal. At most about `pool_points` are in memory.
    """

    def __init__(
        self,
        lake_or_shards: str | os.PathLike[str],
        split: str = "train",
        *,
        version: int | None = None,
        columns: Sequence[str] = (),
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        pool_points: int = POOL_POINTS,
    ) -> None:
        self.corpus = Corpus(lake_or_shards, split, version)
        self.version = self.corpus.version
        self.columns = list(dict.fromkeys(["trajectory_id", *columns]))
        self.shuffle, self.seed, self.drop_last, self.pool_points = shuffle, seed, drop_last, pool_points
        self.rank, self.n_ranks = rank_and_count()
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # so that persistent workers see it change

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch for a new order, as with `DistributedSampler`."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        """This rank's share. With `drop_last`, each worker may give one less."""
        n = len(self.corpus)
        return (
            n // self.n_ranks if self.drop_last else n * (self.rank + 1) // self.n_ranks - n * self.rank // self.n_ranks
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info = get_worker_info()
        worker, n_workers = (info.id, info.num_workers) if info else (0, 1)
        reader, n_readers = self.rank * n_workers + worker, self.n_ranks * n_workers
        return islice(self._items(reader, n_readers), len(self.corpus) // n_readers if self.drop_last else None)

    def _items(self, reader: int, n_readers: int) -> Iterator[dict[str, Any]]:
        seed = (self.seed, int(self._epoch))
        rng = np.random.default_rng((*seed, reader + 1))
        for parts in self.corpus.pools(seed if self.shuffle else None, reader, n_readers, self.pool_points):
            tracks, rows = self.corpus.tracks(parts), self.corpus.columns(parts, self.columns).to_pylist()
            for index in rng.permutation(len(rows)).tolist() if self.shuffle else range(len(rows)):
                # Copies: a view would keep the whole pool alive, and a worker would send all of it.
                points = (torch.from_numpy(values.copy()) for values in tracks.track(index))
                yield rows[index] | dict(zip(_POINT_FIELDS, points, strict=True))

    @staticmethod
    def collate(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """A `collate_fn`: points padded with zeros, `mask` true on real ones, and a list for each other field."""
        batch: dict[str, Any] = {name: [item[name] for item in items] for name in items[0]}
        lengths = torch.tensor([len(seconds) for seconds in batch["seconds"]])
        padded = {name: pad_sequence(batch[name], batch_first=True) for name in _POINT_FIELDS}
        return batch | padded | {"mask": torch.arange(int(lengths.max())) < lengths[:, None]}
