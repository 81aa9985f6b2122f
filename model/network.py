"""UniTraj: a transformer that encodes the visible points and decodes the hidden ones."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldtrace.model import motion
from worldtrace.model.batches import Batch
from worldtrace.model.config import NetworkConfig

_ROPE_BASE = 10_000.0


def _rotate(heads: Tensor, rotation: Tensor) -> Tensor:
    """RoPE on (batch, token, head, channel), as a product of complex numbers."""
    pairs = heads.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # the compiler fuses this form, and has no complex numbers
        (real, imaginary), (cos, sin) = pairs.unbind(-1), rotation.unbind(-1)
        turned = torch.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], -1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(rotation))
    return turned.flatten(-2)


def _attend(query: Tensor, key: Tensor, value: Tensor, is_key: Tensor) -> Tensor:
    # torch's CPU attention is several times slower in bf16 than in fp32.
    dtype = torch.float32 if value.device.type == "cpu" else value.dtype
    with torch.autocast(value.device.type, enabled=False):
        query, key, value = (heads.to(dtype).transpose(1, 2) for heads in (query, key, value))
        attended = functional.scaled_dot_product_attention(query, key, value, is_key[:, None, None, :])
    return attended.transpose(1, 2).flatten(2)


class Block(nn.Module):
    """Pre-norm attention with RoPE, then a feed-forward layer."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.attention_norm = nn.LayerNorm(config.width)
        self.query = nn.Linear(config.width, config.width, bias=False)
        self.key = nn.Linear(config.width, config.width, bias=False)
        self.value = nn.Linear(config.width, config.width, bias=False)
        self.merge = nn.Linear(config.width, config.width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, config.feed_forward_width),
            nn.GELU(),
            nn.Linear(config.feed_forward_width, config.width),
        )

    def forward(
        self, tokens: Tensor, rotation: Tensor, is_key: Tensor, memory: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """The tokens attend to each other, or else to `memory`: other tokens, normalized, with their rotation."""
        normed = self.attention_norm(tokens)
        source, source_rotation = memory or (normed, rotation)
        query = _rotate(self.query(normed).unflatten(-1, (self.heads, -1)), rotation)
        key = _rotate(self.key(source).unflatten(-1, (self.heads, -1)), source_rotation)
        value = self.value(source).unflatten(-1, (self.heads, -1))
        tokens = tokens + self.merge(_attend(query, key, value, is_key))
        return tokens + self.feed_forward(tokens)


class PaperTokenizer(nn.Module):
    """A convolution of the place plus a linear map of the interval. A hidden point has a learned place."""

    n_moves = 2

    def __init__(self, width: int) -> None:
        super().__init__()
        self.place = nn.Conv1d(2, width, kernel_size=1)
        self.interval = nn.Linear(1, width)
        self.mask = nn.Parameter(0.02 * torch.randn(width))

    def visible(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # bf16 would round a place to tens of metres
            return self.interval(features[..., 2:]) + self.place(features[..., :2].mT).mT

    def hidden(self, features: Tensor) -> Tensor:
        return self.mask + self.interval(features)


class MotionTokenizer(nn.Module):
    n_moves = motion.N_MOVES

    def __init__(self, width: int) -> None:
        super().__init__()
        self.visible = nn.Linear(motion.N_VISIBLE_FEATURES, width)
        self.hidden = nn.Sequential(
            nn.Linear(motion.N_HIDDEN_FEATURES, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )


class UniTraj(nn.Module):
    frequencies: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.tokenizer = (MotionTokenizer if config.motion else PaperTokenizer)(config.width)
        self.encoder = nn.ModuleList(Block(config) for _ in range(config.encoder_blocks))
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder = nn.ModuleList(Block(config) for _ in range(config.decoder_blocks))
        self.head = nn.Linear(config.width, self.tokenizer.n_moves)
        nn.init.zeros_(self.head.weight)  # so training starts from the first estimate
        nn.init.zeros_(self.head.bias)
        n_pairs = config.width // config.heads // 2
        self.register_buffer("frequencies", _ROPE_BASE ** -(torch.arange(n_pairs) / n_pairs), persistent=False)

    def _rotation(self, position: Tensor) -> Tensor:
        angle = position[..., None, None] * self.frequencies
        return torch.stack([angle.cos(), angle.sin()], -1)

    def encode(self, batch: Batch) -> Tensor:
        """A vector for each visible token."""
        tokens, rotation = self.tokenizer.visible(batch.visible).float(), self._rotation(batch.visible_position)
        for block in self.encoder:
            tokens = block(tokens, rotation, batch.is_visible)
        return self.encoder_norm(tokens)

    def embed(self, batch: Batch) -> Tensor:
        """A vector for each window: the mean of its visible tokens."""
        is_visible = batch.is_visible[..., None]
        return (self.encode(batch) * is_visible).sum(1) / is_visible.sum(1)

    def forward(self, batch: Batch) -> Tensor:
        """For each hidden point, the correction to its first estimate, in metres east and north."""
        encoded, tokens = self.encode(batch), self.tokenizer.hidden(batch.hidden).float()
        if self.config.motion:
            # Hidden points do not see each other, so an answer never depends on what else was asked.
            rotation, memory = self._rotation(batch.hidden_position), (encoded, self._rotation(batch.visible_position))
            for block in self.decoder:
                tokens = block(tokens, rotation, batch.is_visible, memory)
        else:
            # RoPE carries the order, so the two kinds of token need not be interleaved.
            n_visible, tokens = encoded.shape[1], torch.cat([encoded, tokens], 1)
            rotation = self._rotation(torch.cat([batch.visible_position, batch.hidden_position], 1))
            is_key = torch.cat([batch.is_visible, batch.is_hidden], 1)
            *blocks, last = cast(list[Block], self.decoder)
            for block in blocks:
                tokens = block(tokens, rotation, is_key)
            memory = last.attention_norm(tokens), rotation  # nothing reads the last block's visible tokens
            tokens = last(tokens[:, n_visible:], rotation[:, n_visible:], is_key, memory)
        with torch.autocast(tokens.device.type, enabled=False):
            return (self.head(tokens)[..., None] * batch.moves).sum(-2)


def reconstruction_loss(network: nn.Module, batch: Batch, squared: bool = False) -> Tensor:
    """The mean over hidden points of the distance in the window's unit, or of its square, as in the paper."""
    squares = ((network(batch) - batch.target) / batch.unit_m[:, None, None]).square().sum(-1)
    errors = squares if squared else (squares + 1e-4).sqrt()
    return (errors * batch.is_hidden).sum() / batch.is_hidden.sum()
