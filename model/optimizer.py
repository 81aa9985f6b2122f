"""Muon for the inner weight matrices and Adam for the rest, as one optimizer.

torch has a Muon, but only for matrices, one at a time, and always in bf16, which most CPUs only emulate.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

from worldtrace.model.hardware import has_bf16

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients
_MOMENTUM = 0.9
_SMALLEST_SIDE = 32  # thinner matrices are inputs and outputs, which Adam suits


def _orthogonalized(matrices: Tensor) -> Tensor:
    """A stack of matrices with their singular values brought near one."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if is_tall else matrices
    wide = wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-12)
    wide = wide.bfloat16() if has_bf16(wide.device) else wide
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return (wide.mT if is_tall else wide).float()


class MuonAdam(torch.optim.AdamW):
    """The second group is Muon's. Its updates are scaled to Adam's size, so one learning rate serves both."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group, by_shape = self.param_groups[1], defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if not self.state[weight]:  # Adam expects a step in every state that it loads
                    self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, _MOMENTUM)))
                weight.grad = None  # so that Adam passes it by
        for shape, pairs in by_shape.items():
            weights, directions = zip(*pairs, strict=True)
            updates = _orthogonalized(torch.stack(directions)) * (group["lr"] * 0.2 * max(shape) ** 0.5)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates.contiguous().unbind())
        super().step()


def make_optimizer(network: nn.Module, learning_rate: float, weight_decay: float, muon: bool) -> torch.optim.Optimizer:
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    inner = [weight for weight in trained if weight.ndim == 2 and min(weight.shape) >= _SMALLEST_SIDE]
    rest = [weight for weight in trained if not any(weight is other for other in inner)]
    groups = [{"params": rest, "weight_decay": 0.0}, {"params": inner, "weight_decay": weight_decay}]
    return (MuonAdam if muon else torch.optim.AdamW)(groups, learning_rate, betas=(0.9, 0.98), fused=True)
