"""The training loop that every model shares: validation, early stopping, checkpoints and resuming."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from worldtrace.model import hardware
from worldtrace.model.checkpoint import CONFIG_NAME, WEIGHTS_NAME, Checkpoint
from worldtrace.model.config import TrainingConfig
from worldtrace.model.curves import CURVE_NAMES, write_curves
from worldtrace.model.prefetch import prefetched
from worldtrace.model.stepper import Runtime, Stepper, learning_rate
from worldtrace.schemas.errors import UserError

RESUME_NAME = "resume.safetensors"


@dataclass(frozen=True)
class Task:
    """A batch is a named tuple of tensors. `stream(position)` yields, for ever, a position and a batch's maker."""

    network: nn.Module
    loss: Callable[[Any, Any], Tensor]  # of the network and a batch
    stream: Callable[[Any], Iterator[tuple[Any, Callable[[], Any]]]]
    validation: Sequence[Any]  # batches, the same on every rank; with none, the last weights are kept
    description: dict[str, Any]  # goes into config.json; it has a `kind`
    is_trained: bool = False  # the weights that it starts with are kept unless later ones beat them


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_loss: float | None = None
    finished: bool = False
    positions: list[Any] = field(default_factory=list)  # of each rank's stream
    history: list[dict[str, float | None]] = field(default_factory=list)


def train(task: Task, config: TrainingConfig, runtime: Runtime, out: Checkpoint) -> Progress:
    """Train, or carry on with the run in `out`. The weights with the least validation loss are kept."""
    with hardware.process_group(hardware.pick_device(runtime.device)):
        rank, n_ranks = hardware.rank_and_count()
        stepper = Stepper(task.network.train(), task.loss, config, runtime)
        description = task.description | {"training": asdict(config), "processes": n_ranks}
        progress = _resume(stepper, description, out, runtime.restart)
        if progress.finished:
            if rank == 0:
                print(f"{out.url} holds this run, finished; --restart trains again on the latest data", file=sys.stderr)
            return progress
        if task.is_trained and task.validation and not progress.step:
            progress.best_loss = stepper.validate(task.validation)
            if rank == 0:
                out.write_tensors(WEIGHTS_NAME, stepper.network.state_dict())
        n_threads = (
            hardware.loader_threads(stepper.device) if runtime.loader_threads is None else runtime.loader_threads
        )
        jobs = task.stream(tuple(progress.positions[rank]) if progress.positions else None)
        bar = tqdm(total=config.steps, initial=progress.step, unit="step", disable=True if rank else None)
        with closing(prefetched(jobs, n_threads, stepper.prepare)) as batches, bar:
            while not progress.finished:
                n_steps, started = min(config.validate_every, config.steps - progress.step), time.perf_counter()
                total = torch.zeros((), device=stepper.device)  # read once, so a GPU is not made to wait
                for number in range(progress.step, progress.step + n_steps):
                    position, batch = next(batches)
                    total += stepper.step(batch, number)
                    bar.update()
                loss = sum(hardware.from_every_rank(total.item())) / n_ranks / n_steps
                rate = n_steps * config.batch_size * n_ranks / (time.perf_counter() - started)
                progress.step, progress.positions = progress.step + n_steps, hardware.from_every_rank(position)
                _record(progress, config, loss, stepper.validate(task.validation) if task.validation else None, rate)
                if rank == 0:
                    _save(stepper, progress, out)
                    bar.write(_status(progress.history[-1]), sys.stderr)
        return progress


def _resume(stepper: Stepper, description: dict[str, Any], out: Checkpoint, restart: bool) -> Progress:
    progress = Progress()
    earlier = out.read_config(description["kind"]) if out.has(CONFIG_NAME) else None
    if not restart and out.has(WEIGHTS_NAME):
        if not out.has(RESUME_NAME):
            raise UserError(f"{out.url} holds a model already: give another --out, or --restart to replace it")
        if changed := _differences(earlier or {}, json.loads(json.dumps(description))):
            raise UserError(f"{out.url} holds a run with another {changed[0]}: give another --out, or --restart")
        tensors = out.read_tensors(RESUME_NAME)
        progress = Progress(**json.loads(tensors.pop("progress").numpy().tobytes()))
        stepper.load_state(tensors)
    if any(other != description for other in hardware.from_every_rank(description)):  # all have read before one writes
        raise UserError("the processes have different data or settings; was the lake being written? Give --version")
    if not progress.step and hardware.rank_and_count()[0] == 0:
        out.delete(WEIGHTS_NAME, RESUME_NAME, *CURVE_NAMES)
        out.write_config(description)
        _write_resume(stepper, progress, out)
    return progress


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    found = []
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            found += _differences(old[key], value)
        elif old.get(key) != value:
            found.append(f"value for {key} ({old.get(key)}, not {value})")
    return found


def _record(progress: Progress, config: TrainingConfig, loss: float, validation: float | None, rate: float) -> None:
    if not loss + (validation or 0) < float("inf"):
        raise UserError(f"the loss is {loss} by step {progress.step}: try a lower --learning-rate")
    if validation is None or progress.best_loss is None or validation < progress.best_loss:
        progress.best_step, progress.best_loss = progress.step, validation
    is_stale = 0 < config.patience * config.validate_every <= progress.step - progress.best_step
    progress.finished = is_stale or progress.step == config.steps
    progress.history.append(
        {
            "step": progress.step,
            "train_loss": loss,
            "validation_loss": validation,
            "learning_rate": learning_rate(config, progress.step - 1),
            "samples_per_second": rate,
        }
    )


def _save(stepper: Stepper, progress: Progress, out: Checkpoint) -> None:
    """A run that is killed between two files repeats its last steps, and writes the same files again."""
    if progress.best_step == progress.step:
        out.write_tensors(WEIGHTS_NAME, stepper.network.state_dict())
    write_curves(out, progress.history, draw=progress.finished)
    _write_resume(stepper, progress, out)


def _write_resume(stepper: Stepper, progress: Progress, out: Checkpoint) -> None:
    encoded = torch.frombuffer(bytearray(json.dumps(asdict(progress)).encode()), dtype=torch.uint8)
    out.write_tensors(RESUME_NAME, stepper.state() | {"progress": encoded})


def _status(row: dict[str, Any]) -> str:
    validation = "" if row["validation_loss"] is None else f", validation {row['validation_loss']:.4g}"
    return f"step {row['step']:,}: loss {row['train_loss']:.4g}{validation}, {row['samples_per_second']:,.0f} samples/s"
