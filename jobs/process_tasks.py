"""The two steps of `process` that run on executors, before and after its shuffle."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache, reduce
from itertools import groupby
from operator import itemgetter, xor
from typing import Any

import pyarrow as pa

from worldtrace.jobs.tasks import TaskOutput, read_rows, rows_by_file
from worldtrace.pipelines import trajectory_rows
from worldtrace.pipelines.cleaning.clean import Cleaned, clean
from worldtrace.pipelines.cleaning.pieces import Piece
from worldtrace.pipelines.cleaning.recording import Recording, recordings
from worldtrace.pipelines.hashing import content_id
from worldtrace.pipelines.lake import Lake, Snapshot
from worldtrace.pipelines.matching.lake_matcher import LakeMatcher
from worldtrace.pipelines.places import nearest_places
from worldtrace.pipelines.roads.tiles import tiles_near
from worldtrace.schemas.ledger import PROCESSED, REJECTIONS
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.roads import MatchSettings
from worldtrace.schemas.settings import Settings
from worldtrace.schemas.traces import TRACES
from worldtrace.schemas.trajectories import TRAJECTORIES

_FINISHED = ("trajectory_id", "trace_id", "split", "start_time", "clock", "mode", "recording_ends_e6")
_ENDS = ("start_lon", "start_lat", "end_lon", "end_lat")
_BEFORE_PLACES = pa.schema(
    [*map(TRAJECTORIES.arrow.field, _FINISHED), *((name, pa.float64()) for name in _ENDS), ("fixes", pa.binary())]
)
PIECES = pa.schema([*_BEFORE_PLACES, *map(TRAJECTORIES.arrow.field, ("place", "country", "timezone"))])


@dataclass(frozen=True)
class Recipe:
    """All that decides what becomes of a trace."""

    settings: Settings
    roads: Snapshot | None  # None: no matching
    cleaning_key: int
    matching_key: int


def clean_traces(recipe: Recipe, batches: Iterator[pa.RecordBatch], output: TaskOutput) -> Iterator[pa.RecordBatch]:
    """From rows of `traces` to `PIECES`, whose fixes are packed so that the JVM moves them as one value."""
    digests = None if recipe.roads is None else _tile_digests(output.lake.url, recipe.roads)
    for file_name, row_indexes in rows_by_file(batches):
        for traces in read_rows(output.lake, TRACES.name, file_name, row_indexes):
            pieces: list[dict[str, Any]] = []
            rejections, processed = [], []
            for recording in recordings(traces):
                cleaned = clean(recording, recipe.settings)
                pieces += _piece_rows(recording, cleaned, recipe.settings)
                rejections += cleaned.rejections
                processed.append(_processed_row(recording.trace_id, cleaned, recipe, digests))
                output.counts.update(traces=len(recording.segment_starts) > 0, fixes=len(recording.time_ms))
            _reject(output, rejections)
            output.write_rows(PROCESSED, processed)
            yield from _with_places(pieces, output)


def match_pieces(
    recipe: Recipe, may_cut: bool, batches: Iterator[pa.RecordBatch], output: TaskOutput
) -> Iterator[pa.RecordBatch]:
    """From `PIECES` with their spatial columns, in order of country, to `trajectories`.

    Of a piece that does not fit the roads, as where it leaves the map, the stretches that do are yielded as new pieces.
    """
    settings, writer, last_country = recipe.settings, output.writer(TRAJECTORIES), None
    matcher = None if recipe.roads is None else _matcher(output.lake.url, recipe.roads, settings.match)
    for batch in batches:
        rows = []
        rejections: list[dict[str, Any]] = []
        cut_out: list[dict[str, Any]] = []
        for row in batch.to_pylist():
            piece = Piece.unpack(row["fixes"])
            if matcher is not None:
                match = matcher.match_seconds(piece.lon, piece.lat, piece.seconds)
                row |= trajectory_rows.match_columns(piece, match)
                detail = trajectory_rows.misfit(row, settings.fit)
                if detail or not (match.routes or matcher.has_map(piece.lon, piece.lat, piece.seconds)):
                    stretches = trajectory_rows.stretches_on_roads(piece, match, settings) if may_cut else []
                    cut_out += (_stretch_row(row, piece, stretch) for stretch in stretches)
                    rejections += _reject_rest(row["trace_id"], piece, stretches, matcher, detail)
                    continue
            rows.append(row | trajectory_rows.piece_columns(piece, settings))
            output.counts.update(trajectories=1, fixes_kept=len(piece.seconds), points=piece.n_points)
        _reject(output, rejections)
        for country, of_country in groupby(rows, itemgetter("country")):
            if country != last_country:
                writer.end_file()
                last_country = country
            writer.write(trajectory_rows.to_table(list(of_country), TRAJECTORIES.arrow))
        yield from _with_places(cut_out, output)


def _stretch_row(row: dict[str, Any], piece: Piece, fixes: slice) -> dict[str, Any]:
    trajectory_id = content_id(row["trajectory_id"], f"{fixes.start}-{fixes.stop}")
    start_time = row["start_time"] + timedelta(seconds=int(piece.seconds[fixes.start]))
    return row | {"trajectory_id": trajectory_id, "start_time": start_time} | _fix_columns(piece.part(fixes))


def _reject_rest(
    trace_id: str, piece: Piece, stretches: list[slice], matcher: LakeMatcher, detail: str | None
) -> Iterator[dict[str, object]]:
    edges = [0, *(edge for stretch in stretches for edge in (stretch.start, stretch.stop)), len(piece.seconds)]
    for rest in (piece.part(slice(*pair)) for pair in zip(edges[::2], edges[1::2], strict=True) if pair[0] < pair[1]):
        if matcher.has_map(rest.lon, rest.lat, rest.seconds):
            yield Reason.FAR_FROM_ROADS.row(trace_id, len(rest.seconds), detail)
        else:
            yield Reason.NO_MAP.row(trace_id, len(rest.seconds))


def _with_places(pieces: list[dict[str, Any]], output: TaskOutput) -> Iterator[pa.RecordBatch]:
    if pieces:
        output.counts["points_to_match"] += sum(piece["n_points"] for piece in pieces)
        table = pa.Table.from_pylist(pieces, _BEFORE_PLACES)
        places = nearest_places(table["start_lon"].to_numpy(), table["start_lat"].to_numpy())
        yield from pa.Table.from_arrays([*table.columns, *places.columns], schema=PIECES).to_batches()


def _fix_columns(piece: Piece) -> dict[str, Any]:
    ends = piece.lon[0], piece.lat[0], piece.lon[-1], piece.lat[-1]
    return {"fixes": piece.pack(), "n_points": piece.n_points, **dict(zip(_ENDS, ends, strict=True))}


def _reject(output: TaskOutput, rejections: list[dict[str, Any]]) -> None:
    output.write_rows(REJECTIONS, rejections)
    for row in rejections:
        output.counts[f"dropped.{row['reason']}"] += row["n_points"]


def _piece_rows(recording: Recording, cleaned: Cleaned, settings: Settings) -> Iterator[dict[str, Any]]:
    split = trajectory_rows.split_of(recording.person_id or recording.trace_id, settings.enrich)
    for kept in cleaned.kept:
        values = kept.trajectory_id, recording.trace_id, split, kept.start_s * 10**6, kept.clock, kept.mode
        yield dict(zip(_FINISHED, (*values, cleaned.ends_e6), strict=True)) | _fix_columns(kept.piece)


def _processed_row(
    trace_id: str, cleaned: Cleaned, recipe: Recipe, digests: dict[int, int] | None
) -> dict[str, object]:
    tiles: dict[int, int] = {}
    if digests is not None:
        for piece in (kept.piece for kept in cleaned.kept):
            tiles |= {tile: digests.get(tile, 0) for tile in tiles_near(piece.lon, piece.lat, piece.seconds).tolist()}
    return {
        "trace_id": trace_id,
        "cleaning_key": recipe.cleaning_key,
        "matching_key": recipe.matching_key if cleaned.kept else None,
        "tiles": sorted(tiles),
        "roads_key": reduce(xor, tiles.values(), 0),
    }


@lru_cache(1)
def _tile_digests(lake_url: str, roads: Snapshot) -> dict[int, int]:
    pairs: set[tuple[int, int]] = set()
    for file in roads.files:
        with Lake(lake_url).open(file) as source:
            pairs.update(zip(*source.read(["tile", "digest"]).to_pydict().values(), strict=True))
    digests: dict[int, int] = {}
    for tile, digest in pairs:
        digests[tile] = digests.get(tile, 0) ^ digest
    return digests


@lru_cache(1)
def _matcher(lake_url: str, roads: Snapshot, settings: MatchSettings) -> LakeMatcher:
    """A worker keeps its loaded tiles from task to task."""
    return LakeMatcher(Lake(lake_url), roads, settings)
