"""The two steps of `process` that run on executors, before and after its shuffle."""

from collections.abc import Iterator
from dataclasses import dataclass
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
                output.counts.update(traces=1, fixes=len(recording.time_ms), pieces=len(cleaned.kept))
                output.counts["piece_points"] += sum(kept.piece.n_points for kept in cleaned.kept)
            _reject(output, rejections)
            output.write_rows(PROCESSED, processed)
            if pieces:
                table = pa.Table.from_pylist(pieces, _BEFORE_PLACES)
                places = nearest_places(table["start_lon"].to_numpy(), table["start_lat"].to_numpy())
                yield from pa.Table.from_arrays([*table.columns, *places.columns], schema=PIECES).to_batches()


def match_pieces(recipe: Recipe, batches: Iterator[pa.RecordBatch], output: TaskOutput) -> None:
    """From `PIECES` with their spatial columns, in order of country, to `trajectories`."""
    settings, writer, last_country = recipe.settings, output.writer(TRAJECTORIES), None
    matcher = None if recipe.roads is None else _matcher(output.lake.url, recipe.roads, settings.match)
    for batch in batches:
        rows, rejections = [], []
        for row in batch.to_pylist():
            piece = Piece.unpack(row["fixes"])
            if matcher is not None:
                match = matcher.match_seconds(piece.lon, piece.lat, piece.seconds)
                if match is None:
                    rejections.append(Reason.NO_MAP.row(row["trace_id"], len(piece.seconds)))
                    continue
                row |= trajectory_rows.match_columns(piece, match)
                if detail := trajectory_rows.misfit(row, settings.fit):
                    rejections.append(Reason.FAR_FROM_ROADS.row(row["trace_id"], len(piece.seconds), detail))
                    continue
            rows.append(row | trajectory_rows.piece_columns(piece, settings))
            output.counts.update(trajectories=1, fixes_kept=len(piece.seconds), points=piece.n_points)
        _reject(output, rejections)
        for country, of_country in groupby(rows, itemgetter("country")):
            if country != last_country:
                writer.end_file()
                last_country = country
            writer.write(trajectory_rows.to_table(list(of_country), TRAJECTORIES.arrow))


def _reject(output: TaskOutput, rejections: list[dict[str, Any]]) -> None:
    output.write_rows(REJECTIONS, rejections)
    for row in rejections:
        output.counts[f"dropped.{row['reason']}"] += row["n_points"]


def _piece_rows(recording: Recording, cleaned: Cleaned, settings: Settings) -> Iterator[dict[str, Any]]:
    split = trajectory_rows.split_of(recording.person_id or recording.trace_id, settings.enrich)
    for kept in cleaned.kept:
        lon, lat = kept.piece.lon, kept.piece.lat
        finished = kept.trajectory_id, recording.trace_id, split, kept.start_s * 10**6, kept.clock, kept.mode
        values = *finished, cleaned.ends_e6, lon[0], lat[0], lon[-1], lat[-1], kept.piece.pack()
        yield dict(zip(_BEFORE_PLACES.names, values, strict=True))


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
