"""Masked-place training, and calibration."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from worldtrace.model import hardware
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.model.config import TrainingConfig
from worldtrace.model.pretraining import steps_for_epochs
from worldtrace.model.stepper import Runtime
from worldtrace.model.training import Progress, Task, train
from worldtrace.model.visits.batches import Batch
from worldtrace.model.visits.config import CONTEXTS, Preset
from worldtrace.model.visits.days import Days
from worldtrace.model.visits.heads import Vocabulary, masked_place_loss
from worldtrace.model.visits.history import History, history_of
from worldtrace.model.visits.inference import KIND, VisitModel
from worldtrace.model.visits.network import Bert4Traj
from worldtrace.model.visits.questions import held_out_questions, training_questions
from worldtrace.schemas.errors import UserError

_VALIDATION_VISITS = 3000
_LEAST_STEPS = 20
_CONTEXT_DROPOUT = 0.05  # so that the network copes when a context is missing
_TEMPERATURES, _SHIFTS = np.geomspace(0.5, 3, 37), np.linspace(-4, 4, 81)


def finetune_visits(
    days: Days,
    out: Checkpoint,
    preset: Preset,
    without: Collection[str] = (),
    parent: VisitModel | None = None,
    split: str = "train",
    epochs: float | None = None,
    runtime: Runtime | None = None,
    about: dict[str, Any] | None = None,
    **changes: Any,
) -> Progress:
    """`about` goes into the checkpoint's description, and `changes` are to the preset's `TrainingConfig`."""
    if not len(days.of_split(split)):
        raise UserError(f"none of the {len(days):,} days is in the {split} split: give --split all")
    history = history_of(days, split)
    config = sized_training(history, preset, epochs, **changes)
    torch.manual_seed(config.seed)
    vocabulary = None if preset.network.n_candidates else Vocabulary.of(days, history)
    model = VisitModel(parent.network if parent else Bert4Traj(preset.network, vocabulary), sorted(without))
    model.network.calibration.copy_(torch.tensor([1.0, 0.0]))
    model.meet(days)
    n_held_out = 0 if split in ("all", "validation") else _VALIDATION_VISITS
    validation = list(model.batches(history, held_out_questions(days, "validation", n_held_out)))
    description = {"kind": KIND, "network": asdict(model.network.config), "without": model.without, "split": split}
    stream = partial(training_stream, model, history, config)
    task = Task(
        model.network, masked_place_loss, stream, validation, description | (about or {}), is_trained=bool(parent)
    )
    runtime = runtime or Runtime()
    # Batches differ in shape, and for each new one a CPU compiles its bf16 products again, as torch.compile would.
    progress = train(task, config, replace(runtime, bf16=bool(runtime.bf16), compile=bool(runtime.compile)), out)
    if validation and hardware.rank_and_count()[0] == 0:
        out.load_weights(model.network)
        _calibrate(model.network, validation)
        out.write_tensors(WEIGHTS_NAME, model.network.state_dict())
    return progress


def sized_training(history: History, preset: Preset, epochs: float | None = None, **changes: Any) -> TrainingConfig:
    """A step takes about the same number of visits, however many a day has, and small sets take fewer steps."""
    n_days = int(np.count_nonzero(history.known.counts))
    batch_size = min(math.ceil(preset.training.batch_size * n_days / len(history.known.place)), n_days)
    config = replace(replace(preset.training, batch_size=batch_size), **changes)
    steps = steps_for_epochs(preset.epochs if epochs is None else epochs, n_days, config)
    if epochs is None:
        steps = min(max(steps, _LEAST_STEPS), preset.training.steps)
    steps = changes.get("steps", steps)
    validate_every = changes.get("validate_every", min(config.validate_every, math.ceil(steps / 5)))
    return replace(config, steps=steps, validate_every=validate_every)


def training_stream(
    model: VisitModel, history: History, config: TrainingConfig, position: Any = None
) -> Iterator[tuple[tuple[int], Callable[[], Batch]]]:
    """A batch depends only on the seed, the process and its number, which is the position."""
    rank, chosen = hardware.rank_and_count()[0], np.flatnonzero(history.known.counts)

    def make(number: int) -> Batch:
        rng = np.random.default_rng([config.seed, rank, number])
        drawn = rng.choice(chosen, config.batch_size, replace=config.batch_size > len(chosen))
        uses = rng.random((len(drawn), len(CONTEXTS))) >= _CONTEXT_DROPOUT
        return model.batch(history, training_questions(history.known, history.is_gps, drawn, rng), uses)

    return (((number + 1,), partial(make, number)) for number in itertools.count(position[0] if position else 0))


@torch.no_grad()
def _calibrate(network: Bert4Traj, validation: Sequence[Batch]) -> None:
    """The likeliest temperature and shift, under a prior that keeps a few answers from moving them far."""
    device = network.eval().calibration.device
    temperatures, shifts = (torch.tensor(grid, dtype=torch.float32, device=device) for grid in (_TEMPERATURES, _SHIFTS))
    by_temperature, by_shift = (temperatures.log() / 0.2) ** 2 / 2, shifts**2 / 2
    for batch in (hardware.to_device(batch, device) for batch in validation):
        guess = network(batch)
        is_listed, column = (guess.places == batch.answer[:, None]).max(1)
        logits, column = guess.logits[is_listed], column[is_listed]
        by_temperature += torch.stack(
            [functional.cross_entropy(logits / t, column, reduction="sum") for t in temperatures]
        )
        by_shift += functional.softplus((guess.elsewhere + shifts[:, None]) * (2 * is_listed - 1)).sum(1)
    network.calibration.copy_(torch.stack([temperatures[by_temperature.argmin()], shifts[by_shift.argmin()]]))
