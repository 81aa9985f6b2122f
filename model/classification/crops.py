"""The windows that a classifier sees: thinned stretches of a track, drawn at random to train and tiled to answer."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldtrace.model.batches import make_batch
from worldtrace.model.classification.examples import Examples
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.model.windows import Selection, Windows, cut_windows

WINDOW_FIXES = 192
# A logger's rate tells who carried it, and so their usual mode. Thinning at random hides it.
_TRAINING_STEPS_S = (2, 3, 4, 5, 5, 6, 8, 10, 15)
ANSWERING_STEPS_S = (3, 5, 10)
_FEWEST_FIXES = 8  # thinning leaves about this many, or more
_SPEED_SPREAD = 0.06
_ROUND_BATCHES = 4  # crops for this many batches are sorted by length together


class Crops(NamedTuple):
    """The fields of `Batch` that the encoder reads, and each window's class."""

    visible: Tensor
    visible_position: Tensor
    is_visible: Tensor
    target: Tensor


def to_crops(windows: Windows, use_motion: bool, targets: np.ndarray) -> Crops:
    return Crops(*make_batch(windows, use_motion)[0][:3], torch.from_numpy(targets))


def thinned(tracks: Tracks, step_s: float) -> Tracks:
    """The first fix of every `step_s`; a short track is thinned less."""
    first_s, last_s = tracks.seconds[tracks.offsets[:-1]], tracks.seconds[tracks.offsets[1:] - 1]
    steps_s = np.minimum(step_s, (last_s - first_s) / _FEWEST_FIXES)
    is_kept = (
        np.diff((tracks.seconds - first_s.repeat(tracks.lengths)) // steps_s.repeat(tracks.lengths), prepend=0) > 0
    )
    is_kept[tracks.offsets[:-1]] = True
    return tracks.where(is_kept)


def _random_crop(seconds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    duration_s = seconds[-1] - seconds[0]
    step_s = min(rng.choice(_TRAINING_STEPS_S), duration_s / _FEWEST_FIXES)
    fixes = np.flatnonzero(np.diff((seconds + rng.uniform(0, step_s)) // step_s, prepend=-np.inf))
    n_fixes = min(max(round(len(fixes) * rng.uniform(0.4, 1.2)), _FEWEST_FIXES), len(fixes), WINDOW_FIXES)
    start = rng.integers(len(fixes) - n_fixes + 1)
    return fixes[start : start + n_fixes]


def crop_jobs(
    examples: Examples, use_motion: bool, batch_size: int, seed: tuple[int, ...]
) -> list[Callable[[], Crops]]:
    """A few batches of random crops. A job makes its batch on any thread, always the same."""
    rng, tracks = np.random.default_rng(seed), examples.tracks
    chosen = rng.choice(len(examples), _ROUND_BATCHES * batch_size, p=examples.weights)
    crops = [tracks.offsets[index] + _random_crop(tracks.seconds[tracks.span(index)], rng) for index in chosen]
    lengths = np.array([len(crop) for crop in crops])
    selection = Selection(np.concatenate(crops), offsets_of(lengths)[:-1], lengths, np.zeros_like(lengths))
    scales, is_mirrored = np.exp(rng.normal(0, _SPEED_SPREAD, (len(chosen), 1))), rng.random((len(chosen), 1)) < 0.5

    def job(rows: np.ndarray) -> Crops:
        windows = cut_windows(tracks, selection.take(rows))
        place = np.where(is_mirrored[rows], windows.place.conj(), windows.place) * scales[rows]
        return to_crops(windows._replace(place=place), use_motion, examples.targets[chosen[rows]])

    by_length = np.argsort(lengths, kind="stable").reshape(_ROUND_BATCHES, batch_size)
    return [partial(job, rows) for rows in rng.permutation(by_length)]


def crop_stream(
    examples: Examples, use_motion: bool, batch_size: int, seed: tuple[int, ...], start: tuple[int] | None
) -> Iterator[tuple[tuple[int], Callable[[], Crops]]]:
    """For `Task.stream`. A position is the number of batches drawn."""
    n_drawn = start[0] if start else 0
    for number in itertools.count(n_drawn // _ROUND_BATCHES):
        for job in crop_jobs(examples, use_motion, batch_size, (*seed, number))[n_drawn % _ROUND_BATCHES :]:
            n_drawn += 1
            yield (n_drawn,), job
