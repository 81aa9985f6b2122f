"""The road graph in memory. Tiles are added one by one, and join up wherever they share a node.

Each segment between two OSM nodes is two arcs, `a` and `a ^ 1`, one for each direction, legal or not. The arcs that
leave one node form a ring, so there is no table of nodes and nothing to rebuild when a tile arrives.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from worldtrace.pipelines.geo import METRES_PER_DEGREE
from worldtrace.pipelines.kernels import helper, kernel
from worldtrace.pipelines.roads.road_set import RoadSet
from worldtrace.pipelines.roads.tiles import E7, wrap_e7

METRES_PER_E7 = METRES_PER_DEGREE / E7
BAND_BITS = 14  # one cosine serves a band of latitude 182 m wide
_LOW_HALF = 0xFFFFFFFF
_CELL_BITS = 14  # a cell of the spatial index is 182 m from south to north
_N_CELL_COLUMNS = (360 * E7 >> _CELL_BITS) + 1

ARC = np.dtype(
    [
        ("way_id", "i8"),
        ("node_id", "i8"),  # where it starts
        ("lon_e7", "i4"),
        ("lat_e7", "i4"),
        ("sibling", "i4"),  # the next arc in the ring of those that leave its node
        ("turn_rule", "i4"),  # the first restriction on turns at its end, or 0
        ("label", "i4"),  # scratch space of the running search
        ("length_m", "f4"),
        ("east", "f4"),  # its direction, as a unit vector
        ("north", "f4"),
        ("tie_break", "f4"),  # 0 to 1, from its content: equal routes are told apart whatever the order of loading
        ("road_class", "u1"),
        ("wrong_way", "?"),
        ("no_access", "?"),
    ],
    align=True,
)
TURN_RULE = np.dtype([("to_way", "i8"), ("next", "i4"), ("is_only", "?")], align=True)
CELL_ENTRY = np.dtype([("arc", "i4"), ("next", "i4")])


class RoadGraph:
    """Index 0 of every array stands for "none", so the first arcs are 2 and 3."""

    def __init__(self, max_segments: int) -> None:
        self.max_segments = max_segments
        n_slots = 1 << max(2 * max_segments, 64).bit_length()
        self.arcs = np.zeros(2 * max_segments + 2, ARC)
        self.turn_rules = np.zeros(64, TURN_RULE)
        self.cell_heads = np.zeros(n_slots // 8, np.int32)
        self.cell_entries = np.zeros(2 * max_segments + 64, CELL_ENTRY)
        self._node_slots = np.zeros(n_slots, np.int64)
        self._used = np.array([2, 1, 1])  # arcs, cell entries, turn rules

    @property
    def n_arcs(self) -> int:
        return int(self._used[0])

    def has_room(self, n_segments: int) -> bool:
        return self.n_arcs + 2 * n_segments <= len(self.arcs)

    def clear(self) -> None:
        self._node_slots.fill(0)
        self.cell_heads.fill(0)
        self._used[:] = 2, 1, 1

    def add(self, roads: RoadSet) -> None:
        """Segments that the graph already has are left out."""
        if not self.has_room(count_segments(roads)):
            raise ValueError("the graph is full")
        ways = (*_arrays(roads.ways, "way_id", "oneway", "no_access", "n_nodes"), np.array(roads.class_codes()))
        nodes = _arrays(roads.nodes, "node_id", "lon_e7", "lat_e7")
        first_new = self.n_arcs
        _add_arcs(self.arcs, self._node_slots, self._used, *ways, *nodes)
        while (first_new := _index_arcs(self.arcs, self.cell_heads, self.cell_entries, self._used, first_new)) > 0:
            self.cell_entries = doubled(self.cell_entries)
        while self._used[2] + 2 * len(roads.turns) > len(self.turn_rules):
            self.turn_rules = doubled(self.turn_rules)
        turns = _arrays(roads.turns, *roads.turns.column_names)
        _add_turn_rules(self.arcs, self._node_slots, self.turn_rules, self._used, *turns)


def whole_graph(tiles: Collection[RoadSet]) -> RoadGraph:
    graph = RoadGraph(sum(map(count_segments, tiles)))
    for roads in tiles:
        graph.add(roads)
    return graph


def count_segments(roads: RoadSet) -> int:
    return len(roads.nodes) - len(roads.ways)


def doubled(array: np.ndarray) -> np.ndarray:
    return np.concatenate([array, np.zeros_like(array)])


def _arrays(table: Any, *names: str) -> list[np.ndarray]:
    return [np.array(table[name].to_numpy()) for name in names]  # always writable, or kernels would compile twice


@helper
def mix(value: int) -> int:
    value = (value ^ value >> 31) * 0x2545F4914F6CDD1D
    return (value ^ value >> 29) >> 16 & 0x7FFFFFFFFFFF


@helper
def metres_per_lon_e7(lat_e7: float) -> float:
    return METRES_PER_E7 * max(np.cos(np.radians(lat_e7 / E7)), 0.01)


@helper
def _node_hash(slots: np.ndarray, node_id: int) -> tuple[int, int]:
    """A node's first slot, and a tag that spares most looks at the arcs of other nodes."""
    mixed = mix(node_id >> 3)  # neighbouring ids share a cache line
    return (mixed << 3 | node_id & 7) & len(slots) - 1, (mixed >> 30 << 3 | node_id & 7) << 32


