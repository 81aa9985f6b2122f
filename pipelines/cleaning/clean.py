"""Applies the rules of the data set to one recording, in order, and accounts for every fix."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from worldtrace.pipelines.cleaning import cuts, filters, fixes
from worldtrace.pipelines.cleaning.pieces import Piece
from worldtrace.pipelines.cleaning.recording import Recording
from worldtrace.pipelines.hashing import content_id
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.settings import Settings

_GPS_EPOCH_MS, _YEAR_2002_MS, _YEAR_2100_MS = 315_964_800_000, 1_009_843_200_000, 4_102_444_800_000
_ROLLOVER_MS = 1024 * 7 * fixes.DAY_MS
_UPLOADED_WITHIN_MS = 60 * fixes.DAY_MS


@dataclass(frozen=True)
class KeptPiece:
    trajectory_id: str
    start_s: int
    clock: str
    mode: str | None
    piece: Piece


@dataclass
class Cleaned:
    kept: list[KeptPiece] = field(default_factory=list)
    rejections: list[dict[str, object]] = field(default_factory=list)
    ends_e6: list[int] = field(default_factory=list)  # see `recording_ends_e6` of `trajectories`


def clean(recording: Recording, settings: Settings) -> Cleaned:
    return _Cleaner(recording, settings).run()


class _Cleaner:
    """Its steps pass along `rows`: the indexes of the fixes still in play, in driving order."""

    def __init__(self, recording: Recording, settings: Settings) -> None:
        self.recording, self.settings = recording, settings
        self.time_ms, self.lon_e7, self.lat_e7 = recording.time_ms, recording.lon_e7, recording.lat_e7
        self.max_gap_s = settings.cuts.max_gap_s
        self.max_speed_mps = settings.filters.max_speed_kmh / filters.KMH_PER_MPS
        self.dropped: Counter[Reason] = Counter()
        self.result = Cleaned()

    def run(self) -> Cleaned:
        rows = np.arange(len(self.time_ms))
        for step in (self._readable, self._well_timed, self._one_a_second, self._on_track):
            if len(rows):
                rows = step(rows)
        if len(rows):
            self._cut_and_judge(rows)
        self.result.rejections += [reason.row(self.recording.trace_id, n) for reason, n in self.dropped.items()]
        return self.result

    def _drop(self, rows: np.ndarray, mask: np.ndarray, reason: Reason) -> np.ndarray:
        if count := int(np.count_nonzero(mask)):
            self.dropped[reason] += count
            return rows[~mask]
        return rows

    def _reject(self, rows: np.ndarray, reason: Reason, detail: str) -> None:
        self.result.rejections.append(reason.row(self.recording.trace_id, len(rows), detail))

    def _track(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.time_ms[rows] // 1000, self.lon_e7[rows] / 1e7, self.lat_e7[rows] / 1e7

    def _readable(self, rows: np.ndarray) -> np.ndarray:
        faults = fixes.unreadable(self.time_ms, self.lon_e7, self.lat_e7)
        for number, reason in enumerate(fixes.UNREADABLE if np.count_nonzero(faults) else (), 1):
            rows = self._drop(rows, faults[rows] == number, reason)
        return rows

    def _well_timed(self, rows: np.ndarray) -> np.ndarray:
        """Strays go before any sorting, and fixes are sorted only between breaks, as a clock may be set back."""
        time_ms = self.time_ms[rows]
        earliest_ms = 0 if self.recording.time_is_relative else _GPS_EPOCH_MS
        if fixes.is_steady(time_ms, self.max_gap_s) and earliest_ms <= time_ms[0] and time_ms[-1] <= _YEAR_2100_MS:
            return rows
        if time_ms.max() < earliest_ms or (len(rows) > 1 and time_ms.min() == time_ms.max()):
            return self._drop(rows, np.ones(len(rows), bool), Reason.PLACEHOLDER_CLOCK)
        rows = self._drop(rows, (time_ms < earliest_ms) | (time_ms > _YEAR_2100_MS), Reason.WILD_TIME)
        if len(rows) < 2:
            return rows
        steps_ms = np.diff(self.time_ms[rows])
        breaks = fixes.clock_breaks(self.time_ms[rows], self.max_gap_s)
        rows = self._drop(rows, fixes.time_strays(self.time_ms[rows], breaks, self.max_gap_s), Reason.WILD_TIME)
        if steps_ms.min() > 0:
            return rows
        repeated = fixes.repeats(self.time_ms[rows], self.lon_e7[rows], self.lat_e7[rows])
        rows = self._drop(rows, repeated, Reason.REPEATED)
        stretch = np.searchsorted(fixes.clock_breaks(self.time_ms[rows], self.max_gap_s), np.arange(len(rows)), "right")
        return rows[np.lexsort((self.time_ms[rows], stretch))]

    def _one_a_second(self, rows: np.ndarray) -> np.ndarray:
        return self._drop(rows, fixes.in_same_second(self.time_ms[rows]), Reason.THINNED)

    def _on_track(self, rows: np.ndarray) -> np.ndarray:
        rows = self._drop(rows, fixes.stale_positions(*self._track(rows), self.max_gap_s), Reason.REPEATED)
        limits = self.settings.cuts
        spikes = fixes.spikes(
            *self._track(rows), self.max_gap_s, limits.spike_min_m, limits.max_spike_fixes, self.max_speed_mps
        )
        return self._drop(rows, spikes, Reason.SPIKE)

    def _cut_and_judge(self, rows: np.ndarray) -> None:
        limits = self.settings.filters
        seconds, lon, lat = self._track(rows)
        speed_mps, step_s, span_s = cuts.steps(self.time_ms[rows], lon, lat)
        if span_s < limits.min_trace_s:
            return self._reject(rows, Reason.SHORT_TRACE, f"lasts {span_s} s; the least is {limits.min_trace_s}")
        if limits.reject_constant_speed and filters.has_constant_speed(
            speed_mps, step_s, self.lon_e7[rows], self.lat_e7[rows]
        ):
            return self._reject(rows, Reason.SYNTHETIC, f"always {np.median(speed_mps) * filters.KMH_PER_MPS:.1f} km/h")

        modes, segments = self._label_indexes(rows), self.recording.segment_starts.searchsorted(rows, "right")
        is_jump = cuts.jumps(speed_mps, self.max_speed_mps)
        is_cut = cuts.breaks(seconds, segments, modes, is_jump, self.max_gap_s)
        for start, end in self._stretches(seconds, lon, lat, is_cut, is_jump):
            mode = (self.recording.mode_labels or [])[modes[start]]["mode"] if modes[start] >= 0 else None
            self._judge(rows[start:end], speed_mps[start : end - 1], mode)
        if kept := self.result.kept:
            # The first fixes may be stale ones from elsewhere, so the ends of what is kept count as ends too.
            first, last = kept[0].piece, kept[-1].piece
            ends = (lon[0] * 1e6, lat[0] * 1e6, lon[-1] * 1e6, lat[-1] * 1e6, first.lon_e6[0], first.lat_e6[0])
            self.result.ends_e6 = [round(float(value)) for value in (*ends, last.lon_e6[-1], last.lat_e6[-1])]

    def _stretches(
        self, seconds: np.ndarray, lon: np.ndarray, lat: np.ndarray, is_cut: np.ndarray, is_jump: np.ndarray
    ) -> Iterator[tuple[int, int]]:
        """What lies between cuts and long stops, if it is long enough to be judged."""
        limits, min_points = self.settings.cuts, max(2, self.settings.filters.min_points)
        for start, end in self._between_cuts(seconds, is_cut, is_jump, min_points):
            part = slice(start, end)
            stopped = cuts.stops(seconds[part], lon[part], lat[part], limits.stop_radius_m, limits.max_stop_s)
            changes = start + 1 + np.flatnonzero(np.diff(stopped)) if (has_stop := np.count_nonzero(stopped)) else ()
            for first, last in pairwise([start, *changes, end]):
                if stopped[first - start] or (has_stop and last - first == 1):
                    self.dropped[Reason.LONG_STOP] += int(last - first)
                elif seconds[last - 1] - seconds[first] + 1 < min_points:
                    self.dropped[Reason.TOO_FEW_POINTS] += int(last - first)
                else:
                    yield first, last

    def _between_cuts(
        self, seconds: np.ndarray, is_cut: np.ndarray, is_jump: np.ndarray, min_points: int
    ) -> Iterable[tuple[int, int]]:
        if not np.count_nonzero(is_cut):
            return [(0, len(seconds))]
        edges = np.concatenate([[0], np.flatnonzero(is_cut) + 1, [len(seconds)]])
        starts, ends = edges[:-1], edges[1:]
        beside_jump = np.append(False, is_jump)[starts] | np.append(is_jump, False)[ends - 1]
        stray = beside_jump & (ends - starts <= self.settings.cuts.max_spike_fixes)
        brief = ~stray & (seconds[ends - 1] - seconds[starts] + 1 < min_points)
        # Sparse data breaks into a stretch per fix; those share one row of the ledger.
        self.dropped += Counter({Reason.SPIKE: int((ends - starts)[stray].sum())})
        self.dropped += Counter({Reason.TOO_FEW_POINTS: int((ends - starts)[brief].sum())})
        return zip(starts[~stray & ~brief], ends[~stray & ~brief], strict=True)

    def _label_indexes(self, rows: np.ndarray) -> np.ndarray:
        """Which of the mode labels covers each fix; -1 for none."""
        indexes = np.full(len(rows), -1)
        if labels := self.recording.mode_labels:
            time_ms = self.time_ms[rows]
            for index, label in enumerate(labels):
                indexes[(label["start_ms"] <= time_ms) & (time_ms <= label["end_ms"])] = index
        return indexes

    def _judge(self, rows: np.ndarray, speed_mps: np.ndarray, mode: str | None) -> None:
        seconds = self.time_ms[rows] // 1000
        lon_e6, lat_e6 = ((values[rows] + 5) // 10 for values in (self.lon_e7, self.lat_e7))
        piece = Piece(seconds - seconds[0], lon_e6, lat_e6, self.recording.ele_dm[rows])
        labels = {label.lower() for label in ([mode] if mode else self.recording.tags or [])}
        if verdict := filters.judge(piece, speed_mps, labels, self.settings):
            return self._reject(rows, *verdict)
        trajectory_id = content_id(self.recording.trace_id, f"{rows[0]}-{rows[-1]}")
        self.result.kept.append(KeptPiece(trajectory_id, *self._start_and_clock(int(seconds[0])), mode, piece))

    def _start_and_clock(self, start_s: int) -> tuple[int, str]:
        """Old receivers report dates 1,024 weeks early. Those are mended only where the upload date confirms it."""
        if self.recording.time_is_relative:
            return start_s, "relative"
        if self.recording.uploaded_ms is None:
            suspected = start_s * 1000 < _YEAR_2002_MS  # older than GPX itself
        else:
            wait_ms = self.recording.uploaded_ms - (start_s * 1000 + _ROLLOVER_MS)
            if -fixes.DAY_MS <= wait_ms <= _UPLOADED_WITHIN_MS:
                return start_s + _ROLLOVER_MS // 1000, "rollover_shifted"
            suspected = wait_ms > 0
        return start_s, "rollover_suspected" if suspected else "utc"
