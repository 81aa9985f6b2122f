"""The files inside a file: compression and archives are recognised by content and unpacked within limits."""

import copy
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO, Any

from worldtrace.pipelines.sources import streams
from worldtrace.pipelines.sources.streams import Stream
from worldtrace.pipelines.sources.trace import Refusal
from worldtrace.schemas.errors import StorageError
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.traces import Limits

_BYTES_CHARGED_PER_ITEM = 4096  # so that a flood of empty members meets the limit too
_BYTES_CHARGED_PER_POINT = 40  # as it is held, however few bytes spell it
_READ_AHEAD_FROM_BYTES = 8 << 20
_MAX_TAR_HEADER_BYTES = 1 << 20
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)


@dataclass(frozen=True)
class Share:
    """Which of `n_shares` equal parts of a large file a task reads."""

    index: int = 0
    n_shares: int = 1

    def of(self, total: int) -> range:
        return range(total * self.index // self.n_shares, total * (self.index + 1) // self.n_shares)


WHOLE = Share()


class Budget:
    """The bytes that one file may unpack to. They are earned as it is read, so a larger bomb lasts no longer."""

    def __init__(self, packed_bytes: int, n_bytes_read: Callable[[], int], limits: Limits) -> None:
        self.packed_bytes, self.limits, self.is_spent = packed_bytes, limits, False
        self._n_bytes_read, self._used = n_bytes_read, 0

    def charge_points(self, n_points: int) -> None:
        self.charge(n_points * _BYTES_CHARGED_PER_POINT)

    def charge(self, n_bytes: int = _BYTES_CHARGED_PER_ITEM) -> None:
        self._used += n_bytes
        earned = min(self._n_bytes_read(), self.packed_bytes) * self.limits.max_unpack_ratio
        self.is_spent |= self._used > (self.limits.free_unpacked_mb << 20) + earned
        if self.is_spent:
            detail = f"It unpacks to over {self.limits.max_unpack_ratio} times its size (limits.max_unpack_ratio)."
            raise Refusal(detail, Reason.OVER_LIMIT)

    def metered(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.charge(len(chunk))
            yield chunk


@dataclass(frozen=True)
class Member:
    """A file, or a file inside archives. Its stream is good until the next member is asked for."""

    url: str
    stream: Stream
    budget: Budget
    share: Share = WHOLE
    inner_names: tuple[str, ...] = ()
    nesting: int = 0

    @property
    def name(self) -> str:
        return "!".join((self.url, *self.inner_names))

    @property
    def path(self) -> str:
        """Within the innermost archive, or else in storage."""
        return self.inner_names[-1] if self.inner_names else self.url

    def refusal(self, detail: str, reason: Reason = Reason.UNREADABLE_FILE) -> Refusal:
        return Refusal(detail, reason, source_file=self.name)


def is_hidden(path: str) -> bool:
    """Dot files, and what macOS, Spark and Hadoop leave beside data."""
    return any(
        part.startswith(("__MACOSX", "_delta_log", "_temporary", "_SUCCESS")) or (part[:1] == "." and part.strip("."))
        for part in path.split("/")
    )


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6"))


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


@contextmanager
def opened(url: str, limits: Limits, share: Share = WHOLE) -> Iterator[Member]:
    with streams.open_file(url) as file:
        size_bytes = file.seek(0, 2)
        file.seek(0)
        yield Member(url, Stream.of_file(file), Budget(size_bytes, lambda: file.raw.n_bytes_read, limits), share)


@contextmanager
def random_access(stream: Stream) -> Iterator[IO[bytes]]:
    if stream.file is not None:
        stream.file.seek(0)
        yield stream.file
        return
    with tempfile.SpooledTemporaryFile(64 << 20) as spooled:
        try:
            for chunk in stream:
                spooled.write(chunk)
        except OSError as error:
            raise StorageError(f"cannot write a temporary file: {error}") from None
        spooled.seek(0)
        yield spooled


def unpack(member: Member) -> Iterator[Member | Refusal]:
    """Every innermost file, and a refusal for each container that cannot be read to its end."""
    try:
        yield from _unpack(member)
    except Refusal as refusal:
        if member.nesting and member.budget.is_spent:
            raise
        yield member.refusal(refusal.detail, refusal.reason)


def _unpack(member: Member) -> Iterator[Member | Refusal]:
    head = member.stream.peek(262)
    chunks = streams.decompressed(member.stream)
    if chunks is None and not is_zip(head) and not is_tar(head):
        yield member
        return
    if member.nesting >= (most := member.budget.limits.max_nesting):
        raise Refusal(f"It is packed in over {most} layers (limits.max_nesting).", Reason.OVER_LIMIT)
    member = replace(member, nesting=member.nesting + 1)
    if chunks is not None:
        if member.nesting == 1 and member.budget.packed_bytes >= _READ_AHEAD_FROM_BYTES:
            chunks = streams.read_ahead(chunks)
        yield from _unpack(replace(member, stream=Stream(member.budget.metered(chunks), member.stream)))
        return
    for name, stream in _zip_entries(member) if is_zip(head) else _tar_entries(member):
        member.budget.charge()
        if not is_hidden(name):
            inner = replace(
                member, stream=stream or member.stream, share=WHOLE, inner_names=(*member.inner_names, name)
            )
            yield from unpack(inner) if stream else [inner.refusal("It is encrypted, or packed in an unknown way.")]


def _zip_entries(member: Member) -> Iterator[tuple[str, Stream | None]]:
    errors = (*streams.DAMAGE_ERRORS, RuntimeError, ValueError)
    with random_access(member.stream) as file:
        try:
            archive = zipfile.ZipFile(file)
        except errors:
            raise Refusal("The zip archive is cut short or damaged.") from None
        entries = archive.infolist()
        for entry in (entries[index] for index in member.share.of(len(entries))):
            if entry.filename.endswith("/"):
                continue
            try:
                chunks = _zip_content(archive, entry)
            except errors:
                yield entry.filename, None
            else:
                yield entry.filename, Stream(member.budget.metered(chunks))


def _zip_content(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """zipfile inflates at a third of our speed, and only its recent patch releases bound a step of other methods."""
    if entry.compress_type == zipfile.ZIP_LZMA:
        content: Any = archive.open(entry)
        return iter(partial(content.read1, 16 << 10), b"")
    if entry.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_ZSTANDARD):
        return streams.chunks_of(archive.open(entry))
    stored = copy.copy(entry)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
    del stored.CRC  # it is that of the unpacked bytes, and goes into a gzip trailer
    packed = streams.chunks_of(archive.open(stored))
    if entry.compress_type == zipfile.ZIP_DEFLATED:
        packed = chain([_GZIP_HEADER], packed, [struct.pack("<II", entry.CRC, entry.file_size & 0xFFFFFFFF)])
    chunks = streams.decompressed(Stream(packed)) or iter(())
    return _checked(chunks, entry.CRC) if entry.compress_type == zipfile.ZIP_ZSTANDARD else chunks


def _checked(chunks: Iterator[bytes], expected_crc: int) -> Iterator[bytes]:
    """Zstandard need not carry a checksum of its own."""
    crc = 0
    for chunk in chunks:
        crc = zlib.crc32(chunk, crc)
        yield chunk
    if crc != expected_crc:
        raise zipfile.BadZipFile


class _TarEntry(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, block: Any, *arguments: Any) -> Any:
        try:
            entry = super().frombuf(block, *arguments)
        except tarfile.HeaderError:
            if block.strip(b"\0"):
                raise tarfile.ReadError from None  # tarfile would pass over the damage in silence
            raise
        if entry.size < 0 or (not entry.isreg() and entry.size > _MAX_TAR_HEADER_BYTES):
            raise tarfile.ReadError  # tarfile would read a header of any length into memory
        return entry


def _tar_entries(member: Member) -> Iterator[tuple[str, Stream]]:
    file: Any = member.stream
    if member.stream.file is not None:
        file = member.stream.file
        file.seek(0)
    mine = member.share.of(member.budget.packed_bytes)
    is_last_share = member.share.index == member.share.n_shares - 1
    try:
        archive: Any = tarfile.TarFile(fileobj=file, tarinfo=_TarEntry, ignore_zeros=True, errors="replace")
        while (entry := archive.next()) and (is_last_share or entry.offset < mine.stop):
            archive.members.clear()  # tarfile would remember millions
            if entry.isreg() and entry.offset >= mine.start:
                yield entry.name, Stream(_exactly(file, entry.size))
        is_damaged = member.stream.is_damaged
    except tarfile.TarError, ValueError, RecursionError:
        is_damaged = True
    if is_damaged:
        raise Refusal("The tar archive is cut short or damaged. Its files up to there were read.")


def _exactly(file: Any, size: int) -> Iterator[bytes]:
    end = file.tell() + size
    yield from streams.chunks_of(file, size)
    if file.tell() < end:
        raise EOFError
