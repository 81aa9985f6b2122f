"""A binary heap in an array, for kernels that allocate nothing."""

import numpy as np

from worldtrace.pipelines.kernels import helper

QUEUED = np.dtype([("priority", "f8"), ("label", "i8")])


@helper
def push(queue: np.ndarray, n: int, priority: float, label: int) -> int:
    """Add to a binary heap of `n` entries, and return its new size."""
    at = n
    while at and queue[at - 1 >> 1].priority > priority:
        queue[at] = queue[at - 1 >> 1]
        at = at - 1 >> 1
    queue[at].priority, queue[at].label = priority, label
    return n + 1


@helper
def pop(queue: np.ndarray, n: int) -> int:
    """Remove the first entry, and return the new size."""
    n, at = n - 1, 0
    while 2 * at + 1 < n:
        child = 2 * at + 1
        if child + 1 < n and queue[child + 1].priority < queue[child].priority:
            child += 1
        if queue[child].priority >= queue[n].priority:
            break
        queue[at] = queue[child]
        at = child
    queue[at] = queue[n]
    return n
