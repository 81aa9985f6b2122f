"""`finetune classification`."""

import sys
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from worldtrace.model.checkpoint import Checkpoint
from worldtrace.model.classification.classifier import KIND
from worldtrace.model.classification.crops import crop_jobs, crop_stream
from worldtrace.model.classification.examples import Examples, read_examples
from worldtrace.model.classification.labels import parse_classes
from worldtrace.model.classification.network import ClassifierNetwork, Encoder, classification_loss
from worldtrace.model.config import TrainingConfig
from worldtrace.model.hardware import rank_and_count
from worldtrace.model.inference import load_network
from worldtrace.model.pretraining import Location, pinned_version, steps_for_epochs
from worldtrace.model.stepper import Runtime
from worldtrace.model.training import Progress, Task, train
from worldtrace.pipelines import storage
from worldtrace.schemas.errors import UserError

ENCODERS = ("tuned", "frozen", "untrained")
TRAINING = TrainingConfig(steps=1_000, batch_size=64, learning_rate=3e-3, weight_decay=0.1, validate_every=200)
_FEWEST_VALIDATORS = 10  # people; the loss on fewer says too little to choose weights by
_VALIDATION_ROUNDS = 6


def finetune_classifier(
    lake: Location,
    out: Location,
    model: Location | None = None,
    *,
    encoder: str = "tuned",
    labels: Location | None = None,
    classes: str | None = None,
    split: str = "train",
    version: int | None = None,
    epochs: float | None = None,
    runtime: Runtime | None = None,
    **training: Any,
) -> Progress:
    """Train a classifier on the encoder of `model`, or the bundled one. `training` changes fields of `TRAINING`."""
    config, runtime, checkpoint = replace(TRAINING, **training), runtime or Runtime(), Checkpoint(out)
    torch.manual_seed(config.seed)
    backbone = make_encoder(Checkpoint(model), encoder)
    version = pinned_version(lake, version, out, runtime, KIND)
    examples = read_examples(lake, labels, None if classes is None else parse_classes(classes), version)
    trained_on = examples.require_rows(split)
    _check_classes(trained_on, split, are_named=classes is not None)
    config = replace(config, steps=steps_for_epochs(epochs, len(trained_on), config))
    held_out = examples.of_split("validation")
    is_validated = split not in ("all", "validation") and held_out.n_people >= _FEWEST_VALIDATORS
    if rank_and_count()[0] == 0:
        note = "" if is_validated else "; too few people are held out for validation, so the last weights are kept"
        print(f"{trained_on}{note}", file=sys.stderr)
    about = {
        "encoder": encoder,
        "parent": "bundled" if model is None else storage.normalize(model),
        "network": asdict(backbone.unitraj.config),
        "classes": examples.classes,
        "data": examples.source | {"split": split, "tracks": len(trained_on)},
    }
    network = ClassifierNetwork(backbone, len(examples.classes))
    return fit(network, trained_on, held_out if is_validated else None, config, runtime, checkpoint, about)


def make_encoder(parent: Checkpoint, kind: str) -> Encoder:
    if kind not in ENCODERS:
        raise UserError(f"there is no encoder {kind!r}: choose from {', '.join(ENCODERS)}")
    pretrained, _ = load_network(parent)
    encoder = Encoder(pretrained.config)
    if kind != "untrained":
        encoder.unitraj.load_state_dict(pretrained.state_dict(), strict=False)  # all but the decoder
    return encoder.requires_grad_(False) if kind == "frozen" else encoder


def _check_classes(examples: Examples, split: str, are_named: bool) -> None:
    present = [list(examples.classes)[target] for target in np.unique(examples.targets)]
    where = "" if split == "all" else f" of the {split} split"
    if len(present) < 2:
        raise UserError(f"a classifier needs two classes or more, and every labelled track{where} is {present[0]}")
    if are_named and (absent := set(examples.classes) - set(present)):
        raise UserError(f"--classes names {min(absent)}, but no track{where} has that label; there are {examples}")


def fit(
    network: ClassifierNetwork,
    examples: Examples,
    held_out: Examples | None,
    config: TrainingConfig,
    runtime: Runtime,
    out: Checkpoint,
    about: dict[str, Any],
) -> Progress:
    validation = []
    if held_out is not None:
        rounds = (crop_jobs(held_out, network.use_motion, config.batch_size, (n,)) for n in range(_VALIDATION_ROUNDS))
        validation = [job() for jobs in rounds for job in jobs]
    stream = partial(crop_stream, examples, network.use_motion, config.batch_size, (config.seed, rank_and_count()[0]))
    return train(Task(network, classification_loss, stream, validation, {"kind": KIND, **about}), config, runtime, out)
