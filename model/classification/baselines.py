"""What the classifier is compared with: gradient boosting on motion statistics, a GRU and an LSTM."""

import tempfile
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from worldtrace.model.checkpoint import Checkpoint
from worldtrace.model.classification.classifier import Classifier
from worldtrace.model.classification.crops import thinned
from worldtrace.model.classification.examples import Examples
from worldtrace.model.classification.network import ClassifierNetwork, Recurrent
from worldtrace.model.classification.training import fit
from worldtrace.model.config import TrainingConfig
from worldtrace.model.stepper import Runtime
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.geo import east_north_m

Guesser = Callable[[Tracks], np.ndarray]  # the index of each track's class

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.85, 0.95, 1)
_STOPPED_MPS = 0.7


def _statistics(lon: np.ndarray, lat: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """After Zheng et al., 2008: speeds, accelerations, and rates of stops, turns and changes of speed."""
    east_m, north_m = east_north_m(lon[:-1], lat[:-1], lon[1:], lat[1:])
    step, step_s = east_m + 1j * north_m, np.diff(seconds)
    speed_mps, length_m, duration_s = abs(step) / step_s, abs(step).sum() + 1, seconds[-1] - seconds[0]
    acceleration = np.diff(speed_mps, prepend=speed_mps[0]) / step_s
    jerk = np.diff(acceleration, prepend=0) / step_s
    turn = abs(np.angle(step * np.append(step[0], step[:-1]).conj()))
    is_stopped = speed_mps < _STOPPED_MPS
    events = np.diff(is_stopped, prepend=False) & is_stopped, is_stopped, turn > 0.33, abs(acceleration) > 0.5
    series = np.array([speed_mps, acceleration, abs(acceleration), abs(jerk), turn / step_s])
    totals = length_m, duration_s, length_m / duration_s, abs(step.sum()) / length_m, step_s @ is_stopped / duration_s
    spreads = series.mean(1), series.std(1), np.quantile(series, _QUANTILES, axis=1).ravel()
    return np.concatenate([totals, np.sum(events, axis=1) / length_m, np.mean(events, axis=1), *spreads])


def motion_statistics(tracks: Tracks) -> np.ndarray:
    sparse = thinned(tracks, 5)
    return np.array([_statistics(*sparse.track(index)) for index in range(sparse.n_tracks)])


def gradient_boosting(examples: Examples) -> Guesser:
    from sklearn.ensemble import HistGradientBoostingClassifier

    leaf_size = int(np.clip(len(examples) // 20, 1, 20))  # a small set could not be split at all with 20
    trees = HistGradientBoostingClassifier(
        learning_rate=0.05, max_iter=200, max_leaf_nodes=16, min_samples_leaf=leaf_size, max_features=0.3
    ).set_params(early_stopping=False, random_state=0)
    trees.fit(motion_statistics(examples.tracks), examples.targets, examples.weights * len(examples))
    return lambda tracks: trees.predict(motion_statistics(tracks))


def recurrent(kind: str, examples: Examples, config: TrainingConfig, device: str | None = None) -> Guesser:
    """With the classifier's head, crops and schedule."""
    torch.manual_seed(config.seed)
    network = ClassifierNetwork(Recurrent(kind), len(examples.classes))
    config, runtime = replace(config, validate_every=config.steps), Runtime(device, bf16=False, compile=False)
    with tempfile.TemporaryDirectory() as folder:
        fit(network, examples, None, config, runtime, Checkpoint(folder), {})
    classifier = Classifier(network, list(examples.classes), device)
    return lambda tracks: classifier.classify_tracks(tracks).argmax(1)
