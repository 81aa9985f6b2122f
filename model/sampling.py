"""Training samples: UniTraj's two resamplings and four masks, and our augmentation."""

import math

import numpy as np

from worldtrace.model.config import Sampling
from worldtrace.model.plane import to_plane
from worldtrace.model.tracks import Tracks
from worldtrace.model.windows import Selection, Windows
from worldtrace.pipelines.kernels import allocating_kernel

MIN_POINTS = 4  # a shorter trajectory gives no sample
RANDOM, KEY_POINTS, BLOCK, LAST = range(4)
_FEWEST_AT_INTERVAL = 24  # a fixed interval is shortened until it leaves about this many points


@allocating_kernel
def keep_ratio(n_points: int, sampling: Sampling) -> float:
    """The paper's Eq. 9."""
    excess = min(max(n_points, sampling.short_points), sampling.long_points) - sampling.short_points
    progress = math.log(excess + 1) / math.log(sampling.long_points - sampling.short_points + 1)
    return 1 - (1 - sampling.min_keep_ratio) * progress


@allocating_kernel
def _between(low: int, high: int) -> int:
    """A random whole number, both ends included."""
    return low + int(np.random.random() * (high - low + 1))


@allocating_kernel
def _choose(first: int, n_offered: int, n_chosen: int, chosen: np.ndarray) -> None:
    """A uniform subset of the numbers from `first`, in order."""
    count = 0
    for offset in range(n_offered):
        if np.random.random() * (n_offered - offset) < n_chosen - count:
            chosen[count] = first + offset
            count += 1


@allocating_kernel
def _resample_by_ratio(first: int, end: int, sampling: Sampling, kept: np.ndarray) -> int:
    ratio = keep_ratio(end - first, sampling)
    n_kept = min(int((end - first) * ratio + 0.5), sampling.max_points)
    span = end - first if n_kept < sampling.max_points else min(end - first, int(n_kept / ratio))
    _choose(_between(first, end - span), span, n_kept, kept)
    return n_kept


@allocating_kernel
def _resample_by_interval(seconds: np.ndarray, first: int, end: int, sampling: Sampling, kept: np.ndarray) -> int:
    duration_s = seconds[end - 1] - seconds[first]
    drawn_s = sampling.intervals_s[_between(0, len(sampling.intervals_s) - 1)]
    interval_s = max(1, min(drawn_s, int(duration_s / _FEWEST_AT_INTERVAL)))
    points_per_step = max(1.0, interval_s * (end - first - 1) / duration_s)
    spare = max(end - first - int(sampling.max_points * points_per_step), int(points_per_step) - 1)
    n_kept, due_s = 0, -np.inf
    for point in range(first + _between(0, spare), end):
        if seconds[point] >= due_s:
            kept[n_kept], due_s = point, seconds[point] + interval_s
            n_kept += 1
            if n_kept == sampling.max_points:
                break
    return n_kept


@allocating_kernel
def key_points(tracks: Tracks, points: np.ndarray, tolerance_m: float) -> np.ndarray:
    """Which of `points` the Ramer-Douglas-Peucker algorithm keeps, the two ends aside."""
    n = len(points)
    x, y, is_key = np.zeros(n), np.zeros(n), np.zeros(n, np.bool_)
    for i in range(n):
        x[i], y[i] = to_plane(
            tracks.lon[points[i]], tracks.lat[points[i]], tracks.lon[points[0]], tracks.lat[points[0]]
        )
    left, right = 0, n - 1
    while left < n - 1:
        dx, dy = x[right] - x[left], y[right] - y[left]
        length_squared = max(dx * dx + dy * dy, 1e-12)
        farthest, most = -1, tolerance_m**2
        for i in range(left + 1, right):
            along = min(max(((x[i] - x[left]) * dx + (y[i] - y[left]) * dy) / length_squared, 0.0), 1.0)
            away = (x[i] - x[left] - along * dx) ** 2 + (y[i] - y[left] - along * dy) ** 2
            if away > most:
                farthest, most = i, away
        if farthest >= 0:
            is_key[farthest], right = True, farthest
        else:
            left, right = right, right + 1
            while right < n - 1 and not is_key[right]:
                right += 1
    return is_key


@allocating_kernel
def _hide_more(hidden: np.ndarray, n_wanted: int) -> None:
    """Hide or show points at random until `n_wanted` are hidden. The first point stays visible."""
    n_hidden = hidden.sum()
    adding = n_hidden < n_wanted
    n_changes, n_offered = abs(n_wanted - n_hidden), len(hidden) - 1 - n_hidden if adding else n_hidden
    for i in range(1, len(hidden)):
        if hidden[i] != adding:
            if np.random.random() * n_offered < n_changes:
                hidden[i] = adding
                n_changes -= 1
            n_offered -= 1


@allocating_kernel
def _draw_kind(sampling: Sampling) -> int:
    draw = np.random.random() * sum(sampling.mask_shares)
    for kind in range(LAST):
        draw -= sampling.mask_shares[kind]
        if draw < 0:
            return kind
    return LAST


