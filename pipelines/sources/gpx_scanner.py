"""The GPX extractor: one compiled pass over the bytes, which resumes from chunk to chunk.

It matches local names and builds no tree, so it needs no well-formed input and has no way to expand an entity.
Text ends with a `<`, which stops every inner loop.
"""

from typing import Any

import numpy as np

from worldtrace.pipelines.kernels import inlined, kernel
from worldtrace.pipelines.sources.values import NO_TIME, byte, read_iso_time, read_number, skip_blanks

POINT = np.dtype([("time_us", "i8"), ("lon", "f8"), ("lat", "f8"), ("ele", "f8"), ("track", "i4"), ("segment", "i4")])
STATE = np.dtype(
    [
        ("n_points", "i8"),
        ("n_tracks", "i8"),
        ("n_segments", "i8"),
        ("segment", "i8"),  # segments begun in this track
        ("depth", "i8"),  # 1 directly inside a point, 0 outside
        ("field", "i8"),  # the name of the point's open child
        ("closer", "i8"),  # the doubled character that ends the open comment or CDATA section
        ("is_open", "i8"),  # between <gpx> and </gpx>
        ("has_strays", "i8"),  # content outside <gpx>
        ("n_unclosed", "i8"),
    ]
)
NEEDS_TEXT, NEEDS_ROOM, AT_ROOT = range(3)

_GPX, _TRK, _TRKSEG, _TRKPT, _TIME, _ELE, _LAT, _LON = (
    int.from_bytes(name) for name in (b"gpx", b"trk", b"trkseg", b"trkpt", b"time", b"ele", b"lat", b"lon")
)
_OPEN, _CLOSE, _SLASH = b"<>/"
_ENDS_NAME = np.array([char <= ord(" ") or char in b"<>/=:" for char in range(256)])


@inlined
def _read_name(text: Any, at: int) -> tuple[int, int]:
    """A local name's last eight bytes, in lower case, as one number; and the position after it."""
    while True:
        name = 0
        while not _ENDS_NAME[byte(text, at)]:
            name = name << 8 | byte(text, at) | 32
            at += 1
        if byte(text, at) != ord(":"):
            return name, at
        at += 1


@inlined
def _read_attributes(text: Any, at: int) -> tuple[float, float, int]:
    """A tag's `lon` and `lat`, and the position of its `>`, or of the next `<` if it is cut short."""
    lon = lat = np.nan
    while byte(text, at) != _CLOSE and byte(text, at) != _OPEN:
        name, at = _read_name(text, at + 1)
        after = skip_blanks(text, at)
        if byte(text, after) != ord("="):
            at = max(at, after - 1)
            continue
        at = skip_blanks(text, after + 1)
        quote = byte(text, at)
        if quote != ord('"') and quote != ord("'"):
            continue
        at += 1
        if name in (_LAT, _LON):
            value, at = read_number(text, at)
            if byte(text, at) == quote:
                lon, lat = (value, lat) if name == _LON else (lon, value)
        while byte(text, at) != quote and byte(text, at) != _OPEN:
            at += 1
        at += byte(text, at) == quote and byte(text, at + 1) <= ord(" ")
    return lon, lat, at


@inlined
def _read_field(text: Any, at: int, field: int, point: Any) -> int:
    if field == _TIME:
        time_us, _, at = read_iso_time(text, at)
        if time_us != NO_TIME and (byte(text, at) == _OPEN or byte(text, at) == ord("]")):
            point.time_us = time_us
    elif field == _ELE:
        ele, at = read_number(text, at)
        if not np.isnan(ele) and (byte(text, at) == _OPEN or byte(text, at) == ord("]")):
            point.ele = ele
    return at


@kernel
def scan(text: Any, at: int, end: int, states: Any, points: Any) -> tuple[int, int]:
    """Fill `points` from `text[at:end]`, where `text[end]` is `<`. Returns why it stopped, and where.

    At a `<gpx>` it stops just after the name, for the caller to begin a document.
    """
    state = states[0]
    while True:
        if state.closer:
            while at + 2 < end and not (byte(text, at + 2) == _CLOSE and text[at] == text[at + 1] == state.closer):
                at += 1
            if at + 2 >= end:
                return NEEDS_TEXT, end
            at += 3
            state.closer = 0
        if state.depth == 2:
            at = _read_field(text, at, state.field, points[state.n_points])
        elif not state.is_open and text[skip_blanks(text, at)] not in (_OPEN, 0, 0xEF):  # 0xEF begins a byte-order mark
            state.has_strays = 1
        while byte(text, at) != _OPEN:
            at += 1
        if at >= end:
            return NEEDS_TEXT, end
        if state.n_points + 1 >= len(points):
            return NEEDS_ROOM, at

        kind = byte(text, at + 1)
        if kind == ord("!") and byte(text, at + 2) == ord("-"):
            state.closer = ord("-")
            at += 3
            continue
        if kind == ord("!") and byte(text, at + 2) == ord("["):
            state.closer = ord("]")
            at += 3
            if state.depth == 2 and at + len("CDATA[") < end:
                _read_field(text, at + len("CDATA["), state.field, points[state.n_points])
            continue
        name, at = _read_name(text, at + 1 + (kind == _SLASH))
        if name == _GPX and kind != _SLASH:
            return AT_ROOT, at
        lon, lat, at = _read_attributes(text, at)
        if byte(text, at) == _OPEN:
            continue
        is_empty = byte(text, at - 1) == _SLASH
        at += 1
        if kind == ord("?") or kind == ord("!"):
            continue

        if not state.is_open:
            state.has_strays = 1
        if name not in (_TRKPT, _TRKSEG, _TRK, _GPX):
            if state.depth and kind == _SLASH:
                state.depth = max(state.depth - 1, 1)
                state.field = 0
            elif state.depth and not is_empty:
                state.depth += 1
                state.field = name
            continue
        if state.depth:
            state.n_points += 1
            state.n_unclosed += name != _TRKPT or kind != _SLASH
            state.depth = 0
        if kind == _SLASH:
            state.is_open &= name != _GPX
        elif name == _TRKPT:
            point = points[state.n_points]
            point.time_us, point.lon, point.lat, point.ele = NO_TIME, lon, lat, np.nan
            point.track, point.segment = max(state.n_tracks - 1, 0), max(state.segment - 1, 0)
            state.n_points += is_empty
            state.depth = not is_empty
        elif name == _TRKSEG:
            state.n_segments += 1
            state.segment += 1
        else:
            state.n_tracks += 1
            state.segment = 0
