"""`finetune generation`: trains a diffusion model on a lake's trips, over a frozen UniTraj encoder."""

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from worldtrace.model.checkpoint import Checkpoint
from worldtrace.model.config import TrainingConfig
from worldtrace.model.corpus import Corpus
from worldtrace.model.generation.network import KIND, TOKEN_CELLS, Denoiser, Noisy, angle_at, denoising_loss, stack
from worldtrace.model.generation.places import NO_PLACES, Places
from worldtrace.model.generation.routes import Trip, profile_of
from worldtrace.model.generation.sources import require_routes, sample_trips
from worldtrace.model.hardware import rank_and_count
from worldtrace.model.inference import load_network
from worldtrace.model.pretraining import Location, parent_checkpoint, pinned_version, steps_for_epochs
from worldtrace.model.stepper import Runtime
from worldtrace.model.training import Progress, Task, train
from worldtrace.pipelines.cleaning.pieces import step_lengths_m

_DEFAULTS = TrainingConfig(steps=4_000, batch_size=32, learning_rate=4e-3, weight_decay=0.1, validate_every=500)
_TRAINING_KM, _VALIDATION_KM = 40_000, 4_000  # a larger lake is sampled
_VALIDATION_BATCHES = 24
_CROP_CELLS = 384
_PLACELESS_SHARE = 0.25  # of the samples, so that the model also works where it knows no place


class _Crops:
    """Stretches of trips, with noise. Each batch depends only on its seed."""

    def __init__(self, described: list[list[np.ndarray]], scores: list[np.ndarray], batch_size: int) -> None:
        self.described, self.scores, self.batch_size = described, scores, batch_size
        self.crops_per_trip = np.array([math.ceil(len(values) / _CROP_CELLS) for values in scores])

    def batch(self, seed: tuple[int, ...]) -> Noisy:
        rng, rows = np.random.default_rng(seed), []
        for trip in rng.choice(len(self.scores), self.batch_size, p=self.crops_per_trip / self.crops_per_trip.sum()):
            (encoding, shape, places), scores = self.described[trip], self.scores[trip]
            # Crops that overhang an end are moved in, so that the ends are seen as often as the middle.
            spare = max(len(scores) - _CROP_CELLS, 0)
            start = np.clip(rng.integers(-_CROP_CELLS // 2, spare + _CROP_CELLS // 2), 0, spare + TOKEN_CELLS - 1)
            token = start // TOKEN_CELLS
            cells = slice(token * TOKEN_CELLS, token * TOKEN_CELLS + _CROP_CELLS)
            known = places[cells] if rng.random() > _PLACELESS_SHARE else np.zeros_like(places[cells])
            noise = rng.standard_normal(scores[cells].shape, np.float32)
            tokens = encoding[token : token + _CROP_CELLS // TOKEN_CELLS]
            rows.append([tokens, shape[cells], known, scores[cells], noise])
        return stack(rows, angle_at((np.arange(len(rows)) + rng.random(len(rows))) / len(rows)))

    def stream(self, seed: int, start: tuple[int] | None) -> Iterator[tuple[tuple[int], Callable[[], Noisy]]]:
        for number in itertools.count(start[0] if start else 0):
            yield (number + 1,), partial(self.batch, (seed, rank_and_count()[0] + 1, number))


def finetune_generation(
    source: Location,
    out: Location,
    model: Location | None = None,
    *,
    split: str = "train",
    version: int | None = None,
    epochs: float | None = None,
    runtime: Runtime | None = None,
    remember_places: bool = True,
    **training: Any,
) -> Progress:
    """Train a generator over the encoder of `model`, or of the bundled weights."""
    runtime, config, parent = runtime or Runtime(), replace(_DEFAULTS, **training), parent_checkpoint(model, out)
    unitraj = load_network(parent)[0]
    corpus = Corpus(source, split, pinned_version(source, version, out, runtime, KIND)).require_rows()
    trips = require_routes(sample_trips(corpus, _TRAINING_KM), corpus.url)
    profiles = [profile_of(trip) for trip in trips]
    quantiles = Denoiser.quantiles_of(np.concatenate(profiles))
    scores = [Denoiser.scores_of(profile, quantiles).astype(np.float32) for profile in profiles]
    own_places = [Places.of_trip(trip.route, values[:, 0]) for trip, values in zip(trips, scores, strict=True)]
    places = Places.of_all(own_places) if remember_places else NO_PLACES

    torch.manual_seed(config.seed)
    network = Denoiser(unitraj.config, len(places.keys))
    network.unitraj.load_state_dict(unitraj.state_dict(), strict=False)  # it has no decoder
    network.quantiles, network.place_keys, network.place_totals = map(
        torch.from_numpy, (_without_jumps(quantiles, trips), *places)
    )
    crops = _Crops(network.describe([trip.route for trip in trips], own_places), scores, config.batch_size)
    config = replace(config, steps=steps_for_epochs(epochs, crops.crops_per_trip.sum(), config))
    validation = _validation_batches(network, corpus, quantiles, config.batch_size)
    if rank_and_count()[0] == 0:
        note = "" if validation else "; nothing is held out for validation, so the last weights are kept"
        print(f"{_summary(trips)}, of table version {corpus.version}{note}", file=sys.stderr)
    description = {
        "kind": KIND,
        "parent": "bundled" if model is None else parent.url,
        "encoder": asdict(unitraj.config),
        "n_places": len(places.keys),
        "data": {"source": corpus.url, "table_version": corpus.version, "split": split, "trajectories": len(trips)},
    }
    task = Task(network, denoising_loss, partial(crops.stream, config.seed), validation, description)
    return train(task, config, runtime, Checkpoint(out))


def _without_jumps(quantiles: np.ndarray, trips: list[Trip]) -> np.ndarray:
    """Where a match jumps ahead, a cell seems to be passed at any speed. Trips must keep to what the fixes show."""
    speeds_mps = [step_lengths_m(lon, lat) / np.diff(seconds) for lon, lat, seconds in (trip.track for trip in trips)]
    top_mps = max(np.quantile(np.concatenate(speeds_mps), 0.998), 0.1)
    return np.maximum(quantiles, [[-np.log(top_mps)], [-np.inf]])


def _summary(trips: list[Trip]) -> str:
    length_km, n_matched = sum(trip.route.length_m for trip in trips) / 1000, sum(trip.is_matched for trip in trips)
    return f"{len(trips):,} trips ({n_matched:,} matched to roads) and {length_km:,.0f} km"


def _validation_batches(network: Denoiser, corpus: Corpus, quantiles: np.ndarray, batch_size: int) -> list[Noisy]:
    if corpus.split in ("all", "validation"):
        return []
    if not (trips := sample_trips(Corpus(corpus.url, "validation", corpus.version), _VALIDATION_KM)):
        return []
    scores = [Denoiser.scores_of(profile_of(trip), quantiles) for trip in trips]
    crops = _Crops(network.describe([trip.route for trip in trips]), scores, batch_size)
    return [crops.batch((number,)) for number in range(min(_VALIDATION_BATCHES, len(trips)))]
