"""The two forms of BERT4Traj."""

from dataclasses import dataclass

from worldtrace.model.config import TrainingConfig

CONTEXTS = ("demographics", "anchors", "date", "history")  # each may be withheld
BASELINES = ("usual_place", "nearest_in_time", "markov", "knn", "rnn", "lstm")


@dataclass(frozen=True)
class NetworkConfig:
    n_candidates: int  # 0 is the paper's form: absolute positions, and a softmax over the places of training
    width: int
    heads: int
    blocks: int
    dropout: float
    space_scales: int
    space_width: int  # of Space2Vec's hidden layer


@dataclass(frozen=True)
class Preset:
    network: NetworkConfig
    training: TrainingConfig  # its steps are the most; its batch size is in visits, and becomes one in days
    epochs: int


PRESETS = {
    "default": Preset(
        NetworkConfig(n_candidates=24, width=48, heads=2, blocks=2, dropout=0.1, space_scales=8, space_width=32),
        TrainingConfig(steps=2000, batch_size=768, learning_rate=3e-3, weight_decay=0.1, validate_every=200),
        epochs=30,
    ),
    "paper": Preset(
        NetworkConfig(n_candidates=0, width=64, heads=4, blocks=2, dropout=0.1, space_scales=32, space_width=512),
        TrainingConfig(steps=3000, batch_size=768, learning_rate=3e-3, muon=False, validate_every=200, patience=4),
        epochs=100,
    ),
}
