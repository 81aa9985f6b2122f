from dataclasses import replace

import numpy as np
import pytest
import torch

from worldtrace.model.batches import make_batch
from worldtrace.model.config import PRESETS
from worldtrace.model.network import UniTraj
from worldtrace.model.sampling import draw_samples
from worldtrace.model.tracks import Tracks
from worldtrace.model.windows import cut_windows
from worldtrace.pipelines.arrays import ranges


@pytest.fixture(params=["default", "paper"])
def preset(request):
    return PRESETS[request.param]


@pytest.fixture
def network(preset):
    torch.manual_seed(0)
    network = UniTraj(preset.network)
    torch.nn.init.normal_(network.head.weight, std=0.01)  # it starts at zero, which would hide everything
    return network.requires_grad_(False)


@pytest.fixture
def drawn(drives, preset):
    tracks = Tracks.of([*drives[:5], [values[:9] for values in drives[5]]])
    return tracks, draw_samples(tracks, np.arange(6), preset.sampling, 1)[0]


def batch_of(network, tracks, selection):
    return make_batch(cut_windows(tracks, selection), network.config.motion)[0]


def test_the_paper_preset_has_the_papers_size():
    network = UniTraj(PRESETS["paper"].network)
    assert (len(network.encoder), len(network.decoder)) == (8, 4)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6, 2) == 2.38


def test_padding_cannot_affect_the_output(network, drawn):
    tracks, selection = drawn
    batch = batch_of(network, tracks, selection)
    assert not batch.is_visible.all()
    assert not batch.is_hidden.all()
    batch.visible[~batch.is_visible] = batch.hidden[~batch.is_hidden] = 77.0
    together, embedded = network(batch), network.embed(batch)
    for row, n_hidden in enumerate(selection.n_hidden):
        alone = batch_of(network, tracks, selection.take(np.array([row])))
        torch.testing.assert_close(network(alone)[0], together[row, :n_hidden], atol=0.02, rtol=1e-4)
        torch.testing.assert_close(network.embed(alone)[0], embedded[row], atol=1e-4, rtol=1e-4)


def test_hidden_positions_cannot_affect_the_output_and_visible_ones_do(network, drawn):
    tracks, selection = drawn

    def moved(starts, counts):
        lat = tracks.lat.copy()
        lat[selection.points[ranges(starts, counts)]] += 0.01
        windows = cut_windows(tracks._replace(lat=lat), selection)
        batch, estimates = make_batch(windows, network.config.motion)
        return (estimates + torch.view_as_complex(network(batch)).numpy())[batch.is_hidden]

    before = moved(selection.starts, 0 * selection.n_hidden)
    assert (moved(selection.starts + selection.n_visible, selection.n_hidden) == before).all()
    assert (moved(selection.starts + 1, np.ones_like(selection.starts)) != before).mean() > 0.9


def test_the_compiled_network_is_one_graph_with_the_same_output(drawn, preset):
    network = UniTraj(replace(preset.network, encoder_blocks=1, decoder_blocks=1)).requires_grad_(False)
    torch.nn.init.normal_(network.head.weight, std=0.01)
    batch = batch_of(network, *drawn)
    compiled = torch.compile(network, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(batch), network(batch), atol=1e-2, rtol=1e-3)