@helper
def _node_slot(arcs: np.ndarray, slots: np.ndarray, node_id: int) -> int:
    """The slot whose low half holds an arc leaving this node, or 0 if the node is new."""
    slot, tag = _node_hash(slots, node_id)
    while slots[slot] & _LOW_HALF:
        if slots[slot] & ~_LOW_HALF == tag and arcs[slots[slot] & _LOW_HALF].node_id == node_id:
            return slot
        slot = slot + 1 & len(slots) - 1
    slots[slot] = tag
    return slot


@helper
def _join_ring(arcs: np.ndarray, slots: np.ndarray, slot: int, new: int) -> None:
    ring = slots[slot] & _LOW_HALF
    if ring:
        arcs[new].sibling, arcs[ring].sibling = arcs[ring].sibling, new
    else:
        arcs[new].sibling = new
        slots[slot] |= new


@helper
def _is_known(arcs: np.ndarray, ring: int, new: int) -> bool:
    old = ring
    while old:
        if arcs[old].tie_break == arcs[new].tie_break and arcs[old ^ 1].node_id == arcs[new ^ 1].node_id:
            return True
        old = arcs[old].sibling if arcs[old].sibling != ring else 0
    return False


@kernel
def _add_arcs(
    arcs: np.ndarray,
    slots: np.ndarray,
    used: np.ndarray,
    way_id: np.ndarray,
    oneway: np.ndarray,
    no_access: np.ndarray,
    n_nodes: np.ndarray,
    road_class: np.ndarray,
    node_id: np.ndarray,
    lon_e7: np.ndarray,
    lat_e7: np.ndarray,
) -> int:
    touched = 0
    for node in range(len(node_id)):  # loads that wait for nothing overlap, and warm the cache for those below
        touched |= slots[_node_hash(slots, node_id[node])[0]]
    first, band, scale = 0, 1 << 40, 0.0
    for way in range(len(way_id)):
        way_hash = mix(way_id[way] * 256 + road_class[way] * 8 + (oneway[way] + 1) * 2 + no_access[way])
        end_slot = _node_slot(arcs, slots, node_id[first])
        for node in range(first, first + n_nodes[way] - 1):
            if node_id[node] == node_id[node + 1]:
                continue
            lon_a, lat_a = lon_e7[node], lat_e7[node]
            lon_b, lat_b = lon_e7[node + 1], lat_e7[node + 1]
            if lat_a + lat_b >> BAND_BITS + 1 != band:
                band = lat_a + lat_b >> BAND_BITS + 1
                scale = metres_per_lon_e7((band + 0.5) * 2**BAND_BITS)
            east_m = wrap_e7(lon_b - lon_a) * scale
            north_m = (lat_b - lat_a) * METRES_PER_E7
            length_m = max(np.sqrt(east_m * east_m + north_m * north_m), 1e-3)
            content = mix(mix(way_hash + (lon_a << 31) + lat_a) + (lon_b << 31) + lat_b)
            new = used[0]
            for back in range(2):
                arc, sign = arcs[new + back], 1 - 2 * back
                arc.way_id, arc.node_id = way_id[way], node_id[node + back]
                arc.lon_e7, arc.lat_e7 = lon_e7[node + back], lat_e7[node + back]
                arc.length_m, arc.east, arc.north = length_m, sign * east_m / length_m, sign * north_m / length_m
                arc.tie_break = (content >> 23 * back & 0x7FFFFF) / 0x800000
                arc.road_class, arc.wrong_way, arc.no_access = road_class[way], oneway[way] == -sign, no_access[way]
                arc.turn_rule = 0
            is_new = not _is_known(arcs, slots[end_slot] & _LOW_HALF, new)
            if is_new:
                _join_ring(arcs, slots, end_slot, new)
            end_slot = _node_slot(arcs, slots, node_id[node + 1])
            if is_new:
                _join_ring(arcs, slots, end_slot, new + 1)
                used[0] += 2
        first += n_nodes[way]
    return touched  # so that the compiler keeps those loads


