"""The observed points of a lake or of shards, read in place, a row group at a time."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.shards import MANIFEST_NAME, SHARD_FORMAT_VERSION
from worldtrace.schemas.trajectories import SPLITS, TRAJECTORIES

POOL_POINTS = 16_000_000  # shuffled together; 24 bytes each
LAKE_POINT_COLUMNS, _SHARD_POINT_COLUMNS = ("lon_e6", "lat_e6", "is_observed"), ("lon", "lat", "is_observed")
_IO_THREADS = 8


def check_split(split: str) -> str:
    if split not in (*SPLITS, "all"):
        raise UserError(f"there is no split {split!r}: choose from {', '.join(SPLITS)} and all")
    return split


def scan(
    lake: Lake,
    table: str,
    columns: Sequence[str] | None,
    wanted: pc.Expression | None = None,
    deciding: Sequence[str] = (),
    version: int | None = None,
) -> Iterator[pa.Table]:
    """The wanted rows of any table, a row group at a time. Of a group with none, only the deciding columns are read."""
    for file in lake.snapshot(table, version).files:
        with lake.open(file) as source:
            for group in range(source.num_row_groups):
                if wanted is None:
                    yield source.read_row_group(group, columns)
                    continue
                keys = source.read_row_group(group, deciding)
                if len(rows := keys.append_column("row", [np.arange(len(keys))]).filter(wanted)["row"]):
                    found = source.read_row_group(group, columns)
                    yield found if len(rows) == len(found) else found.take(rows)


def observed_tracks(rows: pa.Table) -> Tracks:
    """The observed points of rows of `trajectories` or of shards, with seconds from the start of each."""
    names, per_degree = (LAKE_POINT_COLUMNS, 1e6) if "lon_e6" in rows.column_names else (_SHARD_POINT_COLUMNS, 1.0)
    lon, lat, is_observed = (pc.list_flatten(rows[name]).to_numpy() for name in names)
    lengths = pc.list_value_length(rows["is_observed"]).to_numpy()
    offsets, observed = offsets_of(lengths), np.flatnonzero(is_observed)
    observed_offsets = np.searchsorted(observed, offsets)
    seconds = (observed - np.repeat(offsets[:-1], np.diff(observed_offsets))).astype(np.float64)
    return Tracks(lon[observed] / per_degree, lat[observed] / per_degree, seconds, observed_offsets)


@dataclass(frozen=True, eq=False)
class Group:
    """The wanted rows of one row group."""

    url: str
    index: int
    rows: np.ndarray
    n_observed: np.ndarray


class Part(NamedTuple):
    group: Group
    members: np.ndarray  # rising indices into the group's wanted rows


class Corpus:
    """One split, or `all`, of a pinned table version or of an export."""

    def __init__(self, location: str | os.PathLike[str], split: str = "train", version: int | None = None) -> None:
        self.url, self.split = storage.normalize(location), check_split(split)
        self.is_lake = not storage.exists(f"{self.url}/{MANIFEST_NAME}")
        self.version, urls = self._lake_files(version) if self.is_lake else self._shard_files(version)
        with ThreadPoolExecutor(_IO_THREADS) as threads:
            self.groups = [group for groups in threads.map(self._index, urls) for group in groups]
        self.n_observed = np.concatenate([np.empty(0, np.int32), *(group.n_observed for group in self.groups)])

    def __len__(self) -> int:
        return len(self.n_observed)

    def require_rows(self) -> Corpus:
        if not len(self):
            hint = "" if self.split == "all" else f" in its {self.split} split; --split all takes every trajectory"
            raise UserError(f"{self.url} has no trajectories{hint}")
        return self

    def _lake_files(self, version: int | None) -> tuple[int, list[str]]:
        lake = Lake(self.url)
        if not lake.has_table(TRAJECTORIES.name):
            raise UserError(f"{self.url} is neither a lake with trajectories nor a folder of exported shards")
        snapshot = lake.snapshot(TRAJECTORIES.name, version)
        return snapshot.version, [lake.file_url(file) for file in snapshot.files]

    def _shard_files(self, version: int | None) -> tuple[int, list[str]]:
        url = f"{self.url}/{MANIFEST_NAME}"
        try:
            manifest = json.loads(storage.read_bytes(url))
            found, table_version = int(manifest["format_version"]), manifest["table_version"]
            if found <= SHARD_FORMAT_VERSION:
                paths = sorted(file["path"] for file in manifest["files"] if self.split in (file["split"], "all"))
        except ValueError, KeyError, TypeError:
            raise UserError(f"{url} is damaged: export the shards again") from None
        if found > SHARD_FORMAT_VERSION:
            raise UserError(
                f"{url} has format {found}, and this WorldTrace reads up to {SHARD_FORMAT_VERSION}: upgrade"
            )
        if version not in (None, table_version):
            raise UserError(f"{self.url} was exported from table version {table_version}, not {version}")
        return table_version, [f"{self.url}/{path}" for path in paths]

    @contextmanager
    def _open(self, url: str) -> Iterator[pq.ParquetFile]:
        filesystem, path = storage.resolve(url)
        try:
            with pq.ParquetFile(path, filesystem=filesystem, pre_buffer=storage.is_s3(url)) as file:
                yield file
        except FileNotFoundError:
            cause = f"version {self.version} has been cleaned up" if self.is_lake else "the export is incomplete"
            raise UserError(f"{url} is missing: {cause}") from None
        except pa.ArrowInvalid as error:
            raise UserError(f"{url} is damaged: {error}") from None

    def _index(self, url: str) -> list[Group]:
        by_row = self.is_lake and self.split != "all"
        groups = []
        with self._open(url) as file:
            if "n_observed" not in file.schema_arrow.names:
                raise UserError(f"{self.url} does not have a row per trajectory: export it with --format shards")
            for index in range(file.num_row_groups):
                table = file.read_row_group(index, ["n_observed", "split"] if by_row else ["n_observed"])
                rows = np.flatnonzero(pc.equal(table["split"], self.split)) if by_row else np.arange(len(table))
                if len(rows):
                    groups.append(Group(url, index, rows, table["n_observed"].to_numpy()[rows]))
        return groups

    def columns(self, parts: Sequence[Part], names: Sequence[str]) -> pa.Table:
        """Any columns of the given trajectories."""
        tables = []
        for group, members in parts:
            with self._open(group.url) as file:
                table = file.read_row_group(group.index, list(names))
            if missing := set(names) - set(table.column_names):
                raise UserError(f"{self.url} has no column {min(missing)}")
            tables.append(table if len(members) == len(table) else table.take(group.rows[members]))
        return pa.concat_tables(tables)

    def tracks(self, parts: Sequence[Part]) -> Tracks:
        """The observed points of the given trajectories, with seconds from the start of each."""
        with ThreadPoolExecutor(_IO_THREADS) as threads:
            return Tracks.join(list(threads.map(self._tracks, parts)))

    def _tracks(self, part: Part) -> Tracks:
        return observed_tracks(self.columns([part], LAKE_POINT_COLUMNS if self.is_lake else _SHARD_POINT_COLUMNS))

    def pools(
        self, seed: Sequence[int] | None, reader: int = 0, n_readers: int = 1, pool_points: int = POOL_POINTS
    ) -> list[list[Part]]:
        """One reader's share of an epoch, in pools that fit in memory. Shares differ by one trajectory at most.

        Row groups are dealt in an order that `seed` decides, so a pool mixes many places, and each row group is read
        by one reader, or by two at the edge of a share.
        """
        rng = None if seed is None else np.random.default_rng(seed)
        shuffled = rng.permutation if rng else np.arange
        first, end = len(self) * reader // n_readers, len(self) * (reader + 1) // n_readers
        parts, passed = [], 0
        for index in shuffled(len(self.groups)):
            group = self.groups[index]
            members = shuffled(len(group.rows))[max(first - passed, 0) : max(end - passed, 0)]
            passed += len(group.rows)
            if len(members):
                parts.append(Part(group, np.sort(members)))
        points_before = offsets_of([group.n_observed[members].sum() for group, members in parts])
        n_pools = -(-points_before[-1] // pool_points)
        pools: dict[int, list[Part]] = {}
        for part, before in zip(parts, points_before, strict=False):
            pools.setdefault(before * n_pools // points_before[-1], []).append(part)
        return list(pools.values())

    def sample(self, max_points: int, seed: int = 0) -> list[Part]:
        """Trajectories drawn evenly from all over the corpus, up to about `max_points`; all of a smaller one."""
        rng = np.random.default_rng(seed)
        share = min(max_points / max(self.n_observed.sum(), 1), 1)
        n_groups = len(self.groups)
        chosen = np.sort(rng.permutation(n_groups)[: max(64, int(np.ceil(share * n_groups)))])
        groups = [self.groups[index] for index in chosen]
        share *= n_groups / max(len(groups), 1)
        return [
            Part(group, np.sort(rng.permutation(len(group.rows))[: int(np.ceil(share * len(group.rows)))]))
            for group in groups
        ]
