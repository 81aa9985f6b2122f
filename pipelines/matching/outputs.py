"""Matched traces as CSV, GeoJSON or GPX."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines import point_files
from worldtrace.pipelines.matching.recordings import MatchedTrace
from worldtrace.pipelines.sources.values import NO_TIME

CREDIT = "© OpenStreetMap contributors, ODbL"


def _points(number: int, matched: MatchedTrace) -> pa.Table:
    trace, match = matched.trace, matched.match
    is_untimed = trace.time_us == NO_TIME
    start_s = np.min(trace.seconds, where=~is_untimed, initial=np.inf)

    def rounded(values: np.ndarray, decimals: int) -> pa.Array:
        return pa.array(values.round(decimals), mask=~np.isfinite(values))

    return pa.table(
        {
            "trace": np.full(len(trace), number),
            "time": point_files.iso_times(trace.time_us // 1000, is_untimed | trace.time_is_relative),
            "seconds": rounded(trace.seconds - start_s, 3),
            "lon": rounded(trace.lon, 7),
            "lat": rounded(trace.lat, 7),
            "matched_lon": rounded(match.lon, 7),
            "matched_lat": rounded(match.lat, 7),
            "way_id": pa.array(match.way_id, mask=~match.is_matched),
            "distance_m": rounded(match.distance_m, 2),
            "confidence": rounded(match.confidence, 3),
        }
    )


def write_csv(path: Path, traces: list[MatchedTrace]) -> None:
    """A row per fix."""
    point_files.write_csv((_points(*numbered) for numbered in enumerate(traces)), path)


def write_geojson(path: Path, traces: list[MatchedTrace]) -> None:
    """A line per route, then a point per fix: on its road, or where it was recorded if it is unmatched."""
    features = [
        _feature(_line_geometry(line), {"trace": number, "node_ids": nodes.tolist()})
        for number, matched in enumerate(traces)
        for nodes, line in zip(matched.match.routes, matched.match.route_lines, strict=True)
    ]
    for numbered in enumerate(traces):
        for point in _points(*numbered).to_pylist():
            place = _place(point)
            features.append(_feature(place and {"type": "Point", "coordinates": place}, point))
    path.write_text(json.dumps({"type": "FeatureCollection", "attribution": CREDIT, "features": features}))


def _feature(geometry: Any, properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _line_geometry(line: np.ndarray) -> dict[str, Any]:
    """GeoJSON wants a line cut where it crosses the antimeridian."""
    parts = [[line[0].tolist()]]
    for lon, lat in line[1:].tolist():
        last_lon, last_lat = parts[-1][-1]
        if abs(lon - last_lon) > 180:
            edge = 180.0 if last_lon > 0 else -180.0
            crossing = last_lat + (lat - last_lat) * (edge - last_lon) / (lon + 2 * edge - last_lon or 1)
            parts[-1].append([edge, crossing])
            parts.append([[-edge, crossing]])
        parts[-1].append([lon, lat])
    return (
        {"type": "MultiLineString", "coordinates": parts}
        if parts[1:]
        else {"type": "LineString", "coordinates": parts[0]}
    )


def _place(point: dict[str, Any]) -> tuple[float, float] | None:
    lon, lat = (point["lon"], point["lat"]) if point["way_id"] is None else (point["matched_lon"], point["matched_lat"])
    return None if lon is None or lat is None or abs(lon) > 180 or abs(lat) > 90 else (lon, lat)


def write_gpx(path: Path, traces: list[MatchedTrace]) -> None:
    """A track per trace. An unmatched fix keeps its recorded position, and has the type `unmatched`."""
    tables = (_gpx_points(*numbered) for numbered in enumerate(traces))
    point_files.write_gpx(tables, path, description=f"Roads {CREDIT}")


def _gpx_points(number: int, matched: MatchedTrace) -> pa.Table:
    trace, match, points = matched.trace, matched.match, _points(number, matched)
    lon, lat = np.where(match.is_matched, (match.lon, match.lat), (trace.lon, trace.lat))
    columns = {
        "track": points["trace"],
        "lon": lon,
        "lat": lat,
        "ele": pa.array(trace.ele.round(1), mask=~np.isfinite(trace.ele)),
        "time": points["time"],
        "cmt": pc.binary_join_element_wise("way", points["way_id"].cast(pa.string()), " "),
        "type": pc.if_else(match.is_matched, None, "unmatched"),
    }
    return pa.table(columns).filter((abs(lon) <= 180) & (abs(lat) <= 90))
