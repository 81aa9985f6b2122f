"""The real sets that come with a map."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import DATA
from benchmarks.models.drives import as_recorded, cleaned, read_set
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.cleaning.pieces import MISSING_I32, Piece, to_e6
from worldtrace.pipelines.matching.network import RoadNetwork
from worldtrace.schemas.rules import FilterSettings
from worldtrace.schemas.settings import Settings

_MAPS = {  # each of Kubicka's drives has its own
    "porto": "roads/porto_portugal.osm.pbf",
    "chicago": "matching/chicago_shuttles/roads.osm.pbf",
    "columbus": "roads/columbus_usa.osm.pbf",
}
_WITH_ROUND_TRIPS = Settings(filters=FilterSettings(reject_loops=False))
_RAW_MIN_POINTS = 36  # the paper's shortest trip
_read_set, network_of = lru_cache(read_set), lru_cache(3)(RoadNetwork.from_osm)


class Mapped(NamedTuple):
    tracks: Tracks
    owners: np.ndarray  # for each track, its person or drive
    maps: np.ndarray  # and its road file

    def by_map(self) -> Iterator[tuple[RoadNetwork, np.ndarray]]:
        """Each map with the indices of its tracks."""
        for path in np.unique(self.maps).tolist():
            yield network_of(path), np.flatnonzero(self.maps == path)


def read_mapped(name: str, *splits: str) -> Mapped:
    """Cleaned as a lake would, or with `-raw` after the name, as recorded."""
    source, rows = name.removesuffix("-raw"), []
    for owner, traces in enumerate(group for split in splits for group in _read_set(source)[split]):
        path = DATA / _MAPS[source] if source in _MAPS else Path(traces[0].source_file).with_suffix(".osm.pbf")
        raw = (track for track in as_recorded(traces) if len(track[0]) >= _RAW_MIN_POINTS)
        rows += [(track, owner, str(path)) for track in (cleaned(traces, _WITH_ROUND_TRIPS) if name == source else raw)]
    tracks, owners, maps = zip(*rows, strict=True)
    return Mapped(Tracks.of(tracks), np.array(owners), np.array(maps))


def road_columns(roads: RoadNetwork, piece: Piece) -> dict:
    """The columns of a lake that generation reads and `append_to_lake` leaves out."""
    driven, seconds = roads.driven(piece.lon, piece.lat, piece.seconds), np.arange(piece.n_points)
    before = np.searchsorted(piece.seconds, seconds, side="right") - 1
    route_m = np.interp(seconds, piece.seconds, driven.route_m)
    is_matched = ~np.isnan(route_m) & (driven.is_linked[before] | (piece.seconds[before] == seconds))
    columns = {"recording_ends_e6": [piece.lon_e6[0], piece.lat_e6[0], piece.lon_e6[-1], piece.lat_e6[-1]]}
    for axis in ("lon", "lat"):
        columns[f"matched_{axis}_e6"] = matched_e6 = np.full(piece.n_points, MISSING_I32, np.int32)
        if is_matched.any():
            matched_e6[is_matched] = to_e6(np.interp(route_m[is_matched], driven.nodes["route_m"], driven.nodes[axis]))
    return columns
