from itertools import pairwise

import gpxpy
import numpy as np
import pytest

import worldtrace
from worldtrace.cli import main
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.simulation.gpx_files import gpx_bytes
from worldtrace.pipelines.simulation.town import make_town, write_osm
from worldtrace.schemas.errors import UserError

NODES, WAYS = make_town(0, 24, (-0.001, -0.001))


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    write_osm(path := tmp_path_factory.mktemp("town") / "town.osm.pbf", NODES, WAYS)
    return Simulator.from_osm(path)


def test_drives_are_legal_and_move_like_cars(simulator):
    legal = set()
    for _, nodes, tags in WAYS:
        for direction in {"yes": [1], "-1": [-1]}.get(tags.get("oneway"), [1, -1]):
            legal |= set(pairwise(nodes[::direction]))
    n_stops = 0
    for index in range(30):
        drive = simulator.drive(0, index)
        speed_mps = distance_m(drive.true_lon[:-1], drive.true_lat[:-1], drive.true_lon[1:], drive.true_lat[1:])
        assert set(pairwise(drive.route.tolist())) <= legal
        assert 3 < speed_mps.mean() < speed_mps.max() < 110 / 3.6
        assert np.abs(np.diff(speed_mps)).max() < 5
        assert 2021 <= drive.start_time.year <= 2023
        n_stops += np.count_nonzero((speed_mps[:-1] > 0) & (speed_mps[1:] == 0))
    assert n_stops > 30


def test_noise_has_the_spread_asked_for_and_lasts(simulator):
    drives = [simulator.drive(1, index, receiver=Receiver(noise_m=8, outlier_share=0.02)) for index in range(40)]
    north_m = np.concatenate([(drive.lat - drive.true_lat) * 111_195 for drive in drives])
    is_outlier = np.concatenate([drive.is_outlier for drive in drives])
    assert north_m[~is_outlier].std() == pytest.approx(8, rel=0.1)
    assert np.corrcoef(north_m[~is_outlier][:-5], north_m[~is_outlier][5:])[0, 1] > 0.7
    assert is_outlier.mean() == pytest.approx(0.02, rel=0.2)
    assert north_m[is_outlier].std() > 60


def test_the_gpx_holds_the_drive(simulator):
    drive = simulator.drive(2, n_fixes=900, receiver=Receiver(hz=10))
    points = gpxpy.parse(gpx_bytes(drive).decode()).tracks[0].segments[0].points
    np.testing.assert_allclose([(p.longitude, p.latitude) for p in points], np.c_[drive.lon, drive.lat], atol=6e-8)
    np.testing.assert_allclose([p.elevation for p in points], drive.ele, atol=0.06)
    np.testing.assert_allclose([(p.time - drive.start_time).total_seconds() for p in points], drive.seconds)


def test_the_command_writes_exactly_the_fixes_asked_for_and_the_same_bytes_again(tmp_path):
    def simulate(name, *options):
        main(["simulate", "--fixes", "20001", "--out", str(tmp_path / name), *options])
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    first = simulate("a")
    assert first == simulate("b")
    assert sum(len(worldtrace.read_gpx(path)) for path in (tmp_path / "a").glob("*.gpx.gz")) == 20_001
    other = simulate("c", "--seed", "1", "--roads", str(tmp_path / "a" / "town.osm.pbf"))
    assert not set(first.values()) & set(other.values())
    with pytest.raises(SystemExit, match="--hz must be"):
        simulate("d", "--hz", "0")


def test_one_short_street_can_be_driven_but_a_one_way_cannot(tmp_path):
    nodes = {1: (10.0, 50.0), 2: (10.001, 50.0)}
    write_osm(tmp_path / "a.osm", nodes, [(1, [1, 2], {"highway": "residential"})])
    assert Simulator.from_osm(tmp_path / "a.osm").drive(0).route[:3].tolist() in ([1, 2, 1], [2, 1, 2])
    write_osm(tmp_path / "a.osm", nodes, [(1, [1, 2], {"highway": "motorway"})])
    with pytest.raises(UserError, match="go round"):
        Simulator.from_osm(tmp_path / "a.osm")
