"""Between Arrow's list columns and one NumPy array per row."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`counts[i]` numbers from `starts[i]`, for each i in turn."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def split_lists(column: pa.ChunkedArray | pa.Array, missing: Any) -> list[np.ndarray]:
    """A view per row, with `missing` for null elements. A null row is empty."""
    values = pc.list_flatten(column).fill_null(missing).to_numpy(zero_copy_only=False)
    offsets = np.append(0, np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy())).tolist()
    return [values[start:end] for start, end in pairwise(offsets)]


def join_lists(rows: Sequence[np.ndarray], missing: Any = None) -> pa.ListArray:
    """The reverse, for one row or more."""
    values = np.concatenate(rows)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(values, mask=None if missing is None else values == missing))
