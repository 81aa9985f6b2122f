"""The OSM PBF format. Its blocks decode apart from each other, so many tasks can share one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import isal_zlib

from worldtrace.pipelines import storage
from worldtrace.pipelines.roads.protobuf import Messages
from worldtrace.schemas.errors import UserError

_MAX_HEADER_BYTES, _MAX_BLOCK_BYTES = 64 << 10, 32 << 20  # the format's own limits
_KNOWN_FEATURES = {b"OsmSchema-V0.6", b"DenseNodes"}


class BlockRange(NamedTuple):
    offset: int
    size_bytes: int


class Block:
    """Up to 8,000 nodes, ways or relations."""

    def __init__(self, content: Messages) -> None:
        self._content = content
        self._groups = content.children(2)
        self.ways, self.relations = self._groups.children(3), self._groups.children(4)

    @cached_property
    def strings(self) -> pa.Array:
        return self._content.children(1).children(1).as_bytes().cast(pa.string())

    def node_ids(self) -> np.ndarray:
        return self._node_field(1)

    def node_positions_e7(self) -> tuple[np.ndarray, np.ndarray]:
        step_e9 = self._content.integer(17, default=100)
        lon_e9 = self._node_field(9) * step_e9 + self._content.integer(20)
        lat_e9 = self._node_field(8) * step_e9 + self._content.integer(19)
        return lon_e9 // 100, lat_e9 // 100

    def _node_field(self, field: int) -> np.ndarray:
        return np.concatenate([self._groups.children(kind).deltas(field)[0] for kind in (1, 2)])  # plain, dense

    def tags(self, elements: Messages, *keys: str) -> dict[str, pa.Array]:
        """For each key, its value on every element, or null."""
        key_codes, offsets = elements.integers(2)
        value_codes, _ = elements.integers(3)
        owners = np.repeat(np.arange(len(elements)), np.diff(offsets))
        wanted = pc.index_in(self.strings, pa.array(keys)).fill_null(-1).to_numpy()[key_codes]
        codes = np.full((len(keys) + 1, len(elements)), -1)  # the last row takes all other keys
        codes[wanted, owners] = value_codes
        return {key: self.strings.take(pa.array(row, mask=row < 0)) for key, row in zip(keys, codes, strict=False)}


def is_pbf(start: bytes) -> bool:
    return b"OSMHeader" in start[4:20]


@contextmanager
def _opened(url: str) -> Iterator[pa.NativeFile]:
    filesystem, path = storage.resolve(url)
    try:
        with filesystem.open_input_file(path) as file:
            yield file
    except (IndexError, isal_zlib.error, pa.ArrowInvalid) as error:  # type: ignore[misc]
        raise damaged(url) from error


def damaged(url: str) -> UserError:
    return UserError(f"{url} is damaged or cut short: download it again")


def read_layout(url: str) -> tuple[list[BlockRange], int]:
    """Where the data blocks lie, and the Unix time of the data or 0. Reads only headers, and finds a cut download."""
    blocks, offset, data_time = [], 0, 0
    with _opened(url) as file:
        while offset < file.size():
            start = file.read_at(256, offset)
            header_bytes = int.from_bytes(start[:4], "big")
            if not 0 < header_bytes <= _MAX_HEADER_BYTES:
                raise damaged(url)
            fits = header_bytes + 4 <= len(start)
            header = Messages.parse(start[4 : 4 + header_bytes] if fits else file.read_at(header_bytes, offset + 4))
            block = BlockRange(offset + 4 + header_bytes, header.integer(3))
            offset = block.offset + block.size_bytes
            if not 0 < block.size_bytes <= _MAX_BLOCK_BYTES or offset > file.size():
                raise damaged(url)
            if header.children(1).as_bytes()[0].as_py() == b"OSMData":
                blocks.append(block)
                continue
            about = _unpack(file, block, url)
            data_time = about.integer(32)
            if needed := set(about.children(4).as_bytes().to_pylist()) - _KNOWN_FEATURES:
                raise UserError(f"{url} needs {min(needed).decode(errors='replace')}: give a plain extract")
    return blocks, data_time


def read_blocks(url: str, blocks: list[BlockRange]) -> Iterator[Block]:
    with _opened(url) as file:
        for block in blocks:
            yield Block(_unpack(file, block, url))


def _unpack(file: pa.NativeFile, block: BlockRange, url: str) -> Messages:
    blob = Messages.parse(file.read_at(block.size_bytes, block.offset))
    if len(raw := blob.children(1)):
        return raw
    if not len(packed := blob.children(3)):
        raise UserError(f"{url} is not compressed with zlib: rewrite it with `osmium cat`")
    inflater = isal_zlib.decompressobj()
    content = inflater.decompress(blob.data[slice(*packed.spans[0])], _MAX_BLOCK_BYTES)
    if not inflater.eof:
        raise damaged(url)
    return Messages.parse(content)
