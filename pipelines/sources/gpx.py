"""GPX documents as traces, or as a table of points."""

import html
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from worldtrace.pipelines import storage
from worldtrace.pipelines.sources import archives, gpx_scanner, streams
from worldtrace.pipelines.sources.archives import Member
from worldtrace.pipelines.sources.trace import Refusal, Trace
from worldtrace.pipelines.sources.values import NO_TIME
from worldtrace.schemas.columns import TIMESTAMP
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.traces import Limits

_MAX_TEXT_BYTES = 16 << 20
_HEAD_BYTES = 64 << 10
_ROOT = re.compile(rb"<(?:[\w.-]{1,40}:)?gpx[\s>/]", re.IGNORECASE)
_CREATOR = re.compile(rb"""\screator\s*=\s*(["'])(.{0,500}?)\1""", re.DOTALL)


class _Document:
    """One `<gpx>` element, as far as it has been scanned."""

    def __init__(self, root_tag: bytes | None = None) -> None:
        self.states = np.zeros(1, gpx_scanner.STATE)
        self.state = self.states[0]
        self.has_root = self.state["is_open"] = root_tag is not None
        self.buffer = np.empty(8192, gpx_scanner.POINT)
        creator = _CREATOR.search(root_tag or b"")
        self.creator = html.unescape(creator[2].decode(errors="replace")) if creator else None
        self.damage: str | None = None

    @property
    def points(self) -> np.ndarray:
        return self.buffer[: self.state["n_points"]]

    def grow(self, most_points: int) -> None:
        full, self.buffer = self.buffer, np.empty(min(4 * len(self.buffer), most_points + 3), gpx_scanner.POINT)
        self.buffer.view(np.uint8)[: full.nbytes] = full.view(np.uint8)

    def finish(self, is_packing_damaged: bool) -> _Document:
        if self.state["is_open"]:
            self.damage = "The document is cut short."
        elif is_packing_damaged:
            self.damage = "Its packing is damaged."
        elif self.state["n_unclosed"]:
            self.damage = f"Points with no closing tag: {self.state['n_unclosed']:,}."
        elif self.state["has_strays"]:
            self.damage = "There is content after the closing tag."
        return self


def is_gpx(stream: streams.Stream) -> bool:
    return bool(_ROOT.search(stream.peek(1024)) or _ROOT.search(stream.peek(_HEAD_BYTES)))


def _tag_runs(stream: streams.Stream) -> Iterator[tuple[bytes, int]]:
    """Chunks, each with the position of its last `<`, from which the next one starts."""
    rest = b""
    for chunk in stream:
        text = rest + chunk
        end = max(text.rfind(b"<"), 0)
        rest = text[end:]
        if end:
            yield text, end
        if len(rest) > _MAX_TEXT_BYTES:
            raise Refusal(f"It has over {_MAX_TEXT_BYTES >> 20} MB between two tags.", Reason.OVER_LIMIT)
    yield rest + b"<", len(rest)


def _documents(member: Member, stream: streams.Stream) -> Iterator[_Document]:
    """A body may hold several documents end to end."""
    most_points = member.budget.limits.max_points_per_trace
    document = _Document()
    for text, end in _tag_runs(stream):
        view, at, stop = np.frombuffer(text, np.uint8), 0, None
        while stop != gpx_scanner.NEEDS_TEXT:
            stop, at = gpx_scanner.scan(view, at, end, document.states, document.buffer)
            if document.state["n_points"] > most_points:
                raise Refusal(f"It has over {most_points:,} points (limits.max_points_per_trace).", Reason.OVER_LIMIT)
            if stop == gpx_scanner.NEEDS_ROOM:
                document.grow(most_points)
            elif stop == gpx_scanner.AT_ROOT:
                if document.has_root:
                    member.budget.charge()
                    member.budget.charge_points(len(document.points))
                    yield document.finish(False)
                root_tag = text[at : text.index(b"<", at)]
                document = _Document(root_tag)
                document.state["is_open"] = not root_tag.rstrip().endswith(b"/>")
    if not document.has_root:
        raise Refusal("It is not GPX.", is_foreign=True)
    member.budget.charge_points(len(document.points))
    yield document.finish(stream.is_damaged)


def read_traces(member: Member) -> Iterator[Trace | Refusal]:
    """A trace per document, and at most one refusal."""
    has_refused = False
    for document in _documents(member, member.stream):
        points, state = document.points, document.state
        about: dict[str, Any] = {
            "source_format": "gpx",
            "creator": document.creator,
            "damage": document.damage,
            "n_tracks": int(state["n_tracks"]),
            "n_segments": int(state["n_segments"]),
        }
        if len(points):
            starts = [0]
            if state["n_tracks"] > 1 or state["n_segments"] > 1:
                starts += (np.flatnonzero(np.diff(points["track"]) | np.diff(points["segment"])) + 1).tolist()
            arrays = points["time_us"], points["lon"], points["lat"], points["ele"]
            yield Trace(*arrays, member.name, segment_starts=starts, **about)
        elif not has_refused:
            has_refused = True
            yield _refusal(member, bool(state["is_open"]), about)


def _refusal(member: Member, is_cut: bool, about: dict[str, Any]) -> Refusal:
    if is_cut:
        return Refusal("It is cut short before its first track point.", source_file=member.name, about=about)
    return Refusal("It has no track points.", Reason.NO_TRACK_POINTS, member.name, about=about)


def read_gpx(path: str | os.PathLike[str]) -> pa.Table:
    """A row per `<trkpt>` of a GPX file, plain, compressed or archived: track, segment, time, lon, lat and ele.

    Tracks count from 0 through the whole file, and segments from 0 in each track. A missing or unreadable value is
    null. A damaged file gives its complete points; one with no GPX in it, or past a limit, raises `ValueError`.
    """
    found: list[np.ndarray] = []
    n_tracks = 0
    try:
        with archives.opened(storage.normalize(path), Limits()) as file:
            for member in archives.unpack(file):
                if isinstance(member, Refusal):
                    if member.reason is Reason.OVER_LIMIT or not found:
                        raise member
                elif is_gpx(stream := streams.as_utf8(member.stream)):
                    for document in _documents(member, stream):
                        document.points["track"] += n_tracks
                        n_tracks += document.state["n_tracks"]
                        found.append(document.points)
        if not found:
            raise Refusal("It holds no GPX document.")
    except Refusal as refusal:
        raise UserError(f"{path}: {refusal.detail}") from None
    column = {name: np.concatenate([points[name] for points in found]) for name in gpx_scanner.POINT.fields or ()}
    return pa.table(
        {
            "track": column["track"],
            "segment": column["segment"],
            "time": pa.array(column["time_us"], TIMESTAMP, mask=column["time_us"] == NO_TIME),
            **{name: pa.array(column[name], mask=~np.isfinite(column[name])) for name in ("lon", "lat", "ele")},
        }
    )
