"""Makes the weights that find detours again: `python -m benchmarks.models.detour_weights`.

They learn to tell stretches of ordinary trips from the same with a made-up fault. A made-up detour is pieced together
from other trips, so that it is driven, and logged, like the rest.
"""

import argparse
import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.common import DATA
from benchmarks.models.bundled_weights import ROADS
from benchmarks.models.drives import Track, cleaned, read_set, simulated
from benchmarks.models.search_anomalies import distances_along_m, places_of
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.model.config import TrainingConfig
from worldtrace.model.embedding.detours import BUNDLED_DETOUR_NET, KIND, STEP_M, Spots, detour_net
from worldtrace.model.embedding.resampling import by_distance, smoothed
from worldtrace.model.plane import from_plane
from worldtrace.model.stepper import Runtime
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.model.training import Task, train

WIDTH = 128
CONFIG = TrainingConfig(steps=12_000, batch_size=1024, learning_rate=4e-3, weight_decay=0.1, validate_every=2_000)
STRETCHES = {"kubicka": 14_000, "porto": 14_000, "chicago": 1_200, "simulated": 10_800}
_FAULTY_SHARE = 1 / 8  # of a batch
_MIDDLE_SHARE = 0.24  # of a fault's spots are its middle; the rest are not trained on
_FEWEST_FIXES = 8

rng = np.random.default_rng(0)


class Stretch(NamedTuple):
    place: np.ndarray  # complex metres
    seconds: np.ndarray
    fault_s: tuple[float, float] = (0, 0)


class Examples(NamedTuple):
    features: Tensor
    is_faulty: Tensor


