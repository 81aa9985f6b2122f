"""BERT4Traj: a transformer over a day's context, visits and masked times."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldtrace.model.visits.batches import Batch
from worldtrace.model.visits.candidates import N_ASKED, N_SEEN
from worldtrace.model.visits.config import NetworkConfig
from worldtrace.model.visits.days import N_AGES, N_GENDERS, SLOT_MINUTES
from worldtrace.model.visits.heads import CandidateHead, Guess, Vocabulary, VocabularyHead
from worldtrace.schemas.visits import DAY_TYPES

PAPER_SLOTS = range(12, 46)  # 06:00 to 23:00
N_CONTEXT_TOKENS = 5
_SHORTEST_M, _LONGEST_M = 50.0, 40_000.0
_HARMONICS = 8


class Space2Vec(nn.Module):
    """Mai et al.'s grid-cell encoder: waves along three directions at many scales, then a feed-forward layer."""

    waves: Tensor

    def __init__(self, n_scales: int, hidden_width: int, width: int) -> None:
        super().__init__()
        angles = torch.arange(3) * 2 * math.pi / 3
        scales_m = _SHORTEST_M * (_LONGEST_M / _SHORTEST_M) ** torch.linspace(0, 1, n_scales)
        directions = torch.stack([angles.cos(), angles.sin()])
        self.register_buffer("waves", (directions[..., None] / scales_m).flatten(1), persistent=False)
        self.layers = nn.Sequential(nn.Linear(6 * n_scales, hidden_width), nn.ReLU(), nn.Linear(hidden_width, width))

    def forward(self, east_north_m: Tensor) -> Tensor:
        phases = (east_north_m[..., None] * self.waves).sum(-2)  # a matrix product would be rounded to bf16
        return self.layers(torch.cat([phases.sin(), phases.cos()], -1))


class Clock(nn.Module):
    """The paper's: a call's slot out of 34 as a position, and one turn a day for GPS. Ours: harmonics of that turn."""

    def __init__(self, width: int, is_paper: bool) -> None:
        super().__init__()
        self.width, self.is_paper, self.n_harmonics = width, is_paper, 1 if is_paper else _HARMONICS
        self.cyclic = nn.Linear(2 * self.n_harmonics, width)

    def forward(self, minute: Tensor, is_gps: Tensor) -> Tensor:
        turns = minute[:, None] / 1440 * torch.arange(1, self.n_harmonics + 1, device=minute.device)
        cyclic = self.cyclic(torch.cat([(2 * math.pi * turns).sin(), (2 * math.pi * turns).cos()], -1))
        if not self.is_paper:
            return cyclic
        slot = (minute // SLOT_MINUTES - PAPER_SLOTS.start + 1).clamp(1, len(PAPER_SLOTS))
        phases = slot[:, None] / 10_000 ** (torch.arange(0, self.width, 2, device=minute.device) / self.width)
        return torch.where(is_gps[:, None], cyclic, torch.stack([phases.sin(), phases.cos()], -1).flatten(1))


class Tokenizer(nn.Module):
    def __init__(self, config: NetworkConfig, is_paper: bool) -> None:
        super().__init__()
        width = config.width
        self.space, self.clock = Space2Vec(config.space_scales, config.space_width, width), Clock(width, is_paper)
        self.age, self.gender, self.day_type, self.weekday, self.anchor, self.mask = (
            nn.Embedding.from_pretrained(0.1 * torch.randn(n, width), freeze=False)
            for n in (N_AGES, N_GENDERS, len(DAY_TYPES) + 1, 8, 4, 2)
        )

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each day's five context tokens, the visits seen, and the times asked."""
        has_anchor = batch.anchor_place >= 0
        anchors = self.anchor(2 * has_anchor + torch.arange(2, device=has_anchor.device))
        anchors = anchors + self.space(batch.anchor_m) * has_anchor[..., None]
        date = self.day_type(batch.day_type) + self.weekday(batch.weekday)
        context = torch.stack([self.age(batch.age_band), self.gender(batch.gender), *anchors.unbind(1), date], 1)
        seen = self.space(batch.seen_m) + self.clock(batch.seen_minute, batch.is_gps[batch.seen_day])
        is_gps = batch.is_gps[batch.asked_day]
        return context, seen.float(), self.mask(is_gps.long()) + self.clock(batch.asked_minute, is_gps)


class Layout(NamedTuple):
    """Where the tokens lie once each day is padded to one length: context, then visits, then times asked."""

    cell: Tensor
    is_key: Tensor
    length: int


def _layout(batch: Batch) -> Layout:
    n_days, device = len(batch.person), batch.person.device
    n_seen, n_asked = (day.bincount(minlength=n_days) for day in (batch.seen_day, batch.asked_day))
    n_keys = N_CONTEXT_TOKENS + n_seen
    length = int((n_keys + n_asked).max())
    row = torch.arange(n_days, device=device) * length
    cells = [(row[:, None] + torch.arange(N_CONTEXT_TOKENS, device=device)).flatten()]
    for day, counts, first in ((batch.seen_day, n_seen, N_CONTEXT_TOKENS), (batch.asked_day, n_asked, n_keys)):
        cells.append((row + first - counts.cumsum(0) + counts)[day] + torch.arange(len(day), device=device))
    return Layout(torch.cat(cells), torch.arange(int(n_keys.max()), device=device) < n_keys[:, None], length)


class Block(nn.Module):
    """Pre-norm. Only attention sees padding. Masked times are no keys, so no answer depends on what else is asked."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, tokens: Tensor, layout: Layout) -> Tensor:
        (n_days, n_keys), projected = layout.is_key.shape, self.project(tokens).float()
        padded = projected.new_zeros(n_days * layout.length, projected.shape[1]).index_copy_(0, layout.cell, projected)
        query, key, value = padded.view(n_days, layout.length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        with torch.autocast(tokens.device.type, enabled=False):
            mask = layout.is_key[:, None, None, :]
            attended = functional.scaled_dot_product_attention(query, key[:, :, :n_keys], value[:, :, :n_keys], mask)
        attended = attended.transpose(1, 2).reshape(len(padded), -1).index_select(0, layout.cell)
        tokens = tokens + self.dropout(self.merge(attended))
        return tokens + self.dropout(self.feed_forward(tokens))


class Bert4Traj(nn.Module):
    """With a vocabulary, it has the paper's form."""

    calibration: Tensor  # a temperature for the places, and a shift of the odds on elsewhere

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary | None = None) -> None:
        super().__init__()
        self.config, self.is_paper = config, vocabulary is not None
        self.tokenizer = Tokenizer(config, self.is_paper)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.norm = nn.LayerNorm(config.width)
        self.head = CandidateHead(config.width) if vocabulary is None else VocabularyHead(vocabulary, config.width)
        if not self.is_paper:
            self.seen, self.asked = nn.Linear(N_SEEN, config.width), nn.Linear(N_ASKED, config.width)
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def forward(self, batch: Batch) -> Guess:
        context, seen, asked = self.tokenizer(batch)
        if not self.is_paper:
            seen, asked = seen + self.seen(batch.seen_features), asked + self.asked(batch.asked_features / 2)
        tokens, layout = torch.cat([context.flatten(0, 1), seen, asked]), _layout(batch)
        for block in self.blocks:
            tokens = block(tokens, layout)
        return self.head(self.norm(tokens[len(tokens) - len(asked) :]), batch)
