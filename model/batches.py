"""Windows as tensors, in the paper's form or ours."""

from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from worldtrace.model import motion
from worldtrace.model.windows import MIN_SLOTS, Windows
from worldtrace.pipelines.geo import METRES_PER_DEGREE

PAPER_UNIT_DEGREES = 0.045  # the authors divide by the spread of their data, which is about this


class Batch(NamedTuple):
    """A row per window. Places are (east, north) in metres."""

    visible: Tensor
    visible_position: Tensor  # for RoPE
    is_visible: Tensor  # false on padding
    hidden: Tensor
    hidden_position: Tensor
    is_hidden: Tensor  # false on padding
    moves: Tensor  # the network weighs these, and their sum is its correction to the first estimate
    target: Tensor  # the right correction; only the loss reads it
    unit_m: Tensor  # for each window, the error that counts as 1


def make_batch(windows: Windows, use_motion: bool) -> tuple[Batch, np.ndarray]:
    """The tensors, and the first estimates as complex metres."""
    describe = _motion_inputs if use_motion else _paper_inputs
    visible, visible_position, n_tokens, hidden, hidden_position, estimates, moves, unit_m = describe(windows)
    is_visible, is_hidden = _filled(n_tokens, visible.shape[1]), _filled(windows.n_hidden, hidden.shape[1])
    target = (windows.hidden_place - estimates) * is_hidden
    arrays = (visible, visible_position, is_visible, hidden, hidden_position, is_hidden, moves, target, unit_m)
    return Batch(*map(_tensor, arrays)), estimates


def _filled(counts: np.ndarray, n_slots: int) -> np.ndarray:
    return np.arange(n_slots) < counts[:, None]


def _tensor(array: np.ndarray) -> Tensor:
    if array.dtype.kind == "c":
        return torch.view_as_real(torch.from_numpy(array.astype(np.complex64, copy=False)))
    return torch.from_numpy(array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array)


@numba.njit(cache=True, nogil=True)
def _motion_inputs(windows: Windows) -> tuple[np.ndarray, ...]:
    n_windows, n_slots = windows.hidden_seconds.shape
    n_tokens = (windows.n_visible + motion.PATCH_POINTS - 1) // motion.PATCH_POINTS
    most_tokens = max(n_tokens.max(), MIN_SLOTS)
    visible = np.zeros((n_windows, most_tokens, motion.N_VISIBLE_FEATURES), np.float32)
    token_seconds = np.zeros((n_windows, most_tokens))
    hidden = np.zeros((n_windows, n_slots, motion.N_HIDDEN_FEATURES), np.float32)
    estimates = np.zeros((n_windows, n_slots), np.complex128)
    moves = np.zeros((n_windows, n_slots, motion.N_MOVES), np.complex128)
    scales_m, unit_m = np.zeros(n_slots), np.ones(n_windows)
    for row in range(n_windows):
        n_visible, n_hidden = windows.n_visible[row], windows.n_hidden[row]
        place, seconds = windows.place[row, :n_visible], windows.seconds[row, :n_visible]
        motion.describe_visible(place, seconds, visible[row], token_seconds[row])
        if n_hidden:
            at = windows.hidden_seconds[row, :n_hidden]
            motion.describe_hidden(place, seconds, at, hidden[row], estimates[row], moves[row], scales_m)
            unit_m[row] = 0.5 + scales_m[:n_hidden].sum() / n_hidden
    return visible, token_seconds, n_tokens, hidden, windows.hidden_seconds, estimates, moves, unit_m


def _paper_inputs(windows: Windows) -> tuple[np.ndarray, ...]:
    """Degrees from the first visible point, seconds since the point before, and each point's index."""
    n_slots = windows.seconds.shape[1]
    is_real = np.hstack(
        [_filled(windows.n_visible, n_slots), _filled(windows.n_hidden, windows.hidden_seconds.shape[1])]
    )
    seconds = np.hstack([windows.seconds, windows.hidden_seconds])
    order = np.argsort(np.where(is_real, seconds, np.inf), axis=1, kind="stable")
    index, interval_s = np.empty_like(seconds), np.empty_like(seconds)
    np.put_along_axis(index, order, np.arange(seconds.shape[1]), axis=1)
    np.put_along_axis(interval_s, order, np.diff(np.take_along_axis(seconds, order, axis=1), prepend=0), axis=1)
    interval_s *= is_real

    north_unit_m = np.full((len(seconds), 1), PAPER_UNIT_DEGREES * METRES_PER_DEGREE)
    east_unit_m = north_unit_m * np.maximum(np.cos(np.radians(windows.origin_lat[:, None])), 0.01)
    visible = np.dstack([windows.place.real / east_unit_m, windows.place.imag / north_unit_m, interval_s[:, :n_slots]])
    moves = np.dstack([east_unit_m, 1j * north_unit_m]).repeat(seconds.shape[1] - n_slots, axis=1)
    hidden, estimates = interval_s[:, n_slots:, None], np.zeros_like(windows.hidden_place)
    return (
        visible,
        index[:, :n_slots],
        windows.n_visible,
        hidden,
        index[:, n_slots:],
        estimates,
        moves,
        north_unit_m[:, 0],
    )
