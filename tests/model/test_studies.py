import sys

import numpy as np
import pytest

from benchmarks.studies import __main__ as studies
from benchmarks.studies import data, rivals
from benchmarks.studies.runs import STUDIES
from worldtrace.model import baselines
from worldtrace.model.evaluation import Protocol, make_cases
from worldtrace.model.inference import Model
from worldtrace.model.kalman import Kalman
from worldtrace.model.tracks import Tracks


@pytest.mark.parametrize("network", [rivals.Transformer, rivals.Recurrent])
def test_a_learned_baseline_starts_as_linear_interpolation(drives, network):
    cases = make_cases(Tracks.of(drives[:8]), Protocol("recovery"))
    untrained = Model(network(STUDIES["learned baselines"]["GRU"].network), 64, "cpu")
    np.testing.assert_allclose(cases.errors_of_model(untrained), cases.errors_of_baseline(baselines.linear), atol=0.05)


def test_a_study_draws_its_plot_and_is_not_run_twice(drive_lake, tmp_path, monkeypatch, capsys):
    for module in (studies, data):
        monkeypatch.setattr(module, "set_lake", lambda work, name: drive_lake)
    monkeypatch.setattr(studies, "SETS", ("town",))
    monkeypatch.setattr(studies, "tuned_kalman", lambda tracks, protocol: Kalman())
    monkeypatch.setattr(sys, "argv", ["studies", f"--work={tmp_path}", "--steps=2", "--studies", "quality"])
    studies.main()
    table = capsys.readouterr().out
    assert "| curated |" in table
    assert (tmp_path / "studies.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr(studies, "fit", None)
    studies.main()
    assert capsys.readouterr().out == table
