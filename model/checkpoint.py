"""A checkpoint folder, local or on S3: `config.json` and the weights in `model.safetensors`."""

import json
import os
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from worldtrace.pipelines import storage
from worldtrace.pipelines.hashing import content_id
from worldtrace.schemas.errors import UserError

CHECKPOINT_FORMAT_VERSION = 1
CONFIG_NAME = "config.json"
WEIGHTS_NAME = "model.safetensors"
BUNDLED = Path(__file__).with_name("weights")


def weights_id(network: nn.Module, *more: str) -> str:
    """The same for the same weights, wherever they are kept."""
    return content_id(*more, *(value.cpu().contiguous().numpy() for value in network.state_dict().values()))


class Checkpoint:
    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self.url = storage.normalize(BUNDLED if location is None else location)

    def has(self, name: str) -> bool:
        return storage.exists(f"{self.url}/{name}")

    def write(self, name: str, content: bytes) -> None:
        storage.write_bytes(f"{self.url}/{name}", content)

    def delete(self, *names: str) -> None:
        for name in filter(self.has, names):
            storage.delete(f"{self.url}/{name}")

    def write_config(self, config: dict[str, Any]) -> None:
        text = json.dumps({"format_version": CHECKPOINT_FORMAT_VERSION, **config}, indent=2)
        self.write(CONFIG_NAME, f"{text}\n".encode())

    def read_config(self, kind: str) -> dict[str, Any]:
        """The settings, if they are those of a model of this kind."""
        if not self.has(CONFIG_NAME):
            raise UserError(f"{self.url} is not a checkpoint folder: it has no {CONFIG_NAME}")
        try:
            config = json.loads(storage.read_bytes(f"{self.url}/{CONFIG_NAME}"))
            found, found_kind = int(config.pop("format_version")), config["kind"]
        except ValueError, KeyError, TypeError, AttributeError:
            raise UserError(f"{self.url}/{CONFIG_NAME} is damaged, or is not WorldTrace's") from None
        if found > CHECKPOINT_FORMAT_VERSION:
            limit = CHECKPOINT_FORMAT_VERSION
            raise UserError(f"{self.url} has format {found}, and this WorldTrace reads up to {limit}: upgrade")
        if found_kind != kind:
            raise UserError(f"{self.url} holds a {found_kind} model, and this needs a {kind} one")
        return config

    def write_tensors(self, name: str, tensors: dict[str, Tensor]) -> None:
        self.write(name, safetensors.torch.save({key: value.cpu().contiguous() for key, value in tensors.items()}))

    def read_tensors(self, name: str) -> dict[str, Tensor]:
        if not self.has(name):
            raise UserError(f"{self.url} has no {name}: its training has not reached a checkpoint")
        try:
            return safetensors.torch.load(storage.read_bytes(f"{self.url}/{name}"))
        except SafetensorError as error:
            raise UserError(f"{self.url}/{name} is damaged: {error}") from None

    def load_weights(self, network: nn.Module) -> None:
        try:
            network.load_state_dict(self.read_tensors(WEIGHTS_NAME))
        except RuntimeError:
            raise UserError(f"{self.url}/{WEIGHTS_NAME} does not fit the network in its {CONFIG_NAME}") from None