def _log_uniform(low: float, high: float) -> float:
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def stretch_of(track: Track) -> Stretch:
    """Up to 20 minutes, as they might be in another city and from another receiver."""
    place, seconds = places_of(track), track[2]
    if rng.random() < 0.5:
        place, seconds = place[::-1], seconds[-1] - seconds[::-1]
    span_s = rng.uniform(200, 1200)
    start_s = rng.uniform(-100, max(seconds[-1] - span_s, 0) + 100)
    is_kept = (seconds >= start_s) & (seconds <= start_s + span_s)
    if rng.random() < 0.3:
        is_kept &= np.diff(seconds // rng.uniform(2, 20), prepend=-1) > 0
    if is_kept.sum() >= _FEWEST_FIXES:
        place, seconds = place[is_kept], seconds[is_kept]
    scale, noise_m = _log_uniform(0.75, 1.5), _log_uniform(1, 12) * (rng.random() < 0.4)
    place = (place.conj() if rng.random() < 0.5 else place) * scale
    noise = noise_m * rng.standard_normal(2 * len(place)).view(complex)
    return Stretch(place + noise, (seconds - seconds[0]) * scale * _log_uniform(0.8, 1.6))


def drifted(place: np.ndarray, seconds: np.ndarray) -> Stretch | None:
    """Pushed aside for up to three minutes."""
    if seconds[-1] < (span_s := rng.uniform(40, 180)) + 30:
        return None
    start_s = rng.uniform(10, seconds[-1] - span_s - 10)
    shares = np.clip((seconds - start_s) / span_s, 0, 1)
    ramp = np.minimum((1 - abs(2 * shares - 1)) / rng.choice([1, rng.uniform(0.4, 1)]), 1)
    profile = rng.choice([ramp, np.sin(np.pi / 2 * ramp), np.sin(np.pi / 2 * ramp) ** 2])
    heading = np.angle(place[shares == 1][0] - place[shares == 0][-1])
    aside = rng.uniform(150, 600) * np.exp(1j * (heading + rng.choice([-1, 1]) * rng.normal(np.pi / 2, 0.4)))
    return Stretch(place + profile * aside, seconds, (start_s, start_s + span_s))


def _leg(others: Sequence[Stretch], length_m: float) -> tuple[np.ndarray, np.ndarray]:
    """A fairly direct piece of another trip, turned and scaled to run from 0 to 1, and the seconds of its steps."""
    while True:
        place, seconds, _ = others[rng.integers(len(others))]
        start = rng.integers(len(place))
        piece = place[start:] - place[start]
        piece = piece[: np.argmax(abs(piece) >= length_m) + 1]
        if distances_along_m(piece)[-1] < 1.5 * abs(piece[-1]) and abs(piece[-1]) < 1.4 * length_m + 30:
            steps_s = np.diff(seconds[start : start + len(piece)]) * length_m / abs(piece[-1])
            steps_s[0] += rng.uniform(0, 6)  # a driver slows down to turn
            steps_s[-1] += rng.exponential(6)
            return piece[1:] / piece[-1], steps_s


def diverted(others: Sequence[Stretch], place: np.ndarray, seconds: np.ndarray) -> Stretch | None:
    """By way of one or two corners to the side, in place of up to 1.5 km."""
    along_m, skipped_m = distances_along_m(place), _log_uniform(150, 1500)
    if along_m[-1] < skipped_m + 300:
        return None
    start, end = np.searchsorted(along_m, rng.uniform(100, along_m[-1] - skipped_m - 100) + np.array([0, skipped_m]))
    if abs(chord := place[end] - place[start]) < 80:
        return None
    aside = rng.choice([1j, -1j]) * chord * max(_log_uniform(180, 900) / abs(chord), 0.35)
    if rng.random() < 0.3:
        corners = [place[start] + chord * rng.random() + 1.2 * aside]
    else:
        corners = place[[start, end]] + aside * np.exp(rng.uniform(0, 0.35) * rng.standard_normal(4).view(complex))
    places, steps_s = [place[: start + 1]], [np.diff(seconds[: start + 1], prepend=0)]
    for here, there in itertools.pairwise([place[start], *corners, place[end]]):
        shape, leg_steps_s = _leg(others, max(abs(there - here), 30))
        places.append(here + shape * (there - here))
        steps_s.append(leg_steps_s)
    fault_s = seconds[start], sum(map(np.sum, steps_s))
    later_s = np.cumsum(np.concatenate([*steps_s, np.diff(seconds[end:])]))
    return Stretch(np.concatenate([*places, place[end + 1 :]]), later_s, fault_s)


def ordinary_stretches() -> list[Stretch]:
    stretches = []
    for name, count in STRETCHES.items():
        if name == "simulated":
            tracks = [track for roads, n in ROADS.items() for track in simulated(DATA / "roads" / roads, n // 2, 900)]
        else:
            tracks = list(cleaned(itertools.chain(*read_set(name)["train"])))
        durations_s = np.array([seconds[-1] for _, _, seconds in tracks])
        stretches += [stretch_of(tracks[i]) for i in rng.choice(len(tracks), count, p=durations_s / durations_s.sum())]
    return stretches


def _spots(stretches: Sequence[Stretch]) -> Spots:
    tracks = Tracks.of((*from_plane(place.real, place.imag, 0.0, 0.0), seconds) for place, seconds, _ in stretches)
    return Spots(by_distance(smoothed(tracks), STEP_M))


def middles_of(faulty: Sequence[Stretch]) -> np.ndarray:
    """The features of the spots in the middle of each fault."""
    spots = _spots(faulty)
    start_s, end_s = np.array([stretch.fault_s for stretch in faulty])[spots.owners].T
    inside = np.flatnonzero((spots.seconds > start_s) & (spots.seconds < end_s))
    owners = spots.owners[inside]
    counts = np.bincount(owners)
    from_middle = np.arange(len(inside)) - offsets_of(counts)[owners] - (counts[owners] - 1) / 2
    return spots.features(inside[2 * abs(from_middle) <= np.maximum(_MIDDLE_SHARE * counts[owners], 1)])


def _loss(network: nn.Module, examples: Examples) -> Tensor:
    return functional.binary_cross_entropy_with_logits(network(examples.features), examples.is_faulty)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/detour-weights"), help="for the run")
    work, plain = parser.parse_args().work, ordinary_stretches()
    faulty = [made for fault in (drifted, partial(diverted, plain)) for own in plain if (made := fault(*own[:2]))]
    ordinary, middles = _spots(plain).features(slice(None)), middles_of(faulty)

    def batch(number: int) -> Examples:
        draw, n_faulty = np.random.default_rng(number).choice, int(_FAULTY_SHARE * CONFIG.batch_size)
        features = np.concatenate([draw(middles, n_faulty), draw(ordinary, CONFIG.batch_size - n_faulty)])
        return Examples(torch.from_numpy(features), (torch.arange(len(features)) < n_faulty).float())

    def stream(start: None) -> Iterator[tuple[tuple[int], Callable[[], Examples]]]:
        return (((number + 1,), partial(batch, number)) for number in itertools.count())

    torch.manual_seed(0)
    about = {"kind": KIND, "network": {"width": WIDTH}, "data": "Kubicka, Chicago, Porto and simulated drives"}
    train(
        Task(detour_net(WIDTH), _loss, stream, [], about), CONFIG, Runtime(bf16=False, restart=True), Checkpoint(work)
    )
    Checkpoint(BUNDLED_DETOUR_NET).write_config(Checkpoint(work).read_config(KIND))
    shutil.copy(work / WEIGHTS_NAME, BUNDLED_DETOUR_NET)


if __name__ == "__main__":
    main()
