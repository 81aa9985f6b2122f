"""The paper's learned recovery baselines that need no map: a plain Transformer and a recurrent network.

Minutes of training are too few to learn interpolation from bare coordinates, as the paper's do. So these read the track
with its gaps filled linearly, as velocities, and correct that line.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from worldtrace.model.batches import Batch
from worldtrace.model.config import NetworkConfig

_N_FEATURES = 8


class Filled(NamedTuple):
    """Visible and hidden points together, in order of time."""

    place: Tensor
    features: Tensor
    scale_m: Tensor  # of the likely error
    is_real: Tensor


def _pick(values: Tensor, index: Tensor) -> Tensor:
    return values.take_along_dim(index[..., None], 1)


def _squashed(values: Tensor) -> Tensor:
    return values / (1 + values.abs()).sqrt()


def fill_linearly(batch: Batch) -> Filled:
    """From the paper's inputs. After the last visible point, the line goes on at constant velocity."""
    is_real = torch.cat([batch.is_visible, batch.is_hidden], 1)
    order = torch.cat([batch.visible_position, batch.hidden_position], 1).argsort(1)
    is_real, is_visible = is_real.gather(1, order), (order < batch.visible.shape[1]) & is_real.gather(1, order)
    step_s = _pick(torch.cat([batch.visible[..., 2:], batch.hidden], 1), order)
    seconds, fixes = step_s.cumsum(1), batch.visible[..., :2] @ batch.moves[:, 0]
    fix_s = _pick(seconds, batch.visible_position.long())

    before, last = is_visible.cumsum(1) - 1, batch.is_visible.sum(1, keepdim=True) - 1
    after = torch.minimum(before + 1, last)
    chord_s = _pick(fix_s, after) - _pick(fix_s, after - 1)
    velocity = (_pick(fixes, after) - _pick(fixes, after - 1)) / chord_s
    since_s = seconds - _pick(fix_s, before)
    until_s = (_pick(fix_s, after) - seconds).clamp(min=0)
    reach_s = torch.where((before == last)[..., None], since_s, since_s * until_s / chord_s)
    change = velocity.diff(dim=1, prepend=velocity[:, :1])
    times = torch.cat([step_s, since_s, until_s], -1).log1p() / 2
    features = torch.cat([velocity / 10, _squashed(change), times, is_visible[..., None]], -1)
    scale_m = 0.5 + 0.5 * reach_s.clamp(max=30) ** 1.6 * (reach_s / 30).clamp(1, 5)
    return Filled(_pick(fixes, before) + velocity * since_s, features * is_real[..., None], scale_m, is_real)


class Rival(nn.Module):
    """Takes the batches of the `paper` preset, so that UniTraj's training and inference serve it."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.read, self.head = nn.Linear(_N_FEATURES, config.width), nn.Linear(config.width, 2)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def mix(self, tokens: Tensor, is_real: Tensor) -> Tensor:
        raise NotImplementedError

    def answer(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The hidden points' places, and the scale of each one's error."""
        with torch.autocast(batch.visible.device.type, enabled=False):
            filled = fill_linearly(batch)
        place = filled.place + self.head(self.mix(self.read(filled.features), filled.is_real)).float() * filled.scale_m
        return _pick(place, batch.hidden_position.long()), _pick(filled.scale_m, batch.hidden_position.long())[..., 0]

    def forward(self, batch: Batch) -> Tensor:
        return self.answer(batch)[0]


class Transformer(Rival):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        layer = nn.TransformerEncoderLayer(
            config.width, config.heads, config.feed_forward_width, 0.0, batch_first=True, norm_first=True
        )
        self.layers = nn.TransformerEncoder(layer, config.encoder_blocks, enable_nested_tensor=False)

    def mix(self, tokens: Tensor, is_real: Tensor) -> Tensor:
        n_pairs = self.config.width // 2
        angle = torch.arange(tokens.shape[1])[:, None] * 1000 ** -(torch.arange(n_pairs) / n_pairs)
        position = torch.cat([angle.sin(), angle.cos()], -1).to(tokens.device)
        return self.layers(tokens + position, src_key_padding_mask=~is_real)


class Recurrent(Rival):
    """A GRU each way."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        self.onward, self.back = (nn.GRU(config.width, config.width, batch_first=True) for _ in range(2))
        self.merge = nn.Sequential(nn.Linear(2 * config.width, config.width), nn.GELU())

    def mix(self, tokens: Tensor, is_real: Tensor) -> Tensor:
        index = torch.arange(tokens.shape[1], device=tokens.device)
        flipped = (is_real.sum(1, keepdim=True) - 1 - index) % tokens.shape[1]  # padding stays at the end
        back = _pick(self.back(_pick(tokens, flipped))[0], flipped)
        return self.merge(torch.cat([self.onward(tokens)[0], back], -1))


def rival_loss(network: Rival, batch: Batch) -> Tensor:
    """As UniTraj's: the distance, over the scale of the window's gaps."""
    place, scale_m = network.answer(batch)
    unit_m = 0.5 + (scale_m * batch.is_hidden).sum(1, keepdim=True) / batch.is_hidden.sum(1, keepdim=True)
    errors = ((place - batch.target).square().sum(-1) / unit_m**2 + 1e-4).sqrt()
    return (errors * batch.is_hidden).sum() / batch.is_hidden.sum()
