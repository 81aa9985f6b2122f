import json

import numpy as np
import pytest

from benchmarks.models.drives import append_to_lake
from worldtrace.cli import main
from worldtrace.model.evaluation import Protocol, make_cases, summarize
from worldtrace.model.tracks import Tracks


def cases_of(protocol, n_points=1080):
    seconds = np.arange(n_points, dtype=float)
    cases = make_cases(Tracks.of([(seconds / 1e4, 0 * seconds, seconds)]), protocol)
    return [(cases.visible.track(index)[2], cases.hidden.track(index)[2]) for index in range(len(cases.source))]


def test_recovery_hides_half_the_points_at_3_s():
    cases = cases_of(Protocol("recovery"))
    assert [(len(visible), len(hidden)) for visible, hidden in cases] == [(60, 60)] * 3
    np.testing.assert_array_equal(np.sort(cases, axis=None), np.arange(0, 1080, 3))


def test_prediction_hides_the_last_five_points():
    for visible, hidden in cases_of(Protocol("prediction")) + cases_of(Protocol("prediction", rolling=True)):
        np.testing.assert_array_equal(hidden - visible[-1], [3, 6, 9, 12, 15])


def test_gaps_last_30_to_60_s_at_the_datas_own_rate():
    [(visible, hidden)] = cases_of(Protocol("recovery", interval_s=0, gaps=True))
    gaps = np.diff(visible)[np.diff(visible) > 1]
    assert len(visible) + len(hidden) == 1080
    assert len(gaps) > 6
    assert 30 <= gaps.min() < gaps.max() <= 62


def test_intervals_count_groups_and_not_their_points():
    errors = np.random.default_rng(0).normal(10, 1, 400)
    scores = summarize({"method": errors.repeat(50)}, np.arange(400).repeat(50))["method"]
    assert (scores["mae"], scores["rmse"]) == pytest.approx((errors.mean(), np.sqrt(np.mean(errors**2))))
    assert scores["mae_high"] - scores["mae_low"] == pytest.approx(2 * 1.96 / 20, rel=0.15)


@pytest.mark.parametrize("task", [["recovery"], ["recovery", "--gaps", "--interval=0"], ["prediction", "--rolling"]])
def test_the_bundled_model_beats_every_baseline_on_a_simulated_town(drive_lake, capsys, task):
    main(["evaluate", *task, "--lake", str(drive_lake), "--format=json"])
    captured = capsys.readouterr()
    mae = {method: scores["mae"] for method, scores in json.loads(captured.out).items()}
    assert "tuned outside the test split" in captured.err
    assert mae.pop("unitraj") < 0.95 * min(mae.values())
    assert mae["kalman"] < 1.02 * min(mae.values())


def test_a_lake_with_nothing_to_score_says_so(tmp_path, drives):
    append_to_lake(tmp_path, {"train": [[values[:20] for values in drives[1]]]})
    with pytest.raises(SystemExit, match="--split all"):
        main(["evaluate", "recovery", "--lake", str(tmp_path)])
    with pytest.raises(SystemExit, match="nothing to score"):
        main(["evaluate", "recovery", "--lake", str(tmp_path), "--split=all"])
