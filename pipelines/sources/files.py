"""Reads a file of any supported format, recognised by its content."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from worldtrace.pipelines import storage
from worldtrace.pipelines.crawl import packs
from worldtrace.pipelines.sources import archives, gpx, json_tracks, streams
from worldtrace.pipelines.sources.archives import WHOLE, Member, Share
from worldtrace.pipelines.sources.gather import Fragment, gather
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.parquet import is_parquet
from worldtrace.pipelines.sources.sidecars import Sidecars, is_sidecar
from worldtrace.pipelines.sources.tables import PointTable
from worldtrace.pipelines.sources.trace import Refusal, Trace
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.traces import Limits

Item = Trace | Refusal | Fragment

_PACKED = r"(\.(gz|bz2|xz|zst))*$"
_MEANT_AS_TRACES = re.compile(
    rf"\.(gpx|original|plt|parquet|kml|tcx|fit|nmea|7z|rar|tar|tgz|zip){_PACKED}", re.IGNORECASE
)
_MEANT_AS_TABLE = re.compile(rf"\.(csv|tsv){_PACKED}", re.IGNORECASE)
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x1f]")
_PARSING_ERRORS = (ValueError, ArithmeticError, NotImplementedError)  # Arrow's are among these
_HEAD_BYTES = 512
_ARCHIVE_SHARE_BYTES, _TABLE_SHARE_BYTES = 4 << 20, 128 << 20


class FileReader:
    def __init__(self, options: SourceOptions, limits: Limits) -> None:
        self._options, self._limits = options, limits
        self._sidecars = Sidecars(limits)

    def read(self, url: str, share: Share = WHOLE, is_named: bool = True) -> Iterator[Item]:
        """What a file holds. One that was only found in a folder may be no GPS data, and then gives nothing."""
        if is_sidecar(url):
            return
        is_empty, foreign = True, "It holds no GPS data in a known format."
        try:
            with archives.opened(url, self._limits, share) as file:
                for member in archives.unpack(file):
                    for item in [member] if isinstance(member, Refusal) else self._read_member(member):
                        if isinstance(item, Refusal) and item.is_foreign:
                            foreign = item.detail if item.source_file == url else foreign
                        else:
                            is_empty = False
                            yield item
                    if file.budget.is_spent:
                        break
        except (FileNotFoundError, PermissionError) as error:
            yield Refusal(f"It cannot be opened: {os.strerror(error.errno or 2)}.", source_file=url, needs_user=True)
            return
        if is_empty and is_named and share == WHOLE:
            yield Refusal(foreign, source_file=url)

    def n_shares(self, url: str, size_bytes: int, n_cores: int) -> int:
        """Among how many tasks a file can usefully be shared."""
        if size_bytes < 2 * _ARCHIVE_SHARE_BYTES:
            return 1
        with suppress(Refusal, OSError, *_PARSING_ERRORS), archives.opened(url, self._limits) as file:
            head = file.stream.peek(_HEAD_BYTES)
            if archives.is_zip(head) or archives.is_tar(head):
                return min(size_bytes // _ARCHIVE_SHARE_BYTES, 2 * n_cores)  # each must read the archive's index
            is_plain = streams.decompressed(file.stream) is None and streams.as_utf8(file.stream) is file.stream
            if 2 * size_bytes < _TABLE_SHARE_BYTES or not is_plain or self._kind(file) != "table":
                return 1
            if (is_parquet(head) or b"\n" in head) and self._table(file).is_settled:
                return 2 * -(-size_bytes // (2 * _TABLE_SHARE_BYTES))  # by size alone: bad rows count per share
        return 1

    def _read_member(self, member: Member) -> Iterator[Item]:
        about = {}
        try:
            about = self._sidecars.describe(member)
            for item in self._read_content(replace(member, stream=streams.as_utf8(member.stream))):
                if isinstance(item, Trace):
                    vars(item).update(about)
                    self._sidecars.annotate(item, member)
                elif isinstance(item, Refusal):
                    item.about |= about
                yield item
        except Refusal as refusal:
            is_foreign = refusal.is_foreign and not _MEANT_AS_TRACES.search(member.path)
            yield replace(refusal, source_file=member.name, is_foreign=is_foreign, about=refusal.about | about)
        except _PARSING_ERRORS as error:
            yield replace(member.refusal(f"Its content is malformed ({type(error).__name__})."), about=about)

    def _read_content(self, member: Member) -> Iterator[Item]:
        kind = self._kind(member)
        if kind == "gpx":
            return gpx.read_traces(member)
        return self._table(member).read() if kind == "table" else json_tracks.read_traces(member, self._options)

    def _kind(self, member: Member) -> str:
        head = member.stream.peek(_HEAD_BYTES)
        start = head.lstrip(b"\xef\xbb\xbf \t\r\n\0")
        if (start.startswith(b"<") or _MEANT_AS_TRACES.search(member.path)) and gpx.is_gpx(member.stream):
            return "gpx"
        is_foreign = not _MEANT_AS_TABLE.search(member.path)
        if not head:
            detail = "Its packing is damaged." if member.stream.is_damaged else "It is empty."
            raise Refusal(detail, is_foreign=is_foreign)
        if start.lower().startswith((b"<!doctype html", b"<html")):
            raise Refusal("It is an HTML page, as a failed download leaves.", is_foreign=is_foreign)
        if self._options.format in ("gpx", "osm-dump") or start.startswith(b"<") or packs.is_pack(member.url):
            raise Refusal("It is not GPX.", is_foreign=True)
        if len(_CONTROL_BYTE.findall(head)) > 16 and not is_parquet(head):
            raise Refusal("It is in no known format.", is_foreign=is_foreign)
        return "json" if start.startswith(b"{") else "table"

    def _table(self, member: Member) -> PointTable:
        is_geolife = self._options.format == "auto" and b"Geolife trajectory" in member.stream.peek(30)
        return PointTable(member, self._options.preset("geolife" if is_geolife else self._options.format))


def read_traces(
    path: str | os.PathLike[str], options: SourceOptions | None = None, limits: Limits | None = None
) -> Iterator[Trace]:
    """The traces of one file, with no Spark. Bad rows and bad members are passed over, unless nothing else is there."""
    limits = limits or Limits()
    refusal, is_empty = None, True
    fragments = defaultdict(list)
    for item in FileReader(options or SourceOptions(), limits).read(storage.normalize(path)):
        if isinstance(item, Fragment):
            fragments[tuple(item.about.items())].append(item.points)
        elif isinstance(item, Trace):
            is_empty = False
            yield item
        elif item.needs_user:
            raise UserError(str(item))
        elif refusal is None or refusal.reason is Reason.BAD_ROWS:
            refusal = item
    for about, points in fragments.items():
        yield from gather(points, dict(about), limits.max_points_per_trace)
    if refusal and is_empty and not fragments:
        raise UserError(str(refusal))