@allocating_kernel
def _mask(tracks: Tracks, kept: np.ndarray, kind: int, sampling: Sampling) -> np.ndarray:
    """Which of the kept points are hidden: at least one, and never the first."""
    n = len(kept)
    hidden = np.zeros(n, np.bool_)
    if kind in (RANDOM, KEY_POINTS):
        if kind == KEY_POINTS:
            hidden = key_points(tracks, kept, sampling.key_point_tolerance_m)
        low, high = sampling.mask_ratio
        _hide_more(hidden, min(max(int(n * (low + (high - low) * np.random.random())), 1), n - 2))
        return hidden
    low_points, high_points = sampling.block_points if kind == BLOCK else sampling.last_points
    size = _between(low_points, high_points)
    if sampling.n_targets:
        # Sizes are meant for points 3 s apart. Faster sampling hides more of them, and slower fewer.
        step_s = (tracks.seconds[kept[-1]] - tracks.seconds[kept[0]]) / (n - 1)
        size = int(size * (3 / step_s) ** (0.9 if step_s < 3 else 0.5)) + 1
        if size * (kept[-1] - kept[0]) < sampling.n_targets * (n - 1):
            size = sampling.n_targets
    size = max(1, min(size, n * 2 // 3, n - 2))
    start = _between(1, n - size - 1) if kind == BLOCK else n - size
    hidden[start : start + size] = True
    return hidden


@allocating_kernel
def _crop(hidden: np.ndarray, kind: int, max_visible: int) -> tuple[int, int]:
    """The stretch that holds at most `max_visible` visible points: round the block, or else up to the end."""
    low, high = 0, len(hidden)
    excess = len(hidden) - hidden.sum() - max_visible
    if excess > 0 and kind == BLOCK:
        before = hidden.argmax()
        after = max_visible + excess - before
        fewest, most = max(0, excess - before + 1), min(excess, after - 1)
        from_end = min(max(after - _between(max_visible // 4, max_visible * 3 // 4), fewest), most)
        return excess - from_end, high - from_end
    while excess > 0 or hidden[low]:
        excess -= not hidden[low]
        low += 1
    return low, high


@allocating_kernel
def _targets(kept: np.ndarray, hidden: np.ndarray, kind: int, n_targets: int, targets: np.ndarray) -> int:
    """Draw from the fixes that the mask hides, with those that resampling dropped among them."""
    n_found, n_offered = 0, 0
    for i in range(1, len(kept)):
        if hidden[i] or hidden[i - 1] or kind == RANDOM:
            for point in range(kept[i - 1] + 1, kept[i] + hidden[i]):
                slot = n_offered if n_offered < n_targets else _between(0, n_offered)
                n_offered += 1
                if slot < n_targets:
                    targets[slot] = point
                    n_found = max(n_found, slot + 1)
    return n_found


@allocating_kernel
def draw_samples(tracks: Tracks, indices: np.ndarray, sampling: Sampling, seed: int) -> tuple[Selection, np.ndarray]:
    """A sample from each of the given tracks, and the kind of its mask."""
    np.random.seed(seed)
    n_samples, room = len(indices), sampling.max_points + sampling.n_targets
    points, kept = np.zeros(n_samples * room, np.int64), np.zeros(sampling.max_points, np.int64)
    starts, kinds = np.zeros(n_samples, np.int64), np.zeros(n_samples, np.int64)
    n_visible, n_hidden = np.zeros(n_samples, np.int64), np.zeros(n_samples, np.int64)
    cursor = 0
    for sample in range(n_samples):
        first, end = tracks.offsets[indices[sample]], tracks.offsets[indices[sample] + 1]
        n_kept = 0
        if np.random.random() < sampling.fixed_interval_share:
            n_kept = _resample_by_interval(tracks.seconds, first, end, sampling, kept)
        if n_kept < MIN_POINTS:
            n_kept = _resample_by_ratio(first, end, sampling, kept)
        kind = _draw_kind(sampling)
        if kind == LAST and sampling.n_targets and np.random.random() < 0.85:
            n_kept = _between(min(n_kept, 12), n_kept)  # forecast from anywhere, not only at the end of a trip
        hidden = _mask(tracks, kept[:n_kept], kind, sampling)
        low, high = _crop(hidden, kind, sampling.max_visible)

        starts[sample], kinds[sample] = cursor, kind
        for i in range(low, high):
            if not hidden[i]:
                points[cursor] = kept[i]
                cursor += 1
        n_visible[sample] = cursor - starts[sample]
        if sampling.n_targets:
            cursor += _targets(kept[low:high], hidden[low:high], kind, sampling.n_targets, points[cursor:])
        else:
            for i in range(low, high):
                if hidden[i]:
                    points[cursor] = kept[i]
                    cursor += 1
        n_hidden[sample] = cursor - starts[sample] - n_visible[sample]
    return Selection(points[:cursor], starts, n_visible, n_hidden), kinds


def augment(windows: Windows, share: float, rng: np.random.Generator) -> Windows:
    """Mirror half the windows. Make `share` of them larger or smaller, faster or slower, and some of those noisier."""
    n_windows, n_slots = windows.place.shape
    place = np.concatenate([windows.place, windows.hidden_place], axis=1)
    changed = rng.random((n_windows, 1)) < share

    def some(chance: float, low: float, high: float, otherwise: float) -> np.ndarray:
        drawn = np.exp(rng.uniform(np.log(low), np.log(high), changed.shape))
        return np.where(changed & (rng.random(changed.shape) < chance), drawn, otherwise)

    place.imag *= rng.choice([-1, 1], changed.shape)
    stretch = some(0.5, 0.8, 1.25, 1)
    place *= stretch * some(1, 0.75, 1.3, 1) * some(0.08, 0.1, 0.6, 1)  # the last is for walkers and cyclists
    noise_m = some(0.25, 0.1, 3, 0)
    noisy = np.flatnonzero(noise_m)
    place[noisy] += noise_m[noisy] * rng.standard_normal((len(noisy), place.shape[1] * 2)).view(np.complex128)
    return windows._replace(
        place=np.ascontiguousarray(place[:, :n_slots]),
        seconds=windows.seconds * stretch,
        hidden_place=np.ascontiguousarray(place[:, n_slots:]),
        hidden_seconds=windows.hidden_seconds * stretch,
    )
