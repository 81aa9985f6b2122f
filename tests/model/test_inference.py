import json
import shutil

import numpy as np
import pytest

import worldtrace
from worldtrace.model.checkpoint import BUNDLED
from worldtrace.model.plane import from_plane, to_plane
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.geo import METRES_PER_DEGREE, distance_m
from worldtrace.schemas.errors import UserError

AT = np.array([-6, 10.5, 44, 91, 101, 110])


@pytest.fixture
def track(drives):
    return tuple(np.delete(values[:100:3], range(12, 20)) for values in drives[1])  # with an outage round 44 s


def test_the_bundled_weights_are_small_and_name_no_local_path():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 10e6
    assert "/" not in json.loads((BUNDLED / "config.json").read_text())["data"]["source"]


@pytest.mark.parametrize("origin", [(179.999, -17.0), (-70.0, 78.0), (10.0, 89.999), (0.0, 0.0)])
@pytest.mark.parametrize("turn", [1j, np.exp(2j)])
def test_answers_are_the_same_at_any_place_heading_and_mirror(model, track, origin, turn):
    lon, lat, seconds = track

    def moved(x, y):
        east_m, north_m = to_plane(x, y, lon[0], lat[0])
        place = (east_m - 1j * north_m) * turn
        return from_plane(place.real, place.imag, *origin)

    expected = moved(*model.recover(lon, lat, seconds, at=AT))
    found = model.recover(*moved(lon, lat), seconds + 1.7e9, at=AT + 1.7e9)
    assert distance_m(*found, *expected).max() < 0.05


def test_an_answer_does_not_depend_on_what_else_is_asked(model, drives):
    tracks, at = Tracks.of(drives[:3]), np.arange(-10, 600, 0.7)
    lon, lat = model.locate(tracks, np.tile(at[::-1], 3), np.arange(4) * len(at))
    for index in range(3):
        rows = index * len(at) + len(at) - 1 - np.arange(0, len(at), 50)
        assert distance_m(*model.recover(*drives[index], at=at[::50]), lon[rows], lat[rows]).max() < 0.01


def test_fixes_come_back_unchanged(model, track):
    np.testing.assert_array_equal(model.recover(*track, at=track[2]), track[:2])


@pytest.mark.parametrize(
    ("speed_mps", "step_s", "n"),
    [
        (0, 5, 30),
        (1.4, 5, 50),
        (15, 0.1, 2000),
        (30, 1, 20_000),
        (15, 60, 20),
        (250, 10, 50),
        (10, 3600, 9),
        (12, 3, 2),
    ],
)
def test_steady_travel_is_followed_at_any_speed_rate_and_length(model, speed_mps, step_s, n):
    seconds = np.arange(n) * step_s
    seconds = seconds[(seconds <= seconds[-1] / 2) | (seconds > seconds[-1] / 2 + 2) | (n == 2)]
    at = np.concatenate([seconds[:-1] + np.diff(seconds) / 2, [seconds[-1] + max(step_s, 3)]])
    lon, lat = model.recover(seconds * speed_mps / METRES_PER_DEGREE, 0 * seconds, seconds, at=at)
    missed_m = distance_m(lon, lat, at * speed_mps / METRES_PER_DEGREE, 0)
    assert missed_m.max() <= 0.01 + 0.2 * speed_mps * max(step_s, 3)
    assert np.median(missed_m[:-1]) <= 0.01 + 0.05 * speed_mps * step_s


def test_disorder_repeats_missing_values_and_dates_change_nothing(model, track):
    order = np.random.default_rng(0).integers(len(track[0]), size=1000)
    lon, lat, seconds = (np.append(values[order], np.nan) for values in track)
    start = np.datetime64("2024-05-01T08:00")
    times, at = (start + (values * 1000).astype("timedelta64[ms]") for values in (seconds, AT))
    expected = model.recover(*track, at=AT)
    np.testing.assert_allclose(model.recover(lon.tolist(), lat, times, at=at), expected, atol=1e-8, rtol=0)


def test_results_have_the_shape_of_the_times(model, track):
    assert [model.recover(*track, at=at)[0].shape for at in (4, [], [[1, 2]])] == [(), (0,), (1, 2)]
    np.testing.assert_array_equal(model.predict(*track, at=[102, 105]), model.recover(*track, at=[102, 105]))


def test_an_embedding_tells_a_noisy_copy_from_other_drives(model, drives):
    vectors = model.embed_tracks(Tracks.of(drives[:20]))
    for index, (lon, lat, seconds) in enumerate(drives[:5]):
        np.testing.assert_allclose(model.embed(lon, lat, seconds), vectors[index], atol=1e-4)
        copy = model.embed(lon + np.random.default_rng(0).normal(0, 3e-7, len(lon)), lat, seconds)
        assert np.linalg.norm(vectors - copy, axis=1).argmin() == index


@pytest.mark.parametrize(
    ("lon", "lat", "seconds", "at", "message"),
    [
        ([1], [2], [0], [1], "2 or more fixes"),
        ([1, 1], [2, 2], [5, 5], [6], "2 or more fixes"),
        ([1, 2], [2], [0, 1], [1], "one length"),
        ([40, 40], [116, 116], [0, 1], [2], "swapped"),
        (["a", "b"], [2, 2], [0, 1], [2], "lon must hold numbers"),
        ([1, 1], [2, 2], [0, 1], [np.nan], "missing or infinite"),
        ([1, 1], [2, 2], np.array([0, 1], "datetime64[s]"), [2], "both be dates"),
        ([1, 1], [2, 2], [100, 101], [3], "after the last fix"),
    ],
)
def test_bad_input_is_named(model, lon, lat, seconds, at, message):
    with pytest.raises(UserError, match=message):
        model.predict(lon, lat, seconds, at=at)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("config.json", b'"format_version": 1', b'"format_version": 2', "upgrade"),
        ("config.json", b'"unitraj"', b'"bert4traj"', "holds a bert4traj model"),
        ("config.json", b'"width": ', b'"width": 1', "does not fit"),
        ("config.json", b"{", b"", "damaged"),
        ("model.safetensors", b"{", b"", "damaged"),
    ],
)
def test_a_wrong_checkpoint_is_refused(tmp_path, name, old, new, message):
    folder = shutil.copytree(BUNDLED, tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes().replace(old, new, 1))
    with pytest.raises(UserError, match=message):
        worldtrace.load_model(folder)
