"""A network with the context that it may use, and its answers."""

import os
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from worldtrace.model import hardware
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.model.visits.batches import Batch, make_batch
from worldtrace.model.visits.config import CONTEXTS, NetworkConfig
from worldtrace.model.visits.days import Days
from worldtrace.model.visits.heads import Vocabulary, VocabularyHead
from worldtrace.model.visits.history import History
from worldtrace.model.visits.network import Bert4Traj
from worldtrace.model.visits.questions import Questions
from worldtrace.schemas.errors import UserError

KIND = "bert4traj"
BUNDLED = Path(__file__).with_name("weights")
_ASKED_AT_A_TIME = 512


class Answers(NamedTuple):
    """For each time asked, the likeliest places first; -1 and 0 where there are too few."""

    places: np.ndarray
    probabilities: np.ndarray


class VisitModel(NamedTuple):
    network: Any  # BERT4Traj, or a baseline with the same `config`, `head` and `calibration`
    without: Collection[str] = ()  # from `CONTEXTS`

    def meet(self, days: Days) -> None:
        if isinstance(self.network.head, VocabularyHead):
            self.network.head.meet(days)

    def batch(self, history: History, questions: Questions, uses: np.ndarray | bool = True) -> Batch:
        allowed = np.tile([name not in self.without for name in CONTEXTS], (len(questions.days), 1))
        head = self.network.head
        centre = head.centre.tolist() if isinstance(head, VocabularyHead) else None
        return make_batch(history, questions, allowed & uses, self.network.config.n_candidates, centre)

    def batches(self, history: History, questions: Questions) -> Iterator[Batch]:
        return (self.batch(history, part) for part in questions.in_parts(_ASKED_AT_A_TIME))

    def answer(self, history: History, questions: Questions, n_places: int, n_threads: int = 1) -> Answers:
        network = self.network.eval()

        @torch.inference_mode()
        def answer_part(part: Questions) -> list[np.ndarray]:
            guess = network(hardware.to_device(self.batch(history, part), network.calibration.device))
            return [values.cpu().numpy() for values in guess.calibrated(*network.calibration).top(n_places)]

        nothing = np.empty((0, n_places), np.int64), np.empty((0, n_places))
        with ThreadPoolExecutor(n_threads) as threads:
            parts = threads.map(answer_part, questions.in_parts(_ASKED_AT_A_TIME))
            return Answers(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def load_visit_model(location: str | os.PathLike[str] | None = None, device: str | None = None) -> VisitModel:
    checkpoint = Checkpoint(BUNDLED if location is None else location)
    description, tensors = checkpoint.read_config(KIND), checkpoint.read_tensors(WEIGHTS_NAME)
    try:
        config, without = NetworkConfig(**description["network"]), tuple(description["without"])
        vocabulary = None if config.n_candidates else Vocabulary(tensors["head.keys"], tensors["head.centre"])
        network = Bert4Traj(config, vocabulary)
    except KeyError, TypeError:
        raise UserError(f"{checkpoint.url} is damaged: it does not describe a network") from None
    checkpoint.load_weights(network)
    return VisitModel(network.to(hardware.pick_device(device)), without)
