"""Byte streams that end quietly at damage, so that what came before it can be kept."""

import bz2
import codecs
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from isal import igzip_lib

from worldtrace.pipelines import storage
from worldtrace.schemas.errors import StorageError

CHUNK_BYTES = 256 << 10  # stays in the processor's cache between unpacking and parsing
DAMAGE_ERRORS: tuple[Any, ...] = (
    EOFError,
    OSError,
    lzma.LZMAError,
    zstd.ZstdError,
    igzip_lib.IsalError,
    zipfile.BadZipFile,
)
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x1f\x8b",): lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.BZ2Decompressor,
    (b"\xfd7zXZ\0",): lambda: lzma.LZMADecompressor(memlimit=1 << 30),
    (b"\x28\xb5\x2f\xfd",): zstd.ZstdDecompressor,
}


class _StoredFile(io.RawIOBase):
    """Keeps errors of storage apart from the `OSError`s that decompressors raise."""

    def __init__(self, url: str) -> None:
        filesystem, path = storage.resolve(url)
        self._url, self.n_bytes_read = url, 0
        self._file = filesystem.open_input_file(path) if storage.is_s3(url) else io.FileIO(path)

    def readinto(self, buffer: Any) -> int:
        try:
            n_bytes = self._file.readinto(buffer)
        except OSError as error:
            raise StorageError(f"cannot read {self._url}: {error}") from None
        self.n_bytes_read += n_bytes
        return n_bytes

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def close(self) -> None:
        if hasattr(self, "_file"):  # it is also called after a failed open
            self._file.close()
        super().close()

    def readable(self) -> bool:
        return True

    seekable = readable


def open_file(url: str) -> io.BufferedReader[_StoredFile]:
    return io.BufferedReader(_StoredFile(url), 8 << 20 if storage.is_s3(url) else 16 << 10)


class Stream:
    """Bytes read once, front to back. `file` is set where the same bytes can also be read at random."""

    def __init__(self, chunks: Iterator[bytes], parent: Stream | None = None, file: IO[bytes] | None = None) -> None:
        self._chunks, self._parent, self.file = chunks, parent, file
        self._held, self._n_used, self._position = b"", 0, 0
        self._is_damaged = False

    @classmethod
    def of_file(cls, file: IO[bytes]) -> Stream:
        return cls(chunks_of(file), file=file)

    @property
    def is_damaged(self) -> bool:
        """Whether reading has met damage here or in a container."""
        return self._is_damaged or (self._parent is not None and self._parent.is_damaged)

    def peek(self, size: int) -> bytes:
        while len(self._held) - self._n_used < size and (chunk := self._next_chunk()):
            self._held, self._n_used = self._held[self._n_used :] + chunk, 0
        return self._held[self._n_used : self._n_used + size]

    def read1(self, most: int = 1 << 62) -> bytes:
        """The bytes at hand, or the next chunk; none only at the end."""
        if self._n_used == len(self._held):
            self._held, self._n_used = self._next_chunk(), 0
        chunk = self._held[self._n_used : self._n_used + most]
        self._n_used += len(chunk)
        self._position += len(chunk)
        return chunk

    def read(self, size: int) -> bytes:
        return b"".join(chunks_of(self, size))

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        """Forward only, which is all that a tar needs."""
        for _ in chunks_of(self, position - self._position):
            pass

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read1, b"")

    def _next_chunk(self) -> bytes:
        try:
            return next(filter(None, self._chunks), b"")
        except DAMAGE_ERRORS:
            self._is_damaged = True
            return b""


def chunks_of(file: Any, size: int | None = None) -> Iterator[bytes]:
    """The next `size` bytes, or all that are left."""
    left = 1 << 62 if size is None else size
    while left > 0 and (chunk := file.read1(min(left, CHUNK_BYTES))):
        left -= len(chunk)
        yield chunk


def decompressed(stream: Stream) -> Iterator[bytes] | None:
    """The content of a gzip, bzip2, xz or Zstandard stream; None for any other."""
    head = stream.peek(6)
    for magic, new_decompressor in _DECOMPRESSORS.items():
        if head.startswith(magic):
            return _decompress(stream, magic, new_decompressor)
    return None


def _decompress(stream: Stream, magic: tuple[bytes, ...], new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    packed = stream.read1()
    while packed.startswith(magic):  # parallel compressors write many streams end to end
        decompressor = new_decompressor()
        while not decompressor.eof:
            is_starved = decompressor.needs_input and not (packed := packed or stream.read1())
            chunk, packed = decompressor.decompress(packed, CHUNK_BYTES), b""
            if is_starved and not chunk and not decompressor.eof:
                raise EOFError
            yield chunk
        packed = decompressor.unused_data
        packed += stream.read(6 - len(packed))


def read_ahead(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same chunks, made on a second thread: one compressed stream cannot be shared among tasks."""

    def fill(batch: list[bytes]) -> None:
        for chunk in chunks:
            batch.append(chunk)
            if len(batch) == 32:
                return

    with ThreadPoolExecutor(1) as thread:
        coming: list[bytes] = []
        filling = thread.submit(fill, coming)
        while filling.exception() is None and coming:
            ready, coming = coming, []
            filling = thread.submit(fill, coming)
            yield from ready
        yield from coming
        filling.result()


def as_utf8(stream: Stream) -> Stream:
    """Markup, digits and separators are the same bytes in every other encoding in use, so only UTF-16 is converted."""
    head = stream.peek(2)
    if encoding := {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}.get(head):
        return Stream((text.encode() for text in codecs.iterdecode(stream, encoding, "replace")), stream)
    return stream
