"""A trained classifier, for tracks of any length, rate and place."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax

from worldtrace.model.checkpoint import Checkpoint, weights_id
from worldtrace.model.classification.crops import ANSWERING_STEPS_S, WINDOW_FIXES, thinned, to_crops
from worldtrace.model.classification.examples import MIN_FIXES
from worldtrace.model.classification.network import ClassifierNetwork, Encoder
from worldtrace.model.config import NetworkConfig
from worldtrace.model.hardware import pick_device, to_device
from worldtrace.model.inputs import checked_track
from worldtrace.model.tracks import Tracks
from worldtrace.model.windows import batched, tiled
from worldtrace.schemas.errors import UserError

KIND = "classifier"


class Classifier:
    def __init__(self, network: ClassifierNetwork, classes: Sequence[str], device: str | None = None) -> None:
        self.device = pick_device(device)
        self.network = network.to(self.device).eval()
        self.classes = list(classes)

    @property
    def version(self) -> str:
        """A hash of the weights and classes: the `model_version` of its rows in a lake."""
        return weights_id(self.network, *self.classes)

    def classify(self, lon: ArrayLike, lat: ArrayLike, seconds: ArrayLike) -> str:
        """The likeliest class."""
        return next(iter(self.probabilities(lon, lat, seconds)))

    def probabilities(self, lon: ArrayLike, lat: ArrayLike, seconds: ArrayLike) -> dict[str, float]:
        """Of each class, the likeliest first."""
        found = self.classify_tracks(checked_track(lon, lat, seconds, MIN_FIXES))[0]
        return {self.classes[index]: float(found[index]) for index in np.argsort(-found)}

    def classify_tracks(self, tracks: Tracks) -> np.ndarray:
        """A row of probabilities for each track, in the order of `classes`: the vote of its windows at three rates."""
        logits = np.zeros((tracks.n_tracks, len(self.classes)))
        for step_s in ANSWERING_STEPS_S:
            sparse = thinned(tracks, step_s)
            selection, owner = tiled(sparse, WINDOW_FIXES)
            for rows, windows in batched(sparse, selection):
                crops = to_crops(windows, self.network.use_motion, np.zeros(0))
                with torch.inference_mode():
                    votes = self.network(to_device(crops, self.device)).cpu().numpy()
                np.add.at(logits, owner[rows], votes * (windows.n_visible / sparse.lengths[owner[rows]])[:, None])
        return softmax(logits / len(ANSWERING_STEPS_S), axis=1)


def load_network(checkpoint: Checkpoint) -> tuple[ClassifierNetwork, dict[str, Any]]:
    config = checkpoint.read_config(KIND)
    try:
        network = ClassifierNetwork(Encoder(NetworkConfig(**config["network"])), len(config["classes"]))
    except (KeyError, TypeError) as error:
        raise UserError(f"{checkpoint.url} has damaged settings: {error}") from None
    checkpoint.load_weights(network)
    return network, config


def load_classifier(path: str | os.PathLike[str], device: str | None = None) -> Classifier:
    """What `finetune classification` wrote. It runs on a GPU if there is one."""
    network, config = load_network(Checkpoint(path))
    return Classifier(network, config["classes"], device)