@helper
def _cell_slot(heads: np.ndarray, column: int, row: int) -> int:
    """Cells that share a slot only add arcs to look at."""
    return mix(row) + (column if 0 <= column < _N_CELL_COLUMNS else column % _N_CELL_COLUMNS) & len(heads) - 1


@helper
def _cell_box(west_e7: int, east_e7: int, south_e7: int, north_e7: int) -> tuple[int, int, int, int]:
    west, east = west_e7 + 180 * E7 >> _CELL_BITS, east_e7 + 180 * E7 >> _CELL_BITS
    # The last column is a narrow one, so a box that passes the antimeridian needs one more.
    return west - (west < 0), east + (east_e7 >= 180 * E7), south_e7 >> _CELL_BITS, north_e7 >> _CELL_BITS


@kernel
def _index_arcs(arcs: np.ndarray, heads: np.ndarray, entries: np.ndarray, used: np.ndarray, first: int) -> int:
    """Enter each segment in the cells along it. Returns the arc at which `entries` ran out, or 0."""
    for a in range(first, used[0], 2):
        lon, lat = arcs[a].lon_e7, arcs[a].lat_e7
        east_e7, north_e7 = wrap_e7(arcs[a + 1].lon_e7 - lon), arcs[a + 1].lat_e7 - lat
        n_steps = (max(abs(east_e7), abs(north_e7)) >> _CELL_BITS) + 1
        if used[1] + 12 * n_steps > len(entries):
            return a
        x, y = lon, lat
        for step in range(1, n_steps + 1):
            share = 1.0 if step == n_steps else step / n_steps
            x_to, y_to = lon + int(east_e7 * share), lat + int(north_e7 * share)
            west, east, south, north = _cell_box(min(x, x_to), max(x, x_to), min(y, y_to), max(y, y_to))
            x, y = x_to, y_to
            for row in range(south, north + 1):
                for column in range(west, east + 1):
                    slot = _cell_slot(heads, column, row)
                    if entries[heads[slot]].arc != a:
                        entries[used[1]].arc, entries[used[1]].next = a, heads[slot]
                        heads[slot] = used[1]
                        used[1] += 1
    return 0


