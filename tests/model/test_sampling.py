import numpy as np
import pytest
import shapely

from worldtrace.model.config import PRESETS, Sampling
from worldtrace.model.plane import to_plane
from worldtrace.model.sampling import BLOCK, KEY_POINTS, LAST, RANDOM, draw_samples, keep_ratio, key_points
from worldtrace.model.tracks import Tracks


def samples(tracks, sampling, n_each=1):
    """For each sample: its track, its mask's kind, and its visible and hidden points."""
    indices = np.arange(tracks.n_tracks).repeat(n_each)
    (points, *shapes), kinds = draw_samples(tracks, indices, sampling, 0)
    for index, kind, start, n_visible, n_hidden in zip(indices, kinds, *shapes, strict=True):
        yield index, kind, points[start : start + n_visible], points[start + n_visible : start + n_visible + n_hidden]


def straight(seconds):
    seconds = np.asarray(seconds, float)
    return seconds * 1e-4, np.zeros(len(seconds)), seconds


def test_the_keep_ratio_is_equation_9():
    ratios = [keep_ratio(n, Sampling()) for n in (10, 36, 100, 600, 5000)]
    assert ratios == pytest.approx([1, 1, 1 - 0.65 * np.log(65) / np.log(565), 0.35, 0.35])


@pytest.mark.parametrize(("n_points", "n_kept"), [(30, 30), (100, 57), (400, 158), (5000, 200)])
def test_resampling_keeps_that_ratio(n_points, n_kept):
    drawn = samples(Tracks.of([straight(range(n_points))]), Sampling(fixed_interval_share=0.0), 20)
    assert {len(visible) + len(hidden) for _, _, visible, hidden in drawn} == {n_kept}


def test_a_fixed_interval_is_consistent_within_a_sample():
    drawn = samples(Tracks.of([straight(range(900))]), Sampling(fixed_interval_share=1.0), 300)
    intervals = {tuple(np.unique(np.diff(np.union1d(visible, hidden)))) for _, _, visible, hidden in drawn}
    assert intervals == {(interval,) for interval in range(3, 16)}


def test_the_four_masks_have_their_shares_and_shapes(drives):
    tracks, kinds = Tracks.of(drives), []
    for _, kind, visible, hidden in samples(tracks, Sampling(), 40):
        kinds.append(kind)
        kept = np.union1d(visible, hidden)
        if kind in (RANDOM, KEY_POINTS):
            assert len(hidden) == len(kept) // 2
        if kind == KEY_POINTS:
            keys = kept[key_points(tracks, kept, 11.0)]
            assert np.isin(keys, hidden).sum() == min(len(keys), len(hidden))
        if kind == BLOCK:
            assert 5 <= len(hidden) <= 14
            assert not ((visible > hidden[0]) & (visible < hidden[-1])).any()
            assert visible[-1] > hidden[-1]
        if kind == LAST:
            assert 3 <= len(hidden) <= 7
            assert visible[-1] < hidden[0]
    assert np.bincount(kinds) / len(kinds) == pytest.approx([0.70, 0.15, 0.05, 0.10], abs=0.02)


def test_key_points_are_those_of_douglas_peucker(drives):
    for lon, lat, seconds in drives[:10]:
        line = np.column_stack(to_plane(lon, lat, lon[0], lat[0]))
        expected = shapely.LineString(line).simplify(11.0, preserve_topology=False).coords[1:-1]
        is_key = key_points(Tracks.of([(lon, lat, seconds)]), np.arange(len(lon)), 11.0)
        np.testing.assert_allclose(line[is_key], expected)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_every_track_gives_sound_samples(preset):
    rng, sampling = np.random.default_rng(0), PRESETS[preset].sampling
    lengths = [*range(4, 40), 130, 700, 3000]
    tracks = Tracks.of(
        straight(np.cumsum(rng.choice(steps, n))) for n in lengths for steps in ([1], [15], [1, 2, 3600])
    )
    for index, _, visible, hidden in samples(tracks, sampling, 40):
        assert 2 <= len(visible) <= sampling.max_visible
        assert (np.diff(visible) > 0).all()
        assert len(hidden) == len(np.setdiff1d(hidden, visible)) > 0
        assert tracks.offsets[index] <= visible[0] < hidden.min()
        assert max(visible[-1], hidden.max()) < tracks.offsets[index + 1]
