"""Ways in which map matchers are known to fail, each with the right route."""

import numpy as np
import pytest

from tests.matching.scenes import Scene, drive, routes
from worldtrace.pipelines.geo import distance_m

ONE_WAY = {"oneway": "yes"}
seeds = pytest.mark.parametrize("seed", range(4))


def straight_road(folder, length_m=2000, **options):
    nodes = {i + 1: (100 * i, 0) for i in range(length_m // 100 + 1)}
    return Scene(folder, nodes, {1: list(nodes)}, **options)


def block(folder, top_tags=None, turns=(), **settings):
    """A street from 1 to 4, with a block north of it: 2, 5, 6, 3."""
    nodes = {1: (-300, 0), 2: (0, 0), 3: (150, 0), 4: (450, 0), 5: (0, 100), 6: (150, 100)}
    ways = {10: [1, 2], 11: ([2, 3], top_tags or {}), 12: [3, 4], 13: [2, 5, 6, 3]}
    return Scene(folder, nodes, ways, turns, **settings)


def path_length_m(match):
    return np.nansum(distance_m(match.lon[:-1], match.lat[:-1], match.lon[1:], match.lat[1:]))


@pytest.mark.parametrize("strays", [[0], [100], [198], [100, 101, 102], [1, 50, 52, 197]])
def test_outliers_are_skipped_and_the_route_stays_whole(tmp_path, strays):
    points = drive((10, 0), (1990, 0), noise_m=2)
    points[strays, 1] += 300
    match = straight_road(tmp_path).match(points)
    assert np.flatnonzero(match.way_id == -1).tolist() == strays
    assert np.isnan(match.lon[strays]).all()
    assert not match.confidence[strays].any()
    assert routes(match) == [list(range(1, 22))]


def test_an_outlier_on_another_street_causes_no_detour(tmp_path):
    points = drive((-290, 0), (440, 0))
    points[36] = 75, 100
    match = block(tmp_path).match(points)
    assert routes(match) == [[1, 2, 3, 4]]
    assert match.way_id[36] == -1


def test_matching_restarts_on_a_road_that_does_not_connect(tmp_path):
    scene = Scene(tmp_path, {1: (0, 0), 2: (500, 0), 3: (0, 900), 4: (500, 900)}, {1: [1, 2], 2: [3, 4]})
    match = scene.match(np.r_[drive((10, 0), (490, 0)), drive((490, 900), (10, 900))])
    assert routes(match) == [[1, 2], [4, 3]]
    assert match.way_id.tolist() == [1] * 49 + [2] * 49


@seeds
@pytest.mark.parametrize("noise_m", [3, 8])
def test_jitter_at_a_junction_makes_no_spur_or_u_turn(tmp_path, seed, noise_m):
    points = np.r_[drive((-270, 0), (0, 0)), np.zeros((60, 2)), drive((0, 0), (420, 0))]
    match = block(tmp_path).match(points + np.random.default_rng(seed).normal(0, noise_m, points.shape))
    assert routes(match) == [[1, 2, 3, 4]]
    assert match.matched_share == 1
    assert path_length_m(match) == pytest.approx(690, abs=4 * noise_m)


def test_a_fix_that_slips_backwards_holds_its_place(tmp_path):
    points = drive((10, 0), (490, 0), speed_mps=5)
    points[39, 0] = points[38, 0] - 2
    match = straight_road(tmp_path, 500).match(points)
    assert routes(match) == [[1, 2, 3, 4, 5, 6]]
    assert np.diff(match.lon).min() == 0


@seeds
@pytest.mark.parametrize("speed_mps", [4, 10])
def test_a_real_u_turn_is_kept(tmp_path, seed, speed_mps):
    match = straight_road(tmp_path).match(drive((20, 0), (170, 0), (20, 0), speed_mps=speed_mps, noise_m=2, seed=seed))
    assert routes(match) == [[1, 2, 3, 2, 1]]
    assert match.max_offset_m < 10
    assert path_length_m(match) == pytest.approx(300, abs=15)


@seeds
def test_both_laps_of_a_block_are_kept(tmp_path, seed):
    lap = [(150, 0), (150, 100), (0, 100), (0, 0)]
    match = block(tmp_path).match(drive((-290, 0), *lap, *lap, (440, 0), noise_m=3, seed=seed))
    assert routes(match) == [[1, 2, 3, 6, 5, 2, 3, 6, 5, 2, 3, 4]]


def test_a_long_stop_is_no_gap(tmp_path):
    match = straight_road(tmp_path, 500).match(
        np.r_[drive((10, 0), (250, 0)), [(250, 0)] * 120, drive((250, 0), (490, 0))]
    )
    assert routes(match) == [[1, 2, 3, 4, 5, 6]]
    assert match.matched_share == 1
    assert len(set(match.lon[24:146])) == 1


def test_turning_back_after_parking_with_the_receiver_off_invents_no_lap(tmp_path):
    points = np.r_[drive((-290, 0), (-50, 0)), drive((-50, 0), (-290, 0))]
    assert routes(block(tmp_path).match(points, np.r_[0:25, 900:925])) == [[1, 2, 1]]


def test_a_tunnel_is_followed_and_not_the_road_over_the_hill(tmp_path):
    nodes = {1: (-500, 0), 2: (0, 0), 3: (600, 30), 4: (1200, 0), 5: (1700, 0), 6: (300, 400), 7: (900, 400)}
    main = {"highway": "primary"}
    ways = {1: ([1, 2], main), 2: ([2, 3, 4], main | {"tunnel": "yes"}), 3: ([4, 5], main), 4: ([2, 6, 7, 4], main)}
    points = drive((-480, 0), (1680, 0), speed_mps=20, noise_m=2)
    seconds = np.flatnonzero((points[:, 0] < 0) | (points[:, 0] > 1200))
    assert routes(Scene(tmp_path, nodes, ways).match(points[seconds], seconds)) == [[1, 2, 3, 4, 5]]


@seeds
@pytest.mark.parametrize("speed_mps", [3, 10, 20])
def test_a_field_is_left_unmatched_and_no_detour_is_invented(tmp_path, seed, speed_mps):
    nodes = {1: (-500, 0), 2: (0, 0), 3: (0, 300), 4: (400, 300), 5: (400, 0), 6: (900, 0)}
    points = drive((-490, 0), (890, 0), speed_mps=speed_mps, noise_m=2, seed=seed)
    match = Scene(tmp_path, nodes, {1: list(nodes)}).match(points)
    assert routes(match) == [[1, 2], [5, 6]]
    assert (match.way_id[abs(points[:, 0] - 200) < 135] == -1).all()
    assert (match.way_id[abs(points[:, 0] - 200) > 200] == 1).all()


@pytest.mark.parametrize(
    ("tags", "eastward"),
    [({"junction": "roundabout"}, True), ({"highway": "motorway"}, True), ({"oneway": "-1"}, False), (ONE_WAY, True)],
)
def test_of_two_one_ways_the_legal_one_is_chosen_though_farther(tmp_path, tags, eastward):
    nodes = {1: (0, 0), 2: (400, 0), 3: (400, 12), 4: (0, 12)}
    match = Scene(tmp_path, nodes, {1: ([1, 2], tags), 2: ([3, 4], tags)}).match(
        drive((10, 8), (390, 8)) * (1, 1 if eastward else 0.5)
    )
    assert routes(match) == [[1, 2] if eastward else [4, 3]]


@pytest.mark.parametrize("tags", [{"oneway": "-1"}, {"access": "private"}, {"highway": "service", "access": "no"}])
def test_a_forbidden_road_that_was_driven_is_matched(tmp_path, tags):
    match = block(tmp_path, tags).match(drive((-290, 0), (440, 0), noise_m=2))
    assert routes(match) == [[1, 2, 3, 4]]
    assert match.matched_share == 1


def test_a_long_drive_against_a_one_way_is_matched(tmp_path):
    scene = Scene(tmp_path, {1: (0, 0), 2: (1500, 0)}, {1: ([1, 2], ONE_WAY)})
    match = scene.match(drive((1490, 0), (10, 0), noise_m=3))
    assert routes(match) == [[2, 1]]
    assert match.matched_share == 1


@pytest.mark.parametrize(
    ("tags", "turns"),
    [
        ({"oneway": "-1"}, []),
        ({"motor_vehicle": "private"}, []),
        ({}, [(10, 2, 11, "no_left_turn")]),
        ({}, [(10, 2, 13, "only_right_turn")]),
    ],
)
def test_the_rules_decide_between_routes_that_fit_alike(tmp_path, tags, turns):
    nodes = {1: (-300, 0), 2: (0, 0), 3: (200, 0), 4: (500, 0), 5: (100, 40), 6: (100, -44)}
    points, seconds = [(-100, 0), (300, 0)], [0, 40]

    def route(tags, turns):
        ways = {10: [1, 2], 11: ([2, 5, 3], tags), 12: [3, 4], 13: [2, 6, 3]}
        return routes(Scene(tmp_path, nodes, ways, turns).match(points, seconds))

    assert route({}, []) == [[1, 2, 5, 3, 4]]
    assert route(tags, turns) == [[1, 2, 6, 3, 4]]


def test_a_forbidden_turn_that_was_made_is_matched(tmp_path):
    scene = block(tmp_path, turns=[(10, 2, 13, "no_left_turn")])
    assert routes(scene.match(drive((-290, 0), (0, 0), (0, 90), noise_m=2))) == [[1, 2, 5]]


@seeds
def test_a_service_road_beside_a_motorway_is_not_taken_though_nearer(tmp_path, seed):
    nodes = {1: (0, 0), 2: (500, 0), 3: (1500, 0), 4: (2000, 0), 5: (520, 12), 6: (1480, 12)}
    ways = {1: ([1, 2, 3, 4], {"highway": "motorway"}), 2: ([2, 5, 6, 3], {"highway": "service"})}
    match = Scene(tmp_path, nodes, ways).match(drive((10, 7), (1990, 7), speed_mps=30, noise_m=2, seed=seed))
    assert set(match.way_id) == {1}


def test_a_slow_drive_along_that_service_road_stays_on_it(tmp_path):
    nodes = {1: (0, 0), 2: (500, 0), 3: (1500, 0), 4: (2000, 0), 5: (520, 12), 6: (1480, 12)}
    ways = {1: ([1, 2, 3, 4], {"highway": "primary"}), 2: ([2, 5, 6, 3], {"highway": "service"})}
    points = drive((10, 0), (500, 0), (520, 12), (1480, 12), (1500, 0), (1990, 0), speed_mps=8, noise_m=1.5)
    assert routes(Scene(tmp_path, nodes, ways).match(points)) == [[1, 2, 5, 6, 3, 4]]


def test_an_overpass_is_no_junction(tmp_path):
    nodes = {1: (-400, 0), 2: (400, 0), 3: (0, -400), 4: (0, 400)}
    scene = Scene(tmp_path, nodes, {1: [1, 2], 2: ([3, 4], {"bridge": "yes"})})
    assert set(scene.match(drive((-390, 3), (390, 3))).way_id) == {1}
    assert routes(scene.match(drive((-390, 0), (0, 0), (0, 390)))) == [[1, 2], [3, 4]]


def test_a_motorway_that_only_leaves_the_map_is_kept(tmp_path):
    nodes = {1: (0, 0), 2: (300, 0), 3: (1000, 0)}
    scene = Scene(tmp_path, nodes, {1: [1, 2], 2: ([2, 3, 99], {"highway": "motorway"})})
    match = scene.match(drive((10, 0), (1500, 0), speed_mps=20))
    assert routes(match) == [[1, 2, 3]]
    assert (match.way_id[15:50] == 2).all()
    assert (match.way_id[54:] == -1).all()


@pytest.mark.parametrize(("gap_s", "max_gap_m", "n_routes"), [(400, 10_000, 1), (400, 5_000, 2), (20, 10_000, 2)])
def test_a_long_gap_is_linked_only_within_reach_and_time(tmp_path, gap_s, max_gap_m, n_routes):
    points = np.r_[drive((10, 0), (500, 0)), drive((8500, 0), (8990, 0))]
    match = straight_road(tmp_path, 9000, max_gap_m=max_gap_m).match(points, np.r_[0:50, 50 + gap_s : 100 + gap_s])
    assert len(match.routes) == n_routes
    assert match.matched_share == 1


def test_ids_keep_all_64_bits(tmp_path):
    a, b, c, way = 2**62 + 1, 2**62 + 1 + 2**32, 2**40, 2**61 + 7
    match = Scene(tmp_path, {a: (0, 0), b: (200, 0), c: (400, 0)}, {way: [a, b, c]}).match(drive((10, 0), (390, 0)))
    assert routes(match) == [[a, b, c]]
    assert set(match.way_id.tolist()) == {way}


@pytest.mark.parametrize("origin", [(179.9935, -16.8), (179.9999, -16.8), (15.6, 78.2), (-0.0101, 0.0)])
@pytest.mark.parametrize("way", [1, -1])
def test_metres_and_routes_hold_at_the_antimeridian_and_far_north(tmp_path, origin, way):
    match = straight_road(tmp_path, origin=origin).match(drive((10, 5), (1990, 5))[::way])
    assert routes(match) == [list(range(1, 22))[::way]]
    np.testing.assert_allclose(match.distance_m, 5, atol=0.05)
    assert np.abs(match.lon).max() <= 180
    assert path_length_m(match) == pytest.approx(1980, abs=1)


def test_confidence_falls_with_distance_and_with_doubt_but_not_with_repetition(tmp_path):
    scene = straight_road(tmp_path)
    near = drive((10, 1), (490, 1))
    far = near.copy()
    far[20, 1] = 35
    assert 0.95 < scene.match(near).confidence.min() <= scene.match(near).confidence.max() <= 1
    assert scene.match(far).confidence[20] < 0.3
    assert 0 < scene.match(drive((10, 45), (490, 45))).confidence.mean() < 0.3
    assert scene.match(near.repeat(5, axis=0)).confidence.mean() == pytest.approx(
        scene.match(near).confidence.mean(), abs=0.01
    )

    twins = Scene(tmp_path, {1: (0, -4), 2: (500, -4), 3: (0, 6), 4: (500, 6)}, {1: [1, 2], 2: [3, 4]})
    assert twins.match(near).confidence.max() < 0.7


@pytest.mark.parametrize("interval_s", [1, 5, 20, 60])
@pytest.mark.parametrize("noise_m", [2, 15])
def test_one_set_of_defaults_serves_every_rate_and_noise(tmp_path, interval_s, noise_m):
    nodes = {10 * i + j: (400 * i, 400 * j) for i in range(1, 8) for j in range(1, 8)}
    lines = [[10 * i + j for j in range(1, 8)] for i in range(1, 8)]
    scene = Scene(tmp_path, nodes, dict(enumerate([*lines, *np.transpose(lines).tolist()], 1)))
    points = drive((600, 400), (2400, 400), (2400, 2200), speed_mps=6, noise_m=noise_m)
    match = scene.match(points[::interval_s], np.arange(len(points))[::interval_s])
    assert routes(match) == [[11, 21, 31, 41, 51, 61, 62, 63, 64, 65, 66]]
    assert match.matched_share > 0.99