@kernel
def _add_turn_rules(
    arcs: np.ndarray,
    slots: np.ndarray,
    rules: np.ndarray,
    used: np.ndarray,
    from_way: np.ndarray,
    via_node: np.ndarray,
    to_way: np.ndarray,
    is_only: np.ndarray,
) -> None:
    for turn in range(len(via_node)):
        ring = out = slots[_node_slot(arcs, slots, via_node[turn])] & _LOW_HALF
        while out:
            if arcs[out].way_id == from_way[turn] and used[2] < len(rules):
                rule = rules[used[2]]
                rule.to_way, rule.is_only, rule.next = to_way[turn], is_only[turn], arcs[out ^ 1].turn_rule
                arcs[out ^ 1].turn_rule = used[2]
                used[2] += 1
            out = arcs[out].sibling if arcs[out].sibling != ring else 0


@helper
def is_forbidden_turn(arcs: np.ndarray, rules: np.ndarray, arc: int, onto: int) -> bool:
    has_only = is_allowed = False
    rule = arcs[arc].turn_rule
    while rule:
        is_named = rules[rule].to_way == arcs[onto].way_id
        if rules[rule].is_only:
            has_only, is_allowed = True, is_allowed or is_named
        elif is_named and (onto == arc ^ 1 or arcs[onto].way_id != arcs[arc].way_id):
            return True
        rule = rules[rule].next
    return has_only and not is_allowed


@helper
def offset_from(arc: Any, fix: Any) -> tuple[float, float]:
    """Metres east and north from the start of an arc to a fix."""
    return wrap_e7(fix.lon_e7 - arc.lon_e7) * fix.metres_per_lon_e7, (fix.lat_e7 - arc.lat_e7) * METRES_PER_E7


@helper
def along_and_across(arc: Any, fix: Any) -> tuple[float, float]:
    """Where a fix lies, in metres, along the line of an arc and to its side."""
    east_m, north_m = offset_from(arc, fix)
    return east_m * arc.east + north_m * arc.north, east_m * arc.north - north_m * arc.east


@helper
def arcs_near(
    arcs: np.ndarray, heads: np.ndarray, entries: np.ndarray, fix: Any, radius_m: float, found: np.ndarray
) -> tuple[int, float]:
    """Fill `found` with an arc of each segment within the radius, in no fixed order.

    Returns their number and the distance to the nearest.
    """
    east_e7, north_e7 = int(radius_m / fix.metres_per_lon_e7), int(radius_m / METRES_PER_E7)
    west, east, south, north = _cell_box(
        fix.lon_e7 - east_e7, fix.lon_e7 + east_e7, fix.lat_e7 - north_e7, fix.lat_e7 + north_e7
    )
    n, nearest_m2 = 0, np.inf
    for row in range(south, north + 1):
        for column in range(west, east + 1):
            entry = heads[_cell_slot(heads, column, row)]
            while entry:
                a, entry = entries[entry].arc, entries[entry].next
                arc = arcs[a]
                along_m, across_m = along_and_across(arc, fix)
                beyond_m = max(-along_m, along_m - arc.length_m, 0.0)
                distance_m2 = beyond_m * beyond_m + across_m * across_m
                if distance_m2 <= radius_m * radius_m:
                    nearest_m2 = min(nearest_m2, distance_m2)
                    if n < len(found) and not (arc.label < n and found[arc.label] == a):
                        found[n], arc.label = a, n
                        n += 1
    return n, np.sqrt(nearest_m2)


@helper
def point_on(arcs: np.ndarray, a: int, offset_m: float) -> tuple[float, float]:
    """Longitude and latitude, times 10^7, at an offset along an arc."""
    start, end = arcs[a], arcs[a ^ 1]
    share = min(max(offset_m / start.length_m, 0.0), 1.0)
    lon_e7 = start.lon_e7 + share * wrap_e7(end.lon_e7 - start.lon_e7)
    return wrap_e7(lon_e7), start.lat_e7 + share * (end.lat_e7 - start.lat_e7)
