"""Pre-training and fine-tuning of UniTraj by masked reconstruction."""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from worldtrace.model.batches import Batch
from worldtrace.model.checkpoint import CONFIG_NAME, Checkpoint
from worldtrace.model.config import PRESETS, Sampling, TrainingConfig, sampling_from_json
from worldtrace.model.corpus import Corpus
from worldtrace.model.hardware import rank_and_count
from worldtrace.model.inference import KIND, load_network
from worldtrace.model.loader import SampleStream, batch_jobs, samples_per_track
from worldtrace.model.network import UniTraj, reconstruction_loss
from worldtrace.model.stepper import Runtime
from worldtrace.model.training import Progress, Task, train
from worldtrace.pipelines import storage
from worldtrace.schemas.errors import UserError

Location = str | os.PathLike[str]

_VALIDATION_POINTS = 2_000_000
_VALIDATION_BATCHES = 32
_MASKS_OF_TASK = {"recovery": (0.65, 0.05, 0.3, 0.0), "prediction": (0.0, 0.0, 0.0, 1.0)}
_FINETUNING = {"steps": 1_000, "validate_every": 100, "learning_rate": 5e-4}


def pretrain(
    source: Location,
    out: Location,
    preset: str = "default",
    *,
    split: str = "train",
    version: int | None = None,
    epochs: float | None = None,
    runtime: Runtime | None = None,
    **training: Any,
) -> Progress:
    """Train a new network on a lake or on shards. `training` changes fields of the preset's `TrainingConfig`."""
    if preset not in PRESETS:
        raise UserError(f"there is no preset {preset!r}: choose from {', '.join(PRESETS)}")
    chosen, runtime = PRESETS[preset], runtime or Runtime()
    config = replace(chosen.training, **training)
    torch.manual_seed(config.seed)
    corpus = Corpus(source, split, pinned_version(source, version, out, runtime, KIND))
    return fit(UniTraj(chosen.network), chosen.sampling, config, epochs, corpus, runtime, out, {"preset": preset})


def finetune(
    task: str,
    source: Location,
    out: Location,
    model: Location | None = None,
    *,
    split: str = "train",
    version: int | None = None,
    epochs: float | None = None,
    runtime: Runtime | None = None,
    **training: Any,
) -> Progress:
    """Carry on from `model`, or from the bundled weights, with only the masks of `recovery` or `prediction`."""
    if task not in _MASKS_OF_TASK:
        raise UserError(f"there is no task {task!r}: choose from {', '.join(_MASKS_OF_TASK)}")
    parent, runtime = parent_checkpoint(model, out), runtime or Runtime()
    network, earlier = load_network(parent)
    sampling = sampling_from_json(earlier["sampling"])._replace(mask_shares=_MASKS_OF_TASK[task])
    config = TrainingConfig(**earlier["training"] | _FINETUNING | training)
    corpus = Corpus(source, split, pinned_version(source, version, out, runtime, KIND))
    about = {"preset": earlier["preset"], "task": task, "parent": "bundled" if model is None else parent.url}
    return fit(network, sampling, config, epochs, corpus, runtime, out, about)


def parent_checkpoint(model: Location | None, out: Location) -> Checkpoint:
    parent = Checkpoint(model)
    if parent.url == Checkpoint(out).url:
        raise UserError("--out must differ from --model, which would be overwritten")
    return parent


def steps_for_epochs(epochs: float | None, samples_per_epoch: int, config: TrainingConfig) -> int:
    """The settings' own steps if no epochs are given."""
    if epochs is None:
        return config.steps
    if not 0 < epochs < math.inf:
        raise UserError(f"epochs must be above zero, not {epochs}")
    return math.ceil(epochs * samples_per_epoch / config.batch_size / rank_and_count()[1])


def pinned_version(source: Location, version: int | None, out: Location, runtime: Runtime, kind: str) -> int | None:
    """A run that is resumed reads the version that it began with, whatever has been published since."""
    if version is None and not runtime.restart and Checkpoint(out).has(CONFIG_NAME):
        earlier = Checkpoint(out).read_config(kind).get("data", {})
        if earlier.get("source") == storage.normalize(source):
            return earlier["table_version"]
    return version


def _validation_batches(corpus: Corpus, sampling: Sampling, motion: bool, config: TrainingConfig) -> list[Batch]:
    """The same samples at every validation, from trajectories that are not trained on."""
    if corpus.split in ("all", "validation"):
        return []
    held_out = Corpus(corpus.url, "validation", corpus.version)
    tracks = held_out.tracks(held_out.sample(_VALIDATION_POINTS))
    indices = np.repeat(np.arange(tracks.n_tracks), samples_per_track(tracks.lengths, sampling))
    if not len(indices):
        return []
    n_batches = min(_VALIDATION_BATCHES, -(-config.validate_every // 5))
    indices = np.resize(np.random.default_rng(0).permutation(indices), n_batches * config.batch_size)
    plain = sampling._replace(augmented_share=0.0)
    return [job() for job in batch_jobs(tracks, indices, plain, motion, config.batch_size, (0,))]


def fit(
    network: UniTraj,
    sampling: Sampling,
    config: TrainingConfig,
    epochs: float | None,
    corpus: Corpus,
    runtime: Runtime,
    out: Location,
    about: dict[str, Any],
    loss: Callable[[Any, Batch], torch.Tensor] | None = None,
) -> Progress:
    """Train by masked reconstruction. `about` goes into the checkpoint's settings."""
    (rank, n_ranks), motion = rank_and_count(), network.config.motion
    stream = SampleStream(corpus, sampling, motion, config.batch_size, config.seed, rank, n_ranks)
    config = replace(config, steps=steps_for_epochs(epochs, stream.samples_per_epoch, config))
    validation = _validation_batches(corpus, sampling, motion, config)
    if rank == 0:
        n_weights = sum(weight.numel() for weight in network.parameters())
        note = "" if validation else "; nothing is held out for validation, so the last weights are kept"
        print(
            f"{n_weights:,} weights, {len(corpus):,} trajectories of table version {corpus.version}{note}",
            file=sys.stderr,
        )
    data = {"source": corpus.url, "table_version": corpus.version, "split": corpus.split, "trajectories": len(corpus)}
    description = {
        "kind": KIND,
        **about,
        "network": asdict(network.config),
        "sampling": sampling._asdict(),
        "data": data,
    }
    loss = loss or partial(reconstruction_loss, squared=not motion)
    task = Task(network, loss, stream, validation, description, is_trained="parent" in about)
    return train(task, config, runtime, Checkpoint(out))
