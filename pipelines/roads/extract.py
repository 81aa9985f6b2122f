"""Reads the drivable roads of an OSM extract, whole or a part at a time."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines import storage
from worldtrace.pipelines.roads import pbf, tags
from worldtrace.pipelines.roads.road_set import NO_ROADS, NODES, TURNS, WAYS, RoadSet, cut_turns, cut_ways
from worldtrace.pipelines.roads.tiles import E7
from worldtrace.schemas.errors import UserError

_XML_FORMATS = {b"\x1f\x8b": "osm.gz", b"BZh": "osm.bz2"}


class Located(NamedTuple):
    """Nodes with their positions."""

    node_id: np.ndarray
    lon_e7: np.ndarray
    lat_e7: np.ndarray


class Unlocated(NamedTuple):
    """Ways and turn restrictions that know their nodes by id alone."""

    ways: pa.Table
    node_id: np.ndarray
    turns: pa.Table

    def wanted_ids(self) -> np.ndarray:
        ids = np.sort(np.r_[self.node_id, self.turns["turn_via_node"].to_numpy()])
        return ids[np.diff(ids, prepend=ids[:1] - 1) != 0]

    def tiles(self, found: Iterable[Located]) -> Iterator[tuple[int, RoadSet]]:
        """The roads by tile; a tile may come twice."""
        known = _concat(found)
        if not len(known.node_id):
            return
        order = np.argsort(known.node_id, kind="stable")
        sorted_ids = known.node_id[order]

        def locate(ids: np.ndarray) -> tuple[pa.Table, np.ndarray]:
            at = order[np.searchsorted(sorted_ids, ids).clip(max=len(order) - 1)]
            return pa.table([ids, known.lon_e7[at], known.lat_e7[at]], schema=NODES), known.node_id[at] == ids

        yield from cut_ways(self.ways, *locate(self.node_id))
        via_nodes, is_located = locate(self.turns["turn_via_node"].to_numpy())
        yield from cut_turns(self.turns.filter(is_located), via_nodes.filter(is_located))


def _concat(parts: Iterable[Located]) -> Located:
    nothing = Located(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.int32))
    return Located(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def _reports_damage(method: Any) -> Any:
    @wraps(method)
    def wrapped(part: Part, *args: Any) -> Any:
        try:
            return method(part, *args)
        except UserError:
            raise
        except (IndexError, ValueError) as error:
            raise pbf.damaged(part.url) from error

    return wrapped


@dataclass(frozen=True)
class Part:
    """Consecutive blocks of a PBF file."""

    url: str
    blocks: list[pbf.BlockRange]

    @_reports_damage
    def node_id_range(self) -> tuple[int, int] | None:
        ranges = [(ids.min(), ids.max()) for block in self._read() if len(ids := block.node_ids())]
        return (int(np.min(ranges)), int(np.max(ranges))) if ranges else None

    @_reports_damage
    def roads(self) -> Unlocated:
        ways, node_ids, turns = [NO_ROADS.ways], [np.empty(0, np.int64)], [NO_ROADS.turns]
        for block in self._read():
            if len(block.ways):
                block_ways, block_node_ids = _drivable_ways(block)
                ways.append(block_ways)
                node_ids.append(block_node_ids)
            if len(block.relations):
                turns.append(_turn_restrictions(block))
        return Unlocated(pa.concat_tables(ways), np.concatenate(node_ids), pa.concat_tables(turns))

    @_reports_damage
    def locate(self, sorted_ids: np.ndarray) -> Located:
        """Those of the nodes that lie in this part."""
        found = []
        for block in self._read() if len(sorted_ids) else ():
            ids = block.node_ids()
            keep = sorted_ids[np.searchsorted(sorted_ids, ids).clip(max=len(sorted_ids) - 1)] == ids
            if keep.any():
                lon_e7, lat_e7 = block.node_positions_e7()
                keep &= (abs(lon_e7) <= 180 * E7) & (abs(lat_e7) <= 90 * E7)
                found.append(Located(ids[keep], lon_e7[keep].astype(np.int32), lat_e7[keep].astype(np.int32)))
        return _concat(found)

    def _read(self) -> Iterator[pbf.Block]:
        return pbf.read_blocks(self.url, self.blocks)


def _drivable_ways(block: pbf.Block) -> tuple[pa.Table, np.ndarray]:
    ways = block.ways[tags.is_drivable(block.tags(block.ways, *tags.DRIVABLE_KEYS))]
    node_ids, offsets = ways.deltas(8)
    columns = tags.way_columns(block.tags(ways, *tags.WAY_KEYS))
    return pa.table({"way_id": ways.integers(1)[0], **columns, "n_nodes": np.diff(offsets)}).cast(WAYS), node_ids


def _turn_restrictions(block: pbf.Block) -> pa.Table:
    """Those from one way to another by one node."""
    applies, is_only = tags.turn_kinds(block.tags(block.relations, *tags.TURN_KEYS))
    relations = block.relations[applies]
    member_ids, offsets = relations.deltas(9)
    roles, is_way = block.strings.take(relations.integers(8)[0]), relations.integers(10)[0] == 1
    owners = np.repeat(np.arange(len(relations)), np.diff(offsets))
    columns, complete = [], np.ones(len(relations), bool)
    for role in ("from", "via", "to"):
        chosen = pc.equal(roles, role).to_numpy(zero_copy_only=False) & (is_way != (role == "via"))
        complete &= np.bincount(owners[chosen], minlength=len(relations)) == 1
        columns.append(np.zeros(len(relations), np.int64))
        columns[-1][owners[chosen]] = member_ids[chosen]
    return pa.table([*columns, is_only[applies]], schema=TURNS).filter(complete)


def file_format(url: str) -> str:
    """`pbf`, `osm`, `osm.gz` or `osm.bz2`, by content."""
    filesystem, path = storage.resolve(url)
    if not filesystem.get_file_info(path).is_file:
        raise UserError(f"there is no road file {url}")
    with filesystem.open_input_file(path) as file:
        start = file.read(4096)
    if pbf.is_pbf(start):
        return "pbf"
    for magic, name in _XML_FORMATS.items():
        if start.startswith(magic):
            return name
    if b"<osm" in start.replace(b"\0", b""):
        return "osm"
    raise UserError(f"{url} is not an OpenStreetMap extract (.osm.pbf, .osm, .osm.gz or .osm.bz2)")


@contextmanager
def _as_pbf(url: str) -> Iterator[str]:
    if (source_format := file_format(url)) == "pbf":
        yield url
        return
    import osmium

    filesystem, path = storage.resolve(url)
    with tempfile.TemporaryDirectory() as folder:
        if storage.is_s3(url):
            with filesystem.open_input_file(path) as source, open(path := f"{folder}/source", "wb") as copy:
                shutil.copyfileobj(source, copy)
        try:
            with osmium.SimpleWriter(osmium.io.File(f"{folder}/roads.pbf", "pbf,add_metadata=false")) as writer:
                osmium.apply(osmium.io.Reader(osmium.io.File(path, source_format)), writer)
        except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
            raise UserError(f"{url} is not readable as OpenStreetMap XML: {error}") from None
        yield f"{folder}/roads.pbf"


def merge_tiles(parts: Iterable[tuple[int, RoadSet]]) -> dict[int, RoadSet]:
    """One set for each tile that has roads, in the order of their numbers."""
    by_tile = defaultdict(list)
    for tile, roads in parts:
        by_tile[tile].append(roads)
    merged = {tile: RoadSet.concat(by_tile[tile]) for tile in sorted(by_tile)}
    return {tile: roads for tile, roads in merged.items() if len(roads.ways)}


def no_roads(url: str) -> UserError:
    return UserError(f"{url} holds no drivable road with its nodes")


def read_tiles(path: str | PathLike[str]) -> dict[int, RoadSet]:
    """All roads of an extract, in one process."""
    url = storage.normalize(path)
    with _as_pbf(url) as pbf_url:
        whole = Part(pbf_url, pbf.read_layout(pbf_url)[0])
        roads = whole.roads()
        tiles = merge_tiles(roads.tiles([whole.locate(roads.wanted_ids())]))
    if not tiles:
        raise no_roads(url)
    return tiles
