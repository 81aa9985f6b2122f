import numpy as np
import pytest

import worldtrace
from benchmarks.models.search import degraded, first_share
from benchmarks.models.search_anomalies import block_detour, jump, with_faults
from tests.classification.journeys import journey
from worldtrace.model.embedding.anomaly import anomalies
from worldtrace.model.embedding.neighbours import BeatenWays
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.geo import wrap_degrees
from worldtrace.schemas.embeddings import ANOMALY_KINDS
from worldtrace.schemas.errors import UserError


@pytest.fixture(scope="module")
def model():
    return worldtrace.load_model(device="cpu")


@pytest.fixture(scope="module")
def tracks():
    made = (journey(("bus", "car")[seed % 2], seed) for seed in range(100))
    return Tracks.of((track.lon, track.lat, track.seconds) for track in made)


def test_a_thinned_and_noisy_copy_finds_its_original(model, tracks):
    copies = degraded(tracks, 15, np.random.default_rng(0))
    assert first_share(model.embed_tracks(copies), model.embed_tracks(tracks)) == 1


def test_the_route_says_where_and_the_motion_does_not(model, tracks):
    lon, lat, seconds = tracks.track(0)

    def similarity(east_degrees, by):
        return model.embed(lon, lat, seconds, by) @ model.embed(wrap_degrees(lon + east_degrees), lat, seconds, by)

    by_distance = [similarity(degrees, "route") for degrees in (0, 0.0005, 0.005, 0.05, 50)]
    assert by_distance == sorted(by_distance, reverse=True)
    assert by_distance[0] == pytest.approx(1, abs=1e-5)
    assert by_distance[-1] < 0.3
    assert similarity(180 - lon.mean(), "motion") == pytest.approx(1, abs=1e-5)  # across the antimeridian


def test_results_do_not_depend_on_the_batch(model, tracks):
    vectors, scores = model.embed_tracks(tracks), anomalies(tracks, model.locate).score
    assert model.embed_tracks(Tracks.of([])).shape == (0, vectors.shape[1])
    for index in (0, 41, 99):
        np.testing.assert_allclose(model.embed(*tracks.track(index)), vectors[index], atol=1e-4)
        assert model.anomaly(*tracks.track(index)) == pytest.approx(scores[index], abs=1e-3)


@pytest.mark.parametrize(
    ("lon", "lat", "seconds"),
    [
        ([9, 9, 9], [50, 50, 50], [0, 1, 2]),
        ([9, 9.00001, 9.00002], [50, 50, 50], [0, 0.1, 0.2]),
        ([9, 120, -70], [50, -30, 90], [0, 1e6, 1e9]),
    ],
)
def test_odd_tracks_get_finite_answers(model, lon, lat, seconds):
    assert np.linalg.norm(model.embed(lon, lat, seconds)) == pytest.approx(1, abs=1e-5)
    assert 0 <= model.anomaly(lon, lat, seconds) < np.inf


@pytest.mark.parametrize(("fault", "kind"), [(jump, "jump"), (block_detour, "detour")])
def test_faults_score_above_ordinary_driving_and_are_named(model, tracks, fault, kind):
    plain, faulty = (anomalies(some, model.locate) for some in (tracks, with_faults(tracks, fault, 100)[1]))
    assert plain.score.max() < min(1, np.quantile(faulty.score, 0.1))
    assert np.mean(faulty.kind == ANOMALY_KINDS.index(kind)) > 0.8


def test_only_the_trip_that_leaves_the_others_way_strays(tracks):
    usual = tracks.track(1)
    same_way = Tracks.of([usual] * 5 + [block_detour(usual, np.random.default_rng(0))])
    ways = BeatenWays([same_way, elsewhere := tracks.take(np.array([3]))])
    *others, odd = ways.straying(same_way)
    assert odd > 0.5 > 0.1 > max(others)
    assert ways.straying(elsewhere) == 0


def test_a_jump_is_timed(model, tracks):
    lon, lat, seconds = tracks.track(1)
    assert (
        anomalies(Tracks.of([(lon, lat + 0.002 * (seconds >= seconds[200]), seconds)]), model.locate).seconds
        == seconds[200]
    )


def test_mistakes_are_named(model):
    with pytest.raises(UserError, match="needs 3 or more fixes"):
        model.anomaly([9, 9.001], [50, 50], [0, 5])
    with pytest.raises(UserError, match="no part 'shape'"):
        model.embed([9, 9.001], [50, 50], [0, 5], by="shape")
