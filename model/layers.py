"""Layers for sequences of any length, such as the cells along a route."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class NeighbourBlock(nn.Module):
    """A residual layer over each token and the two `reach` away. As a product of matrices, it suits Muon and bf16."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach, self.norm = reach, nn.LayerNorm(width)
        self.mix = nn.Sequential(nn.Linear(3 * width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, tokens: Tensor, is_real: Tensor | None = None) -> Tensor:
        normed = self.norm(tokens) if is_real is None else self.norm(tokens) * is_real[..., None]
        padded = functional.pad(normed, (0, 0, self.reach, self.reach))
        return tokens + self.mix(torch.cat([padded[:, : -2 * self.reach], normed, padded[:, 2 * self.reach :]], -1))
