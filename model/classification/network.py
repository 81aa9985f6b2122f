"""A backbone that gives a vector for each token, then the paper's adapter: a layer, pooling, and more layers."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldtrace.model import motion
from worldtrace.model.batches import Batch
from worldtrace.model.classification.crops import Crops
from worldtrace.model.config import NetworkConfig
from worldtrace.model.network import UniTraj

RECURRENT = {"gru": nn.GRU, "lstm": nn.LSTM}
_WIDTH = 96
_DROPOUT = 0.2
_LABEL_SMOOTHING = 0.05


class Encoder(nn.Module):
    """UniTraj without its decoder."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.unitraj = UniTraj(replace(config, decoder_blocks=0))
        self.width, self.use_motion = config.width, config.motion
        for name, weight in self.unitraj.named_parameters():
            weight.requires_grad_(not name.startswith(("head.", "tokenizer.hidden.", "tokenizer.mask")))

    def forward(self, crops: Crops) -> Tensor:
        return self.unitraj.encode(cast(Batch, crops))


class Recurrent(nn.Module):
    """A baseline: two layers of a GRU or an LSTM, on the same tokens as the default encoder."""

    width, use_motion = _WIDTH, True

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.layers = RECURRENT[kind](motion.N_VISIBLE_FEATURES, _WIDTH, num_layers=2, batch_first=True)

    def forward(self, crops: Crops) -> Tensor:
        return self.layers(crops.visible)[0]


class ClassifierNetwork(nn.Module):
    def __init__(self, backbone: Encoder | Recurrent, n_classes: int) -> None:
        super().__init__()
        self.backbone, self.use_motion = backbone, backbone.use_motion
        self.adapter = nn.Sequential(nn.Linear(backbone.width, _WIDTH), nn.ReLU())
        self.head = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Linear(2 * _WIDTH + 1, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, n_classes)
        )

    def forward(self, crops: Crops) -> Tensor:
        """Logits for each window. The mean says what is usual in it, and the maximum what happened once."""
        tokens = self.adapter(self.backbone(crops)) * crops.is_visible[..., None]
        duration_s = crops.visible_position.amax(1, keepdim=True)
        mean = tokens.float().sum(1) / crops.is_visible.sum(1, keepdim=True)
        return self.head(torch.cat([mean, tokens.amax(1), (duration_s / 300 + 0.01).log()], 1)).float()


def classification_loss(network: nn.Module, crops: Crops) -> Tensor:
    return functional.cross_entropy(network(crops), crops.target, label_smoothing=_LABEL_SMOOTHING)
