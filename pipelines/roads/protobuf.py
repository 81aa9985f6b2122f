"""Protocol Buffers, a column at a time: one field of many messages becomes one array."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numba import njit
from numba.extending import register_jitable


@dataclass(frozen=True)
class Messages:
    """Byte ranges of one buffer. Reading a damaged message raises `IndexError`."""

    data: np.ndarray
    spans: np.ndarray  # start and end of each message

    @classmethod
    def parse(cls, content: bytes) -> Messages:
        return cls(np.frombuffer(content, np.uint8), np.array([[0, len(content)]]))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, chosen: np.ndarray) -> Messages:
        return Messages(self.data, self.spans[chosen])

    def children(self, field: int) -> Messages:
        return Messages(self.data, _find_field(self.data, self.spans, field)[0])

    def integers(self, field: int) -> tuple[np.ndarray, np.ndarray]:
        """A field's values, packed or not, and the offset at which each message's own begin."""
        spans, first_span = _find_field(self.data, self.spans, field)
        values, first_value = _read_varints(self.data, spans)
        return values, first_value[first_span]

    def integer(self, field: int, default: int = 0) -> int:
        values, _ = self.integers(field)
        return int(values[0]) if len(values) else default

    def deltas(self, field: int) -> tuple[np.ndarray, np.ndarray]:
        """As `integers`, for signed values that each message stores as differences."""
        values, offsets = self.integers(field)
        sums = np.zeros(len(values) + 1, np.int64)
        np.cumsum((values.view(np.uint64) >> 1).view(np.int64) ^ -(values & 1), out=sums[1:])
        return sums[1:] - np.repeat(sums[offsets[:-1]], np.diff(offsets)), offsets

    def as_bytes(self) -> pa.Array:
        """The content of each message."""
        buffers = [None, pa.py_buffer(self.spans.ravel()), pa.py_buffer(self.data)]
        if not len(self):
            return pa.array([], pa.large_binary())
        with_gaps = pa.Array.from_buffers(pa.large_binary(), self.spans.size - 1, buffers)
        return with_gaps.take(np.arange(0, self.spans.size, 2))


@register_jitable
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    value, shift = 0, 0
    while at < end and shift < 64:
        byte = int(data[at])
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return value, at
    raise IndexError


@njit(cache=True)
def _find_field(data: np.ndarray, messages: np.ndarray, field: int) -> tuple[np.ndarray, np.ndarray]:
    first = np.zeros(len(messages) + 1, np.int64)
    for filling in range(2):  # count, then fill
        spans = np.empty((first[-1], 2), np.int64)
        n = 0
        for m in range(len(messages)):
            at, end = messages[m, 0], messages[m, 1]
            while at < end:
                tag, start = _varint(data, at, end)
                if tag & 7 == 0:
                    _, at = _varint(data, start, end)
                elif tag & 7 == 2:
                    size, start = _varint(data, start, end)
                    at = start + size
                else:
                    at = start + (8 if tag & 7 == 1 else 4)
                if not start <= at <= end:
                    raise IndexError
                if tag >> 3 == field:
                    if filling:
                        spans[n, 0], spans[n, 1] = start, at
                    n += 1
            first[m + 1] = n
    return spans, first


@njit(cache=True)
def _read_varints(data: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_bytes = 0
    for s in range(len(spans)):
        n_bytes += spans[s, 1] - spans[s, 0]
    values, first = np.empty(n_bytes, np.int64), np.zeros(len(spans) + 1, np.int64)
    n = 0
    for s in range(len(spans)):
        at, end = spans[s, 0], spans[s, 1]
        while at < end:
            values[n], at = _varint(data, at, end)
            n += 1
        first[s + 1] = n
    return values[:n], first
