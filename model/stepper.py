"""One step of training: precision, compiling, DDP and the schedule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from worldtrace.model import hardware
from worldtrace.model.config import TrainingConfig
from worldtrace.model.optimizer import make_optimizer

_COMPILE_FROM_STEPS = 2_000  # on a GPU; on a CPU, it needs a C++ compiler, which may be missing


@dataclass(frozen=True)
class Runtime:
    """How to run. None is "whatever suits the hardware"."""

    device: str | None = None
    bf16: bool | None = None
    compile: bool | None = None
    loader_threads: int | None = None
    restart: bool = False  # discard the run that the folder holds


class Stepper:
    """A network with its optimizer, on a device, in a precision."""

    def __init__(self, network: nn.Module, loss: Callable, config: TrainingConfig, runtime: Runtime) -> None:
        self.device, self.loss, self.config = hardware.pick_device(runtime.device), loss, config
        self.bf16 = hardware.has_bf16(self.device) if runtime.bf16 is None else runtime.bf16
        self.network = self._training_network = network.to(self.device)
        self.optimizer = make_optimizer(network, config.learning_rate, config.weight_decay, config.muon)
        pays = self.device.type == "cuda" and config.steps >= _COMPILE_FROM_STEPS
        if pays if runtime.compile is None else runtime.compile:
            # Blocks share their compiled code, so this compiles, and recompiles for a new shape, many times sooner.
            blocks = [block for stack in network.modules() if isinstance(stack, nn.ModuleList) for block in stack]
            for part in blocks or [network]:
                part.compile(dynamic=True)
        if hardware.rank_and_count()[1] > 1:
            self._training_network = DistributedDataParallel(network, forward_sync_buffers=False)

    def prepare(self, batch: Any) -> Any:
        """What a loader's thread can do for `step`."""
        if self.device.type != "cuda":
            return batch
        return hardware.pinned(batch, self.device)

    def _loss_of(self, network: nn.Module, batch: Any) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.bf16):
            return self.loss(network, hardware.to_device(batch, self.device))

    def step(self, batch: Any, number: int) -> Tensor:
        torch.manual_seed(hash((self.config.seed, number, hardware.rank_and_count()[0])))  # dropout resumes too
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.config, number)
        loss = self._loss_of(self._training_network, batch)
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    @torch.no_grad()
    def validate(self, batches: Sequence[Any]) -> float:
        """The mean loss. Each rank takes a share of the batches."""
        rank, n_ranks = hardware.rank_and_count()
        self.network.eval()
        with torch.compiler.set_stance("force_eager"):
            losses = [self._loss_of(self.network, batch) for batch in batches[rank::n_ranks]]
        self.network.train()
        return sum(hardware.from_every_rank(float(sum(losses)))) / len(batches)

    def state(self) -> dict[str, Tensor]:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for index, values in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in values.items()}
        return tensors

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = value
        self.network.load_state_dict(parts.pop("network"))
        state = {int(index): values for index, values in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})


def learning_rate(config: TrainingConfig, step: int) -> float:
    """A linear rise, a plateau, and a linear fall over the last 70 % of the steps."""
    rising, falling = (step + 1) / min(config.warmup_steps, config.steps / 10), (1 - step / config.steps) / 0.7
    return config.learning_rate * min(rising, 1, falling)
