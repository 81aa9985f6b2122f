"""Which device and number format to use, and this process's place among those of `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed

from worldtrace.schemas.errors import UserError


def pick_device(name: str | None = None) -> torch.device:
    """The named device; by default this process's GPU, if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise UserError(f"there is no device {name!r}: give cpu, cuda or cuda:N") from None
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index)
        if device.index >= torch.cuda.device_count():
            raise UserError(f"there is no GPU {device}: this machine has {torch.cuda.device_count()}")
    return device


def has_bf16(device: torch.device) -> bool:
    """In hardware. Emulated, it is up to a hundred times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def loader_threads(device: torch.device) -> int:
    """On a CPU the network needs the cores, and one thread keeps ahead of it."""
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return 1 if device.type == "cpu" else min(max(cores - 1, 1), 8)


def to_device[Tensors: tuple](batch: Tensors, device: torch.device) -> Tensors:
    """A named tuple of tensors, on the device."""
    return type(batch)(*(tensor.to(device, non_blocking=True) for tensor in batch))


def pinned[Tensors: tuple](batch: Tensors, device: torch.device) -> Tensors:
    """In memory that a GPU can fetch from while it works."""
    with torch.cuda.device(device):  # a new thread starts on GPU 0, whichever this process uses
        copies = [torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True) for tensor in batch]
    for copy, tensor in zip(copies, batch, strict=True):
        copy.numpy()[...] = tensor.numpy()  # torch would start a thread per core, for each of the loader's
    return type(batch)(*copies)


def rank_and_count() -> tuple[int, int]:
    if distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes of `torchrun`, if there are any."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if rank_and_count()[1] == 1 or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def from_every_rank(value: Any) -> list[Any]:
    """Each process's value, in order of rank. All of them wait here."""
    values = [value] * rank_and_count()[1]
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values
