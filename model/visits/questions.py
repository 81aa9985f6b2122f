"""What a model is asked: days with some visits seen, and times whose places are wanted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from worldtrace.model.visits.days import SLOT_MINUTES, Days, Sightings
from worldtrace.schemas.visits import N_SLOTS

TEST_SHARE, TEST_OUTAGE_SLOTS = 0.25, 8
_TRAINING_SHARES, _TRAINING_OUTAGE_SLOTS = (0.1, 0.6), (2, 16)
_BLANK_DAY_SHARE = 0.03
_MOST_ROUNDS = 8


class Questions(NamedTuple):
    days: np.ndarray
    seen: Sightings
    asked: Sightings  # its places are the answers, or -1; only losses and scores read them

    def take(self, rows: np.ndarray) -> Questions:
        return Questions(self.days[rows], self.seen.take(rows), self.asked.take(rows))

    def in_parts(self, n_asked: int) -> Iterator[Questions]:
        """Whole days, with about this many times asked."""
        part = self.asked.starts[:-1] // n_asked
        return map(self.take, np.split(np.arange(len(part)), np.flatnonzero(np.diff(part)) + 1) if len(part) else [])


def held_out_questions(days: Days, split: str, n_hidden: int, seed: int = 0) -> Questions:
    """About `n_hidden` hidden visits, from days with two slots or more, of which at least one stays in view.

    A small split is used several times over, with other masks, unless its days also serve as history.
    """
    rng, chosen = np.random.default_rng(seed), days.of_split(split)
    chosen = chosen[days.observed.counts[chosen] > 1]
    chosen = np.tile(rng.permutation(chosen), 1 if split in ("train", "all") else _MOST_ROUNDS)
    expected = np.maximum(TEST_SHARE * days.observed.counts[chosen], 1)
    chosen = np.sort(chosen[np.cumsum(expected) - expected < n_hidden])
    observed = days.observed.take(chosen)
    shares, outages = np.full(len(chosen), TEST_SHARE), np.full(len(chosen), TEST_OUTAGE_SLOTS)
    is_hidden = _hide(observed, days.is_gps[chosen], shares, outages, rng)
    return Questions(chosen, observed.where(~is_hidden), observed.where(is_hidden))


def training_questions(known: Sightings, is_gps: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> Questions:
    observed = known.take(chosen)
    shares, outages = rng.uniform(*_TRAINING_SHARES, len(chosen)), rng.integers(*_TRAINING_OUTAGE_SLOTS, len(chosen))
    is_hidden = _hide(observed, is_gps[chosen], shares, outages, rng)
    is_hidden |= (rng.random(len(chosen)) < _BLANK_DAY_SHARE)[observed.day]
    return Questions(chosen, observed.where(~is_hidden), observed.where(is_hidden))


def _hide(
    observed: Sightings, is_gps: np.ndarray, shares: np.ndarray, outage_slots: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Records go missing one by one, and GPS in outages of up to `outage_slots`. Each day loses something."""
    n_days, day, slot = len(is_gps), observed.day, observed.minute // SLOT_MINUTES
    longest = np.where(is_gps, outage_slots, 1)[:, None]
    ends = np.cumsum(rng.integers(1, longest + 1, (n_days, 2 * N_SLOTS)), axis=1) - rng.integers(0, longest)
    block = (ends[day] <= slot[:, None]).sum(1)
    draw = rng.random(ends.shape)[day, block]
    starts = observed.starts[:-1]
    if not n_days:
        return draw > 0
    # A day that lies in one block would be all hidden or all seen.
    is_one_block = block[starts] == block[observed.starts[1:] - 1]
    draw = np.where(is_one_block[day], rng.random(len(day)), draw)
    least, most = np.minimum.reduceat(draw, starts)[day], np.maximum.reduceat(draw, starts)[day]
    return (draw == least) | ((draw < shares[day]) & (draw < most))
