"""Turns a kept piece and its match into the columns of `trajectories`."""

from typing import Any

import numpy as np
import pyarrow as pa

from worldtrace.pipelines import geo
from worldtrace.pipelines.arrays import join_lists
from worldtrace.pipelines.cleaning.curation import is_curated
from worldtrace.pipelines.cleaning.pieces import MISSING_I32, Piece, step_lengths_m, summarize
from worldtrace.pipelines.hashing import content_key
from worldtrace.pipelines.kernels import allocating_kernel
from worldtrace.pipelines.matching.result import Match
from worldtrace.schemas.rules import EnrichSettings, FitSettings
from worldtrace.schemas.settings import Settings
from worldtrace.schemas.trajectories import TRAJECTORIES

_NULL_ELEMENTS = {"ele_dm": MISSING_I32, "matched_lon_e6": MISSING_I32, "matched_lat_e6": MISSING_I32, "way_id": -1}
_PER_POINT = {column.name for column in TRAJECTORIES.columns if column.per_point}


def split_of(key: str, settings: EnrichSettings) -> str:
    """The same key always gets the same split, whatever else the lake holds."""
    draw = content_key("split", key) % 1_000_000 / 1_000_000
    if draw < settings.test_share:
        return "test"
    return "validation" if draw >= 1 - settings.validation_share else "train"


def piece_columns(piece: Piece, settings: Settings) -> dict[str, Any]:
    points = piece.filled()
    is_observed = np.zeros(piece.n_points, bool)
    is_observed[piece.seconds] = True
    return summarize(piece) | {
        "n_observed": len(piece.seconds),
        "curated": is_curated(piece, settings),
        "lon_e6": points.lon_e6,
        "lat_e6": points.lat_e6,
        "ele_dm": points.ele_dm,
        "is_observed": is_observed,
    }


def match_quality(way_id: np.ndarray, distance_m: np.ndarray, confidence: np.ndarray) -> dict[str, float | None]:
    """From the entries of the observed fixes: a filled point's distance says nothing of the match."""
    offsets_m = distance_m[way_id != -1]
    return {
        "matched_share": len(offsets_m) / len(way_id),
        "mean_offset_m": float(offsets_m.sum()) / len(offsets_m) if len(offsets_m) else None,
        "max_offset_m": float(offsets_m.max()) if len(offsets_m) else None,
        "match_confidence": float(confidence.sum()) / len(confidence),
    }


def match_columns(piece: Piece, match: Match) -> dict[str, Any]:
    lon_e6, lat_e6, confidence_pct, longest_step_m = _as_stored(match.lon, match.lat, match.way_id, match.confidence)
    observed = slice(None) if len(piece.seconds) == piece.n_points else piece.seconds
    return match_quality(match.way_id[observed], match.distance_m[observed], match.confidence[observed]) | {
        "max_route_speed_mps": longest_step_m,
        "routes": match.routes,
        "matched_lon_e6": lon_e6,
        "matched_lat_e6": lat_e6,
        "way_id": match.way_id,
        "confidence_pct": confidence_pct,
    }


@allocating_kernel
def _as_stored(
    lon: np.ndarray, lat: np.ndarray, way_id: np.ndarray, confidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """And the longest step between two matched points."""
    lon_e6, lat_e6 = np.empty(len(lon), np.int32), np.empty(len(lon), np.int32)
    confidence_pct, longest_m = np.empty(len(lon), np.int8), 0.0
    for point in range(len(lon)):
        lon_e6[point] = lat_e6[point] = MISSING_I32
        confidence_pct[point] = np.rint(confidence[point] * 100)
        if way_id[point] != -1:
            lon_e6[point], lat_e6[point] = np.rint(lon[point] * 1e6), np.rint(lat[point] * 1e6)
            if point and way_id[point - 1] != -1:
                longest_m = max(longest_m, geo.distance_m(lon[point - 1], lat[point - 1], lon[point], lat[point]))
    return lon_e6, lat_e6, confidence_pct, longest_m


def misfit(columns: dict[str, Any], settings: FitSettings) -> str | None:
    """In what way a piece is too far from its match."""
    if columns["matched_share"] < settings.min_matched_share:
        return f"{columns['matched_share']:.0%} of it is on a road; the least is {settings.min_matched_share:.0%}"
    if (columns["mean_offset_m"] or 0) > settings.max_mean_offset_m:
        return f"{columns['mean_offset_m']:.0f} m from its match on average; the most is {settings.max_mean_offset_m:g}"
    return None


def stretches_on_roads(piece: Piece, match: Match, settings: Settings) -> list[slice]:
    """The fixes of each matched stretch that is large enough to stand alone."""
    on_road = np.flatnonzero(match.way_id[piece.seconds] != -1)
    breaks = np.flatnonzero(np.diff(piece.seconds[on_road]) > settings.cuts.max_gap_s) + 1
    limits, steps_m = settings.filters, step_lengths_m(piece.lon, piece.lat)
    return [
        slice(int(fixes[0]), int(fixes[-1]) + 1)
        for fixes in np.split(on_road, breaks)
        if len(fixes) > 1
        and piece.seconds[fixes[-1]] - piece.seconds[fixes[0]] + 1 >= limits.min_points
        and steps_m[fixes[0] : fixes[-1]].sum() >= limits.min_length_m
    ]


def to_table(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """Columns that the rows lack are null."""
    columns = []
    for field in schema:
        if field.name not in rows[0]:
            columns.append(pa.nulls(len(rows), field.type))
        elif field.name in _PER_POINT:
            columns.append(join_lists([row[field.name] for row in rows], _NULL_ELEMENTS.get(field.name)))
        else:
            columns.append(pa.array([row[field.name] for row in rows], field.type))
    return pa.Table.from_arrays(columns, schema=schema)
