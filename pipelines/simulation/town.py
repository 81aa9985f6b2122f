"""A generated town, and the writing of made-up roads as an OSM file."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from os import PathLike, fspath

import numpy as np

from worldtrace.pipelines.geo import METRES_PER_DEGREE, wrap_degrees

TOWN_CENTRE = (-1.858, 38.994)  # Albacete, on the plain of La Mancha
_BLOCK_M = 170.0
_NODES_PER_BLOCK = 3

Way = tuple[int, Sequence[int], Mapping[str, str]]  # id, nodes, tags
Turn = tuple[int, int, int, str]  # from way, via node, to way, the `restriction` tag


def degrees_at(origin: tuple[float, float], east_m: np.ndarray, north_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lon = origin[0] + east_m / (METRES_PER_DEGREE * np.cos(np.radians(origin[1])))
    return wrap_degrees(lon), origin[1] + north_m / METRES_PER_DEGREE


def write_osm(
    path: str | PathLike[str], nodes: Mapping[int, tuple[float, float]], ways: Iterable[Way], turns: Iterable[Turn] = ()
) -> None:
    """The name's ending chooses the format."""
    import osmium
    from osmium.osm import mutable

    with osmium.SimpleWriter(fspath(path), overwrite=True) as writer:
        for node_id in sorted(nodes):
            writer.add_node(mutable.Node(id=node_id, location=nodes[node_id]))
        for way_id, node_ids, tags in sorted(ways, key=lambda way: way[0]):
            writer.add_way(mutable.Way(id=way_id, nodes=list(node_ids), tags=dict(tags)))
        for turn_id, (from_way, via_node, to_way, kind) in enumerate(turns, 1):
            members = [("w", from_way, "from"), ("n", via_node, "via"), ("w", to_way, "to")]
            tags = {"type": "restriction", "restriction": kind}
            writer.add_relation(mutable.Relation(id=turn_id, members=members, tags=tags))


def write_town(
    path: str | PathLike[str], seed: int = 0, blocks: int = 48, centre: tuple[float, float] = TOWN_CENTRE
) -> None:
    write_osm(path, *make_town(seed, blocks, centre))


def make_town(seed: int, blocks: int, centre: tuple[float, float]) -> tuple[dict[int, tuple[float, float]], list[Way]]:
    """A warped grid of streets, some one-way and some missing, between avenues and inside a ring road."""
    random = np.random.default_rng(seed)
    n = blocks * _NODES_PER_BLOCK + 1
    lines_m = np.cumsum(random.uniform(0.6, 1.4, (2, n)), axis=1) * _BLOCK_M / _NODES_PER_BLOCK
    east_m, north_m = np.meshgrid(*(lines_m - lines_m.mean(axis=1, keepdims=True)), indexing="ij")
    east_m, north_m = (
        along + 160 * np.sin(across / 700 + phase) + 25 * np.sin((across + along / 2) / 130 + phase)
        for along, across, phase in zip((east_m, north_m), (north_m, east_m), random.uniform(0, 6, 2), strict=True)
    )
    lon, lat = degrees_at(centre, east_m, north_m)
    ids = np.arange(1, n * n + 1).reshape(n, n)

    ways: list[Way] = []
    for kind, grid in (("Avenue", ids), ("Street", ids.T)):
        for line in range(blocks + 1):
            tags = _street_tags(line, blocks, kind)
            for start, end in pairwise([*range(0, blocks, 2), blocks]):
                nodes = grid[line * _NODES_PER_BLOCK, start * _NODES_PER_BLOCK : end * _NODES_PER_BLOCK + 1].tolist()
                if tags["highway"] == "residential" and "oneway" not in tags and random.random() < 0.3:
                    nodes = nodes[: random.integers(2, len(nodes))]
                ways.append((len(ways) + 1, nodes, tags))
    used = {node for _, nodes, _ in ways for node in nodes}
    return {node: (lon.flat[node - 1], lat.flat[node - 1]) for node in used}, ways


def _street_tags(line: int, blocks: int, kind: str) -> dict[str, str]:
    name = f"{kind} {line}"
    if line in (0, blocks):
        return {"highway": "trunk", "name": "Ring Road", "maxspeed": "90"}
    if line % 12 == 0:
        return {"highway": "primary", "name": name, "maxspeed": "60"}
    if line % 4 == 0:
        return {"highway": "tertiary", "name": name, "maxspeed": "50"}
    oneway = {1: {"oneway": "yes"}, 3: {"oneway": "-1"}}.get(line % 8, {})
    return {"highway": "residential", "name": name, "maxspeed": "30", **oneway}
