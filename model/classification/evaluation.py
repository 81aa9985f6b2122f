"""`evaluate classification`: the classifier, beside baselines that learn from the same tracks."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from worldtrace.model.checkpoint import Checkpoint
from worldtrace.model.classification import baselines
from worldtrace.model.classification.classifier import Classifier, load_network
from worldtrace.model.classification.examples import Examples, read_examples
from worldtrace.model.classification.training import TRAINING
from worldtrace.model.config import TrainingConfig
from worldtrace.model.scores import Scores, with_interval
from worldtrace.schemas.errors import UserError

BASELINES = ("gradient_boosting", "gru", "lstm")


def score(guesses: np.ndarray, examples: Examples) -> dict[str, float]:
    """Accuracy with its interval from redrawing whole people, and the mean F1 of the classes that occur."""
    is_right, n_classes = guesses == examples.targets, len(examples.classes)
    hits, true, guessed = (
        np.bincount(values, minlength=n_classes) for values in (guesses[is_right], examples.targets, guesses)
    )
    macro_f1 = np.mean(2 * hits[true > 0] / (true + guessed)[true > 0])
    return with_interval("accuracy", is_right, examples.people) | {"macro_f1": float(macro_f1)}


def guess_by_baseline(
    name: str, taught: Examples, asked: Examples, config: TrainingConfig, device: str | None = None
) -> np.ndarray:
    if name not in BASELINES:
        raise UserError(f"there is no baseline {name!r}: choose from {', '.join(BASELINES)}")
    print(f"training {name}", file=sys.stderr)
    if name == "gradient_boosting":
        return baselines.gradient_boosting(taught)(asked.tracks)
    return baselines.recurrent(name, taught, config, device)(asked.tracks)


def evaluate_classifier(
    model: str | os.PathLike[str],
    lake: str | os.PathLike[str],
    split: str = "test",
    *,
    labels: str | os.PathLike[str] | None = None,
    version: int | None = None,
    methods: Sequence[str] = BASELINES,
    device: str | None = None,
) -> tuple[Scores, str]:
    """Also says what was scored. `labels` is by default the file that the classifier was trained with, if any."""
    network, config = load_network(Checkpoint(model))
    classes, data = config["classes"], config["data"]
    examples = read_examples(lake, labels or data["labels"], classes, version)
    asked, note = examples.require_rows(split), "The baselines learned from the classifier's own training tracks."
    try:
        is_same = examples.source.items() <= data.items()
        original = (
            examples if is_same else read_examples(data["source"], data["labels"], classes, data["table_version"])
        )
        taught = original.require_rows(data["split"])
    except UserError, OSError:
        taught = examples.of_split("train")
        note = "The classifier's training tracks are gone, so the baselines learned from this lake's train split."
    if n_known := len(set(asked.people) & set(taught.people)):
        note += f" {n_known:,} of the people or recordings scored were also trained on, which flatters the scores."

    guesses = {"unitraj": Classifier(network, classes, device).classify_tracks(asked.tracks).argmax(1)}
    if len(set(taught.targets)) > 1:
        schedule = replace(TRAINING, **{name: config["training"][name] for name in ("steps", "batch_size", "seed")})
        guesses |= {name: guess_by_baseline(name, taught, asked, schedule, device) for name in methods}
        guesses["commonest_class"] = np.full(len(asked), np.bincount(taught.targets).argmax())
    scores = {name: score(guessed, asked) for name, guessed in guesses.items()}
    return scores, f"Shares, with 95 % intervals, of {asked}. {note}"
