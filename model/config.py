"""What defines a run: the network, how samples are drawn, and how it is trained."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from worldtrace.schemas.errors import UserError


@dataclass(frozen=True)
class NetworkConfig:
    """`motion` picks the inputs and all that follows from them; see docs/models.md."""

    motion: bool
    width: int
    heads: int
    feed_forward_width: int
    encoder_blocks: int
    decoder_blocks: int


class Sampling(NamedTuple):
    """How a trajectory becomes a training sample. A named tuple, which compiled kernels take as it is."""

    max_points: int = 200  # after resampling
    max_visible: int = 200
    points_per_sample: int = 1 << 30  # a longer trajectory gives several samples in an epoch

    # Resampling: to a fixed interval, drawn from `intervals_s`, or else by the paper's Eq. 9.
    fixed_interval_share: float = 0.3
    intervals_s: tuple[int, ...] = tuple(range(3, 16))
    short_points: int = 36
    long_points: int = 600
    min_keep_ratio: float = 0.35

    mask_shares: tuple[float, float, float, float] = (0.70, 0.15, 0.05, 0.10)  # random, key points, block, last
    mask_ratio: tuple[float, float] = (0.5, 0.5)  # this and the next two: the least and the most
    block_points: tuple[int, int] = (5, 14)
    last_points: tuple[int, int] = (3, 7)
    key_point_tolerance_m: float = 11.0

    n_targets: int = 0  # score this many of the fixes that the model does not see; 0 scores the masked points
    augmented_share: float = 0.0  # stretched in space and time, or given noise


@dataclass(frozen=True)
class TrainingConfig:
    steps: int = 10_000
    batch_size: int = 256  # for each process
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    muon: bool = True  # for the inner weight matrices; else Adam for all
    warmup_steps: int = 200  # or a tenth of a shorter run
    validate_every: int = 500  # steps; a checkpoint is written each time
    patience: int = 10  # stop after this many validations without a new best; 0 never stops
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "learning_rate", "validate_every"):
            if not 0 < getattr(self, name) < float("inf"):
                raise UserError(f"{name.replace('_', ' ')} must be above zero, not {getattr(self, name)}")
        if min(self.patience, self.seed) < 0:
            raise UserError("patience and seed must be zero or more")


@dataclass(frozen=True)
class Preset:
    network: NetworkConfig
    sampling: Sampling
    training: TrainingConfig


def sampling_from_json(values: dict[str, Any]) -> Sampling:
    fields: dict[str, Any] = {name: tuple(value) if type(value) is list else value for name, value in values.items()}
    return Sampling(**fields)


_DEFAULT = Preset(
    NetworkConfig(motion=True, width=96, heads=2, feed_forward_width=192, encoder_blocks=2, decoder_blocks=2),
    Sampling(
        max_points=128,
        max_visible=64,
        points_per_sample=128,
        fixed_interval_share=0.92,
        intervals_s=(1, 1, 1, 2, 3, 3, 3, 3, 3, 5, 8, 15, 30),
        mask_shares=(0.33, 0.02, 0.27, 0.38),
        mask_ratio=(0.15, 0.7),
        block_points=(5, 25),
        last_points=(3, 8),
        n_targets=8,
        augmented_share=0.5,
    ),
    TrainingConfig(learning_rate=4e-3, weight_decay=0.05),
)

PRESETS = {
    "default": _DEFAULT,
    "paper": Preset(
        NetworkConfig(motion=False, width=128, heads=4, feed_forward_width=512, encoder_blocks=8, decoder_blocks=4),
        Sampling(),
        TrainingConfig(batch_size=128, weight_decay=0.0, muon=False),
    ),
    "tiny": Preset(
        replace(_DEFAULT.network, width=32, feed_forward_width=64, encoder_blocks=1, decoder_blocks=1),
        _DEFAULT.sampling,
        replace(_DEFAULT.training, steps=200, batch_size=64, validate_every=50),
    ),
}
