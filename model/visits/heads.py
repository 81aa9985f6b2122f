"""From a masked time's vector to places: by scoring candidates, or by a softmax over a vocabulary."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from worldtrace.model.visits.batches import Batch
from worldtrace.model.visits.candidates import N_LOGGED, N_PLAIN
from worldtrace.model.visits.days import Days
from worldtrace.model.visits.history import History
from worldtrace.pipelines.hashing import content_key

_NEVER = -1e4
_SAMPLED_PLACES = 2048
_HIDDEN_WIDTH, _LAST_WIDTH = 48, 32


class Guess(NamedTuple):
    """A row for each time asked."""

    logits: Tensor
    places: Tensor  # of each logit, or -1; one row if it is the same for all
    elsewhere: Tensor  # the log odds that it is none of them

    def calibrated(self, temperature: float | Tensor, shift: float | Tensor) -> Guess:
        return Guess(self.logits / temperature, self.places, self.elsewhere + shift)

    def losses(self, answer: Tensor) -> Tensor:
        """The cross-entropy of each answer."""
        is_listed, column = (self.places == answer[:, None]).max(1)
        listed = functional.cross_entropy(self.logits, column, reduction="none") * is_listed
        return listed + functional.softplus(torch.where(is_listed, self.elsewhere, -self.elsewhere))

    def top(self, n: int) -> tuple[Tensor, Tensor]:
        """The `n` likeliest places and their probabilities, filled up with -1 and 0."""
        chances, columns = self.logits.softmax(1).topk(min(n, self.logits.shape[1]))
        places = self.places.expand_as(self.logits).gather(1, columns)
        chances = chances * (-self.elsewhere[:, None]).sigmoid() * (places >= 0)
        missing = 0, n - columns.shape[1]
        return functional.pad(places, missing, value=-1), functional.pad(chances, missing)


def masked_place_loss(network: nn.Module, batch: Batch) -> Tensor:
    return network(batch).losses(batch.answer).mean()


class CandidateHead(nn.Module):
    """Corrects the rule of thumb that picked the candidates. It has no weights for any person or place."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.logged, self.plain = (nn.Linear(n, _HIDDEN_WIDTH, bias=False) for n in (N_LOGGED, N_PLAIN))
        self.situation = nn.Linear(width, _HIDDEN_WIDTH + _LAST_WIDTH)
        self.deeper = nn.Linear(_HIDDEN_WIDTH, _LAST_WIDTH)
        self.elsewhere = nn.Sequential(nn.Linear(width + _LAST_WIDTH + 1, 16), nn.GELU(), nn.Linear(16, 1))
        self.score = nn.Parameter(torch.zeros(_LAST_WIDTH))

    def forward(self, asked: Tensor, batch: Batch) -> Guess:
        shift, gate = self.situation(asked)[:, None].split([_HIDDEN_WIDTH, _LAST_WIDTH], -1)
        hidden = torch.add(self.plain(batch.plain), self.logged(batch.logged), alpha=0.4).add_(shift)
        hidden = functional.silu(self.deeper(functional.silu(hidden))).float()
        logits = batch.logged[..., 0] + (hidden * (self.score + 0.2 * gate)).sum(-1)
        logits = logits.masked_fill(batch.candidates < 0, _NEVER)
        likely = (logits.softmax(1)[..., None].detach() * hidden).sum(1)
        strength = logits.logsumexp(1, keepdim=True).clamp(min=-10) / 2
        elsewhere = self.elsewhere(torch.cat([asked, likely, strength], -1))[:, 0].float() - 2
        return Guess(logits, batch.candidates, elsewhere)


class Vocabulary(NamedTuple):
    """The places of training, by hashes of their ids, and the centre that positions are measured from."""

    keys: Tensor
    centre: Tensor

    @classmethod
    def of(cls, days: Days, history: History) -> Vocabulary:
        visited = history.known.place
        centre = np.median(history.lon[visited]), np.median(history.lat[visited])
        return cls(torch.from_numpy(np.unique(_place_keys(days)[visited])), torch.tensor(centre))


def _place_keys(days: Days) -> np.ndarray:
    places = zip(days.place_id.to_pylist(), days.lon.round().tolist(), days.lat.round().tolist(), strict=True)
    return np.array([content_key(repr(place)) for place in places])


class VocabularyHead(nn.Module):
    """The paper's Eq. 9. While it trains on many places, a sample of them stands for the rest."""

    keys: Tensor
    centre: Tensor
    places: Tensor  # of each word, in the days at hand, or -1
    words: Tensor  # of each of their places, and last of no place; -1 if it is not in the vocabulary

    def __init__(self, vocabulary: Vocabulary, width: int, spread: float = 0.05) -> None:
        super().__init__()
        self.register_buffer("keys", vocabulary.keys)
        self.register_buffer("centre", vocabulary.centre)
        self.vectors = nn.Parameter(spread * torch.randn(len(vocabulary.keys), width))

    def meet(self, days: Days) -> None:
        """Find the vocabulary's places among those of the days. One that is gone is never named."""
        keys, device = torch.from_numpy(_place_keys(days)).to(self.keys.device), self.keys.device
        words = torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)
        is_known = self.keys[words] == keys
        places = torch.full_like(self.keys, -1)
        places[words[is_known]] = torch.arange(len(keys), device=device)[is_known]
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("words", functional.pad(words.where(is_known, -1), (0, 1), value=-1), persistent=False)

    def forward(self, asked: Tensor, batch: Batch) -> Guess:
        vectors: Tensor = self.vectors
        places, n_words = self.places, len(self.keys)
        offsets = torch.where(places < 0, _NEVER, 0.0)
        if self.training and n_words > 2 * _SAMPLED_PLACES:
            is_answer = torch.zeros_like(places, dtype=torch.bool).index_fill_(0, self.words[batch.answer], True)
            share = _SAMPLED_PLACES / n_words
            words = (is_answer | (torch.rand(n_words, device=places.device) < share)).nonzero()[:, 0]
            vectors, places = vectors.index_select(0, words), places[words]
            offsets = torch.where(is_answer[words], 0.0, -math.log(share))
        logits = (asked @ vectors.T).float() + offsets
        return Guess(logits, places[None], logits.new_full((len(logits),), -2.0))
