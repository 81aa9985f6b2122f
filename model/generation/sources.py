"""Where routes come from: a lake or shards, a file, or journeys drawn at random on a map."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from lxml import etree

from worldtrace.model.corpus import Corpus, Part
from worldtrace.model.generation.routes import (
    MIN_ROUTE_M,
    RECORDING_TOLERANCE_M,
    ROAD_TOLERANCE_M,
    Route,
    Trip,
    make_route,
)
from worldtrace.pipelines.arrays import split_lists
from worldtrace.pipelines.sharing.trimming import SPAN_COLUMNS, public_spans
from worldtrace.pipelines.simulation.drives import Simulator
from worldtrace.pipelines.sources.files import read_traces
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.errors import UserError

Line = tuple[np.ndarray, np.ndarray, float]  # longitudes, latitudes, and the tolerance with which to simplify them

_FIRST_SAMPLE_POINTS = 5_000_000
_NO_VALUE = -1_000_000_000
_JOURNEY_S = (180, 720)


def require_routes[Found](found: list[Found], source: object) -> list[Found]:
    if not found:
        raise UserError(f"{source} has no route of {MIN_ROUTE_M:g} m or more")
    return found


def read_trips(corpus: Corpus, parts: Sequence[Part], trim_m: float = 0) -> Iterator[Trip]:
    """A trip's route is its match where it has one. A lake's recordings lose `trim_m` at each end, as in an export."""
    suffix, per_degree = ("_e6", 1e6) if corpus.is_lake else ("", 1.0)
    names = [f"{name}{suffix}" for name in ("lon", "lat", "matched_lon", "matched_lat")]
    is_trimmed = corpus.is_lake and trim_m > 0
    for part in parts:
        table = corpus.columns([part], list(dict.fromkeys([*names, "is_observed", *SPAN_COLUMNS * is_trimmed])))
        spans = [span for span, _, _ in public_spans(table, trim_m)] if is_trimmed else [slice(None)] * len(table)
        columns = [split_lists(table[name], _NO_VALUE) for name in names] + [split_lists(table["is_observed"], False)]
        for span, (*degrees, is_observed) in zip(spans, zip(*columns, strict=True), strict=True):
            if trip := _trip(is_observed[span], *(values[span] / per_degree for values in degrees)):
                yield trip


def _trip(
    is_observed: np.ndarray, lon: np.ndarray, lat: np.ndarray, road_lon: np.ndarray, road_lat: np.ndarray
) -> Trip | None:
    is_on_road, fixes = abs(road_lat) <= 90, np.flatnonzero(is_observed)
    if is_matched := bool(is_on_road.any()):
        is_known = is_on_road | is_observed
        line = np.where(is_on_road, (road_lon, road_lat), (lon, lat))[:, is_known]
        made, is_fix = make_route(line[0], line[1], ROAD_TOLERANCE_M), is_observed[is_known]
    else:
        made, is_fix = make_route(lon[fixes], lat[fixes], RECORDING_TOLERANCE_M), is_observed[fixes]
    return made and Trip(made[0], (lon[fixes], lat[fixes], fixes.astype(float)), made[1][is_fix], is_matched)


def sample_trips(corpus: Corpus, most_km: float, seed: int = 0) -> list[Trip]:
    """Trips from all over the corpus, up to about that length in all."""
    if not len(corpus):
        return []
    parts = corpus.sample(_FIRST_SAMPLE_POINTS, seed)
    length_km = pc.sum(corpus.columns(parts, ["length_m"])["length_m"]).as_py() / 1000
    if length_km > most_km:
        n_points = sum(int(group.n_observed[members].sum()) for group, members in parts)
        parts = corpus.sample(int(n_points * most_km / length_km), seed)
    return list(read_trips(corpus, parts))


def corpus_routes(corpus: Corpus, most: int, trim_m: float, seed: int) -> list[Route]:
    """The routes of up to `most` trajectories, drawn at random."""
    # Twice the need, as some are too short once they are trimmed.
    parts = corpus.require_rows().sample(int(2 * most * corpus.n_observed.mean()), seed)
    source = f"{corpus.url}, less {trim_m:g} m at each end (--trim)," if corpus.is_lake and trim_m else corpus.url
    routes = require_routes([trip.route for trip in read_trips(corpus, parts, trim_m)], source)
    return [routes[index] for index in np.random.default_rng(seed).permutation(len(routes))[:most]]


def map_routes(roads: str | os.PathLike[str], count: int, seed: int) -> Iterator[Route]:
    """The journeys of the simulator, which are nobody's."""
    simulator, rng = Simulator.from_osm(roads), np.random.default_rng(seed)
    drives = (simulator.drive(seed, index, int(rng.integers(*_JOURNEY_S))) for index in range(count))
    return (made[0] for drive in drives if (made := make_route(drive.true_lon, drive.true_lat, ROAD_TOLERANCE_M)))


def file_routes(path: str | os.PathLike[str], options: SourceOptions) -> list[Route]:
    """The lines of a GeoJSON file, the routes of a GPX file, or else the tracks of any file that `ingest` reads."""
    reader = {".geojson": _geojson_lines, ".json": _geojson_lines, ".gpx": _gpx_routes}.get(Path(path).suffix.lower())
    try:
        planned = [np.array(line, float)[:, :2].T for line in (reader(Path(path)) if reader else []) if line]
        lines = [(lon, lat, ROAD_TOLERANCE_M) for lon, lat in planned]
    except ValueError, TypeError, LookupError, OverflowError:
        raise UserError(f"{path} has a line whose points are not pairs of numbers") from None
    if not all((abs(lon) <= 180).all() and (abs(lat) <= 90).all() for lon, lat, _ in lines):
        raise UserError(f"{path} has a point that is not in degrees: is it missing or projected, or lat before lon?")
    made = [make_route(*line) for line in lines or _recorded_lines(path, options)]
    return require_routes([each[0] for each in made if each], path)


def _geojson_lines(path: Path) -> list[Any]:
    lines: list[Any] = []

    def collect(value: dict[str, Any]) -> dict[str, Any]:
        if value.get("type") in ("LineString", "MultiLineString"):
            lines.extend([value["coordinates"]] if value["type"] == "LineString" else value["coordinates"])
        return value

    try:
        json.loads(path.read_bytes(), object_hook=collect)
    except json.JSONDecodeError, UnicodeDecodeError, RecursionError:
        return []  # the general reader may know it, and else says what is wrong
    return lines


def _gpx_routes(path: Path) -> list[Any]:
    """Nothing if it has a track too, as that has the detail and the route only the turns."""
    try:
        root = etree.fromstring(path.read_bytes().lstrip(), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError:
        return []
    if root.find(".//{*}trkpt") is not None:
        return []
    return [[(point.get("lon"), point.get("lat")) for point in route.iter("{*}rtept")] for route in root.iter("{*}rte")]


def _recorded_lines(path: str | os.PathLike[str], options: SourceOptions) -> Iterator[Line]:
    for trace in read_traces(path, options):
        is_placed = (abs(trace.lon) <= 180) & (abs(trace.lat) <= 90) & ((trace.lon != 0) | (trace.lat != 0))
        for fixes in np.split(np.arange(len(trace)), trace.segment_starts[1:]):
            fixes = fixes[is_placed[fixes]]
            if is_timed := not np.isnan(seconds := trace.seconds[fixes]).any():
                fixes = fixes[np.argsort(seconds, kind="stable")]
            yield trace.lon[fixes], trace.lat[fixes], RECORDING_TOLERANCE_M if is_timed else ROAD_TOLERANCE_M
