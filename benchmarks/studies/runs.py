"""Which models are trained, and for which study."""

from typing import Any, NamedTuple

from benchmarks.studies.data import Mix
from worldtrace.model.config import PRESETS, NetworkConfig, Sampling

_PAPER = Sampling()
# Our network with the paper's shares of resamplings and masks, so that each ablation removes what the paper's does.
SAMPLING = PRESETS["default"].sampling._replace(
    fixed_interval_share=_PAPER.fixed_interval_share,
    intervals_s=_PAPER.intervals_s,
    mask_shares=_PAPER.mask_shares,
    mask_ratio=_PAPER.mask_ratio,
    augmented_share=0.0,
)
_COMPARED_FIXES = 70_000  # about what the smaller side of each comparison has


class Run(NamedTuple):
    kind: str = "unitraj"  # or "transformer" or "gru"
    sampling: Sampling = SAMPLING
    blocks: int = 2  # of the encoder
    mix: Mix = Mix()
    batch_size: int = 128
    seed: int = 0

    @property
    def network(self) -> NetworkConfig:
        is_unitraj = self.kind == "unitraj"
        return NetworkConfig(is_unitraj, 64, 2, 128, self.blocks, 2 * is_unitraj)


def _sampled(**changes: Any) -> Run:
    return Run(sampling=SAMPLING._replace(**changes))


def _without_mask(kind: int) -> Run:
    return _sampled(mask_shares=tuple(share * (index != kind) for index, share in enumerate(SAMPLING.mask_shares)))


def _rival(kind: str) -> Run:
    """It has a token for every point and is scored on all hidden ones, so a smaller batch has about as many targets."""
    return Run(kind, SAMPLING._replace(n_targets=0), batch_size=32)


BASE = Run()
STUDIES: dict[str, dict[str, Run]] = {
    "seed": {f"seed {seed}": Run(seed=seed) for seed in range(3)},
    "learned baselines": {"UniTraj": BASE, "Transformer": _rival("transformer"), "GRU": _rival("gru")},
    "resampling": {
        "both": BASE,
        "no dynamic": _sampled(fixed_interval_share=1.0),
        "no fixed interval": _sampled(fixed_interval_share=0.0),
    },
    "masks": {"all four": BASE}
    | {f"no {name}": _without_mask(kind) for kind, name in enumerate(("random", "key points", "block", "last"))},
    "mask ratio": {f"{ratio:.0%}": _sampled(mask_ratio=(ratio, ratio)) for ratio in (0.1, 0.25, 0.5, 0.75)},
    "encoder blocks": {str(blocks): Run(blocks=blocks) for blocks in (1, 2, 4, 8)},
    "training fixes": {f"{n_fixes:,}": Run(mix=Mix(n_fixes=n_fixes)) for n_fixes in (7_000, 70_000, 250_000)}
    | {"all": BASE},
    "quality": {
        "any": Run(mix=Mix(n_fixes=_COMPARED_FIXES)),
        "curated": Run(mix=Mix(n_fixes=_COMPARED_FIXES, only_curated=True)),
    },
    "regions": {
        "four sets": Run(mix=Mix(n_fixes=_COMPARED_FIXES, evenly=True)),
        "GeoLife alone": Run(mix=Mix(("geolife",), _COMPARED_FIXES)),
        "Chicago alone": Run(mix=Mix(("chicago",), _COMPARED_FIXES)),
    },
}
