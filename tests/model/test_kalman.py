import numpy as np
import pytest
from scipy.linalg import expm

from worldtrace.model import baselines
from worldtrace.model.kalman import Kalman


def posterior_mean(kalman, place, seconds, at):
    """The same model as one Gaussian over all times, with transitions from Van Loan's matrix exponential."""
    drift = np.array([[0, 1, 0], [0, -1 / kalman.velocity_memory_s, 1], [0, 0, -1 / kalman.acceleration_memory_s]])
    jolts = np.diag([0, 0, 2 / kalman.acceleration_memory_s])
    times = np.concatenate([seconds, at])

    def covariance(early, late):
        step = expm(np.block([[-drift, jolts], [np.zeros((3, 3)), drift.T]]) * 0.25)
        move, state = step[3:, 3:].T, np.diag([kalman.noise_m**2, 900, 1])
        for _ in range(round(early * 4)):
            state = move @ state @ move.T + move @ step[:3, 3:]
        return (expm(drift * (late - early)) @ state)[0, 0]

    joint = np.array([[covariance(*sorted((a, b))) for b in times] for a in times])
    n = len(seconds)
    weights = np.linalg.solve(joint[1:n, 1:n] + kalman.noise_m**2 * np.eye(n - 1), place[1:] - place[0])
    return place[0] + joint[n:, 1:n] @ weights


@pytest.mark.parametrize("kalman", [Kalman(), Kalman(5.0, 1000.0, 0.5), Kalman(0.1, 3.0, 20.0)])
def test_the_smoother_gives_the_exact_posterior(kalman):
    seconds, at = np.array([0, 1, 4, 5, 17, 20.0]), np.array([0.5, 4, 11, 19.75, 30])
    place = np.cumsum(np.random.default_rng(0).normal(10, 8, 12).view(complex))
    expected = posterior_mean(kalman, place, seconds, at)
    np.testing.assert_allclose(baselines.kalman(kalman, place, seconds, at), expected, atol=1e-4)


@pytest.mark.parametrize("method", [baselines.linear, baselines.pchip, baselines.spline, baselines.constant_velocity])
def test_steady_motion_is_followed_exactly(method):
    seconds, at = np.array([0, 2, 7, 8.0]), np.array([3, 7.5, 20])
    np.testing.assert_allclose(method(seconds * (3 + 4j), seconds, at), at * (3 + 4j))


def test_tuning_finds_the_noise():
    rng, seconds = np.random.default_rng(0), np.arange(400.0)
    place = 10 * seconds + rng.normal(0, 8, 800).view(complex)

    def error(method):
        return abs(method(place[::2].copy(), seconds[::2].copy(), seconds[1::2].copy()) - place[1::2]).mean()

    tuned = baselines.tune_kalman(error)
    assert tuned.noise_m > 5
    assert error(lambda *problem: baselines.kalman(tuned, *problem)) < 0.9 * error(baselines.spline)
