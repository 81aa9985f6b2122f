"""The studies' data: a lake for each real set, and the training mixes that are drawn from them."""

import shutil
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.models.drives import Track, append_to_lake, cleaned, read_set
from worldtrace.model.corpus import Corpus
from worldtrace.model.tracks import Tracks
from worldtrace.schemas.rules import FilterSettings
from worldtrace.schemas.settings import Settings

TRAINED_ON = ("geolife", "kubicka", "chicago", "porto")
SETS = ("columbus", *TRAINED_ON)
_WITH_ROUND_TRIPS = Settings(filters=FilterSettings(reject_loops=False))
_VALIDATION_FIXES = 40_000


class Mix(NamedTuple):
    sets: tuple[str, ...] = TRAINED_ON
    n_fixes: int | None = None  # None takes all
    only_curated: bool = False
    evenly: bool = False  # as many fixes of each set, not in proportion to their sizes

    @property
    def name(self) -> str:
        return "-".join(
            [*self.sets, str(self.n_fixes or "all")] + ["curated"] * self.only_curated + ["even"] * self.evenly
        )


def _write_once(lake: Path, make_splits: Callable[[], dict[str, Iterable[Track]]]) -> Path:
    if not lake.exists():
        unfinished = lake.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        append_to_lake(unfinished, make_splits())
        unfinished.rename(lake)
    return lake


def set_lake(work: Path, name: str) -> Path:
    def splits() -> dict[str, Iterable[Track]]:
        traces = read_set(name)
        if name not in TRAINED_ON:
            traces["test"] += traces.pop("train")
        return {split: cleaned(chain(*groups), _WITH_ROUND_TRIPS) for split, groups in traces.items()}

    return _write_once(work / "sets" / name, splits)


def read_split(lake: Path, split: str, only_curated: bool = False) -> Tracks:
    corpus = Corpus(lake, split)
    parts = list(chain(*corpus.pools(None)))
    tracks = corpus.tracks(parts)
    return tracks.take(np.flatnonzero(corpus.columns(parts, ["curated"])["curated"])) if only_curated else tracks


def drawn(tracks: Tracks, n_fixes: int | None) -> Tracks:
    """Whole tracks at random, until they have that many fixes. A larger draw holds every smaller one."""
    order = np.random.default_rng(0).permutation(tracks.n_tracks)
    return tracks.take(order[: np.searchsorted(np.cumsum(tracks.lengths[order]), n_fixes or np.inf) + 1])


def mix_lake(work: Path, mix: Mix) -> Path:
    def draw(split: str, n_fixes: int | None) -> Iterable[Track]:
        sets = [read_split(set_lake(work, name), split, mix.only_curated) for name in mix.sets]
        if mix.evenly and n_fixes:
            sets, n_fixes = [drawn(tracks, n_fixes // len(sets)) for tracks in sets], None
        tracks = drawn(Tracks.join(sets), n_fixes)
        return map(tracks.track, range(tracks.n_tracks))

    def splits() -> dict[str, Iterable[Track]]:
        return {"train": draw("train", mix.n_fixes), "validation": draw("validation", _VALIDATION_FIXES)}

    return _write_once(work / "mixes" / mix.name, splits)
