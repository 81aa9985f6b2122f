"""What `recover` and `predict` do to a file: read its tracks, choose the times to ask for, and write the result."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.model.inputs import usable_fixes
from worldtrace.model.locator import Locator
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.point_files import iso_times, write_csv, write_gpx
from worldtrace.pipelines.sources.files import read_traces
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.errors import UserError

MAX_NEW_POINTS = 20_000_000
_LONG_GAP_S = (600.0, 3600.0)  # the least and the most


@dataclass(frozen=True)
class TrackFile:
    tracks: Tracks
    ele: np.ndarray
    is_dated: np.ndarray  # for each track; otherwise its seconds count from some start
    n_left_out: int

    @property
    def notes(self) -> list[str]:
        return [f"fixes left out, with no usable position or time: {self.n_left_out:,}"] * bool(self.n_left_out)


def read_track_file(path: str | os.PathLike[str], options: SourceOptions) -> TrackFile:
    tracks, is_dated, elevations, n_read = [], [], [], 0
    for trace in read_traces(path, options):
        n_read, seconds = n_read + len(trace), trace.seconds
        is_placed = (abs(trace.lon) <= 180) & (abs(trace.lat) <= 90) & ((trace.lon != 0) | (trace.lat != 0))
        fixes = np.flatnonzero(is_placed & np.isfinite(seconds))
        # A segment that starts before the last one ended is another journey.
        starts = np.intersect1d(
            np.searchsorted(fixes, trace.segment_starts), np.flatnonzero(np.diff(seconds[fixes]) < 0) + 1
        )
        for journey in np.split(fixes, starts):
            kept = journey[usable_fixes(trace.lon[journey], trace.lat[journey], seconds[journey])]
            if len(kept) > 1:
                tracks.append((trace.lon[kept], trace.lat[kept], seconds[kept]))
                elevations.append(trace.ele[kept])
                is_dated.append(not trace.time_is_relative)
    if not tracks:
        raise UserError(f"{path} has no track with a position at two or more different times")
    ele = np.concatenate(elevations)
    return TrackFile(Tracks.of(tracks), ele, np.array(is_dated), n_read - len(ele))


def _usual_steps_s(tracks: Tracks) -> np.ndarray:
    return np.array([np.median(np.diff(tracks.seconds[tracks.span(index)])) for index in range(tracks.n_tracks)])


def _after(model: Locator, tracks: Tracks, counts: np.ndarray, step_s: np.ndarray) -> Tracks:
    """The model's points after each fix: `counts` of them, `step_s` apart."""
    if counts.sum() > MAX_NEW_POINTS:
        raise UserError(f"that makes {counts.sum():,.0f} points, and the most is {MAX_NEW_POINTS:,}: raise --interval")
    counts = counts.astype(np.int64)
    at = tracks.seconds.repeat(counts) + step_s.repeat(counts) * ranges(np.ones_like(counts), counts)
    offsets = offsets_of(counts)[tracks.offsets]
    return Tracks(*model.locate(tracks, at, offsets), at, offsets)


def _rows(file: TrackFile, points: Tracks, ele: np.ndarray, is_observed: bool) -> pa.Table:
    owner = points.owners
    return pa.table(
        {
            "track": owner,
            "time": iso_times(np.rint(points.seconds * 1000).astype(np.int64), ~file.is_dated[owner]),
            "seconds": (points.seconds - file.tracks.seconds[file.tracks.offsets[owner]]).round(3),
            "lon": points.lon.round(7),
            "lat": points.lat.round(7),
            "ele": pa.array(ele.round(2), mask=np.isnan(ele)),
            "is_observed": np.full(len(owner), is_observed),
        }
    )


def recover_file(model: Locator, file: TrackFile, interval_s: float, max_gap_s: float | None) -> tuple[pa.Table, int]:
    """The fixes with the model's points between them, and how many gaps were too long to fill."""
    tracks = file.tracks
    gap_s = np.diff(tracks.seconds, append=0)
    gap_s[tracks.offsets[1:] - 1] = 0
    is_long = gap_s > (max_gap_s or np.clip(3 * _usual_steps_s(tracks), *_LONG_GAP_S).repeat(tracks.lengths))
    counts = np.where(is_long, 0, np.maximum(np.ceil(gap_s / interval_s - 1.5), 0))
    filled = _after(model, tracks, counts, np.full(len(gap_s), interval_s))
    rows = [_rows(file, tracks, file.ele, True), _rows(file, filled, np.full(len(filled.lon), np.nan), False)]
    return pa.concat_tables(rows).sort_by([("track", "ascending"), ("seconds", "ascending")]), int(is_long.sum())


def predict_file(model: Locator, file: TrackFile, n_points: int, interval_s: float | None) -> pa.Table:
    """The next points of each track; by default at its usual interval, but a second or more apart."""
    tracks, counts = file.tracks, np.zeros(len(file.ele))
    counts[tracks.offsets[1:] - 1] = n_points
    step_s = np.full(tracks.n_tracks, interval_s) if interval_s else np.maximum(_usual_steps_s(tracks), 1)
    ahead = _after(model, tracks, counts, step_s.repeat(tracks.lengths))
    return _rows(file, ahead, np.full(len(ahead.lon), np.nan), False)


def write_points(points: pa.Table, out: Path | None) -> None:
    """As GPX if the name says so; else as CSV, to standard output if there is no name."""
    if out and out.suffix.lower() == ".gpx":
        write_gpx([points.append_column("type", pc.if_else(points["is_observed"], None, "inferred"))], out)
    else:
        write_csv([points], out)
