"""A small network that shares a gap's time out along its route, and then decides how far to trust the road."""

import torch
from torch import Tensor, nn

from worldtrace.model.layers import NeighbourBlock
from worldtrace.model.road_recovery.gaps import N_CELL_FEATURES, N_CELLS, N_GAP_FEATURES, Gaps

KIND = "road recovery"
_N_TIME_FEATURES = 14
_N_CHOICES = 10


def _along(values: Tensor, gap: Tensor, share: Tensor) -> Tensor:
    """Interpolates each gap's evenly spaced rows of `values`."""
    n_rows = values.shape[1]
    position = share.clamp(0, 1) * (n_rows - 1)
    index = position.long().clamp(max=n_rows - 2)
    rows, first = values.flatten(0, 1), gap * n_rows + index
    return torch.lerp(rows.index_select(0, first), rows.index_select(0, first + 1), (position - index)[:, None])


def _reached(time_shares: Tensor, time_share: Tensor) -> Tensor:
    """The share of the route that is behind, when each cell takes its share of the time."""
    entered = time_shares.cumsum(1) - time_shares
    return ((time_share[:, None] - entered) / (time_shares + 1e-6)).clamp(0, 1).mean(1)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 1e-4).sqrt()


def _left(line: Tensor, gap: Tensor, share: Tensor) -> Tensor:
    """A metre to the left of the route."""
    ahead = _along(line, gap, share + 0.02) - _along(line, gap, share - 0.02)
    return torch.stack([-ahead[:, 1], ahead[:, 0]], -1) / _length(ahead)[:, None]


class RoadNet(nn.Module):
    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.read_gap = nn.Sequential(nn.Linear(N_GAP_FEATURES, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.read_cell = nn.Linear(N_CELL_FEATURES, width)
        self.blocks = nn.ModuleList(NeighbourBlock(width, reach) for reach in (1, 2, 5))
        self.pace = nn.Linear(width, 1)
        self.choose = nn.Sequential(
            nn.Linear(3 * width + _N_TIME_FEATURES, 2 * width), nn.GELU(), nn.Linear(2 * width, _N_CHOICES)
        )
        for weight in (*self.pace.parameters(), *self.choose[-1].parameters()):
            nn.init.zeros_(weight)

    def forward(self, gaps: Gaps) -> tuple[Tensor, Tensor]:
        """The place at each time, and the share of the route that is behind it."""
        about = self.read_gap(gaps.features)
        cells = self.read_cell(gaps.cells) + about[:, None]
        for block in self.blocks:
            cells = block(cells)
        gap, time_share = gaps.gap, gaps.time_share
        time_shares = self.pace(cells)[..., 0].softmax(1).index_select(0, gap)
        paced = _reached(time_shares, time_share)

        length_m, duration_s = gaps.length_m[gap].clamp(min=1), gaps.duration_s[gap]
        reach_s = duration_s * time_share * (1 - time_share)
        scale_m = 1 + 0.5 * reach_s.clamp(max=60) ** 1.3
        rivals = torch.stack([gaps.straight_share, gaps.free_share, time_share], -1) - paced[:, None]
        disagreements_m = torch.cat([rivals * length_m[:, None], self._misses_m(gaps, paced)], -1)
        around = [_reached(time_shares, time_share + step) - paced for step in (-0.1, 0.1)]
        features = [
            (disagreements_m / scale_m[:, None]).asinh(),
            4 * torch.stack([*rivals.unbind(-1), *around], -1),
            torch.stack(
                [2 * time_share - 1, 2 * paced - 1, reach_s.log1p() - 1.5, (length_m / N_CELLS).log1p() - 2], -1
            ),
            _along(cells, gap, paced),
            torch.cat([cells.mean(1), about], -1).index_select(0, gap),
        ]
        choice = self.choose(torch.cat(features, -1))

        share = paced + ((choice[:, :3] + choice.new_tensor([0.4, 0.2, 0])) * rivals).sum(-1)
        share = share + choice[:, 3] * scale_m / length_m
        # When unsure of the progress, the inside of a bend is nearer on average than any point of the road.
        spread = (choice[:, 4] - 0.5).sigmoid() * 2 * scale_m / length_m
        on_road = sum(_along(gaps.line, gap, share + side * spread) for side in (-1, 0, 1)) / 3
        # A fix's offset from the road is partly the receiver's drift, and partly a lane, which turns with the road.
        nearness = torch.stack([1 - time_share, time_share], -1) / 2
        drift = ((choice[:, 5:7] + nearness)[..., None] * gaps.end_offsets[gap]).sum(1)
        end_lefts = torch.stack([_left(gaps.line, gap, torch.full_like(share, end)) for end in (0, 1)], 1)
        lane_m = ((choice[:, 8:10] + nearness) * (gaps.end_offsets[gap] * end_lefts).sum(-1)).sum(1, keepdim=True)
        beside = drift + lane_m * _left(gaps.line, gap, share.detach())
        trust = (choice[:, 7] + 1.5).sigmoid() * -(-2 * reach_s).expm1()
        return torch.lerp(gaps.free_place, on_road + beside, trust[:, None]), share

    @staticmethod
    def _misses_m(gaps: Gaps, paced: Tensor) -> Tensor:
        """How far the answer without the map lies from the route, and from the paced place on it."""
        places = torch.stack([_along(gaps.line, gaps.gap, share) for share in (gaps.free_share, paced)], 1)
        return _length(places - gaps.free_place[:, None])


def road_loss(network: nn.Module, gaps: Gaps) -> Tensor:
    """The mean distance, with long gaps counting less for each metre."""
    return (_length(network(gaps)[0] - gaps.target) / (2 + gaps.duration_s[gaps.gap] / 3)).mean()
