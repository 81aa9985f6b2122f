"""Accuracy on GeoLife's four modes, split by person: the tuned, frozen and untrained encoder, and the baselines."""

import argparse
import tempfile
import time

import numpy as np
import torch

from benchmarks.models.search_data import add_work_folder, geolife_lake
from worldtrace.model.checkpoint import Checkpoint
from worldtrace.model.classification.classifier import Classifier
from worldtrace.model.classification.evaluation import BASELINES, guess_by_baseline, score
from worldtrace.model.classification.examples import Examples, read_examples
from worldtrace.model.classification.network import ClassifierNetwork
from worldtrace.model.classification.training import ENCODERS, TRAINING, fit, make_encoder
from worldtrace.model.scores import with_interval
from worldtrace.model.stepper import Runtime

_N_FOLDS = 4


def guess(method: str, taught: Examples, asked: Examples) -> np.ndarray:
    if method in BASELINES:
        return guess_by_baseline(method, taught, asked, TRAINING)
    torch.manual_seed(TRAINING.seed)
    network = ClassifierNetwork(make_encoder(Checkpoint(), method), len(taught.classes))
    with tempfile.TemporaryDirectory() as folder:
        fit(network, taught, None, TRAINING, Runtime(), Checkpoint(folder), {})
    return Classifier(network, list(taught.classes)).classify_tracks(asked.tracks).argmax(1)


def folds(examples: Examples) -> list[tuple[np.ndarray, np.ndarray]]:
    """Which examples are taught and which asked. People are dealt in order of their number of tracks."""
    _, person, counts = np.unique(examples.people, return_inverse=True, return_counts=True)
    fold = np.argsort(np.argsort(-counts, kind="stable"))[person] % _N_FOLDS
    return [(fold != number, fold == number) for number in range(_N_FOLDS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_work_folder(parser)
    parser.add_argument("--folds", action="store_true", help="score every person, not only the lake's test split")
    args = parser.parse_args()
    examples = read_examples(geolife_lake(args.work))
    parts = folds(examples) if args.folds else [(examples.splits == "train", examples.splits == "test")]
    pairs = [[examples.take(np.flatnonzero(side)) for side in part] for part in parts]
    asked = examples.take(np.concatenate([np.flatnonzero(is_asked) for _, is_asked in parts]))
    print(f"{asked}\n| Method | Accuracy, % | Macro F1 | Behind tuned | CPU seconds a run |\n|---|---|---|---|---|")
    is_right = {}
    for method in (*ENCODERS, *BASELINES):
        started_s = time.process_time()
        guesses = np.concatenate([guess(method, *pair) for pair in pairs])
        is_right[method], scores = (guesses == asked.targets).astype(float), score(guesses, asked)
        behind = with_interval("behind", is_right["tuned"] - is_right[method], asked.people)
        accuracy, lag = ("{:.1f} ({:.1f} to {:.1f})".format(*100 * np.array([*of.values()])) for of in (scores, behind))
        seconds = (time.process_time() - started_s) / len(pairs)
        print(f"| {method} | {accuracy} | {scores['macro_f1']:.3f} | {lag} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
