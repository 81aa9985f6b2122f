"""`RoadNetwork.match` and `worldtrace match`."""

import csv
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import gpxpy
import numpy as np
import pytest

from tests.matching.scenes import ORIGIN, Scene, assert_same_match, drive, routes
from worldtrace import RoadNetwork
from worldtrace.cli import main
from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.simulation.town import degrees_at, write_town
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.roads import MatchSettings

POINTS = drive((5, 3), (297, 3), (297, 290))
LON, LAT = degrees_at(ORIGIN, *POINTS.T)
SECONDS = np.arange(len(POINTS))


def corner(folder, **options):
    return Scene(folder, {1: (0, 0), 2: (300, 0), 3: (300, 300)}, {1: [1, 2], 2: [2, 3]}, **options)


@pytest.fixture
def scene(tmp_path):
    return corner(tmp_path)


def test_lists_dates_and_copies_give_the_same_match(scene):
    expected = scene.network.match(LON, LAT, SECONDS)
    assert_same_match(scene.network.match(LON.tolist(), tuple(LAT), range(len(LON))), expected)
    assert_same_match(
        scene.network.match(LON, LAT, np.datetime64("2024-05-01T10:00:00", "ns") + SECONDS * 10**9), expected
    )
    assert_same_match(pickle.loads(pickle.dumps(scene.network)).match(LON, LAT, SECONDS), expected)
    with ThreadPoolExecutor(4) as pool:
        for match in pool.map(lambda _: scene.network.match(LON, LAT, SECONDS), range(50)):
            assert_same_match(match, expected)


@pytest.mark.parametrize("engine", ["hmm", "fmm"])
def test_odd_traces_keep_an_entry_per_fix(tmp_path, engine, capfd):
    network = corner(tmp_path, engine=engine).network
    lon = LON.copy()
    lon[[3, 9]] = np.nan, 500
    match = network.match(lon, LAT, SECONDS)
    assert np.flatnonzero(match.way_id == -1).tolist() == [3, 9]
    assert routes(match) == [[1, 2, 3]]
    assert match.mean_offset_m == pytest.approx(3, abs=0.1)
    assert len(network.match([], [], []).lon) == 0
    assert network.match(LON[:1], LAT[:1], [0]).way_id.tolist() == [1 if engine == "hmm" else -1]
    assert network.match(LON + 1, LAT, SECONDS).matched_share == 0
    assert network.match([0, 180, -180], [90, -90, 0], [0, 0, 1e12]).matched_share == 0
    assert capfd.readouterr().out == ""


def test_mistakes_are_named(scene):
    with pytest.raises(UserError, match="differ in length"):
        scene.network.match(LON, LAT[1:], SECONDS)
    with pytest.raises(UserError, match="sort the fixes"):
        scene.network.match(LON, LAT, SECONDS[::-1])
    with pytest.raises(UserError, match="lat must hold numbers"):
        scene.network.match([1], ["north"], [0])
    with pytest.raises(UserError, match="hmm or fmm"):
        MatchSettings("osrm")


def test_a_day_of_driving_is_matched_whole_and_confidence_means_something(tmp_path):
    write_town(tmp_path / "town.osm.pbf")
    trip = Simulator.from_osm(tmp_path / "town.osm.pbf").drive(0, n_fixes=86_400, receiver=Receiver(noise_m=6))
    match = RoadNetwork.from_osm(tmp_path / "town.osm.pbf").match(trip.lon, trip.lat, trip.seconds)
    is_right = match.way_id == trip.way_id
    assert len(match.routes) == 1
    assert is_right.mean() > 0.94
    assert is_right[match.confidence > 0.9].mean() > is_right[match.confidence < 0.7].mean() + 0.1


def write_gpx(path, lon, lat, seconds):
    times = ["" if s is None else f"<time>2024-05-01T10:{s // 60:02}:{s % 60:02}Z</time>" for s in seconds]
    points = "".join(f'<trkpt lat="{y}" lon="{x}">{time}</trkpt>' for x, y, time in zip(lon, lat, times, strict=True))
    path.write_text(f"<gpx><trk><trkseg>{points}</trkseg></trk></gpx>")
    return path


def run(trace, scene, name, *options):
    main(["match", str(trace), "--roads", str(scene.path), "--out", str(trace.parent / name), *options])
    return trace.parent / name


@pytest.mark.parametrize("engine", ["hmm", "fmm"])
def test_the_command_writes_each_format(scene, tmp_path, engine):
    lat = LAT.copy()
    lat[10] -= 0.01
    trace = write_gpx(tmp_path / "drive.gpx", LON, lat, SECONDS.tolist())

    rows = list(csv.DictReader(run(trace, scene, "a.csv", "--engine", engine).read_text().splitlines()))
    assert [row["way_id"] for row in rows[9:12]] == ["1", "", "1"]
    assert (rows[1]["time"], rows[1]["matched_lat"]) == ("2024-05-01T10:00:01.000Z", "48.3")

    features = json.loads(run(trace, scene, "a.geojson", "--engine", engine).read_text())["features"]
    assert features[0]["properties"]["node_ids"][:2] == [1, 2]
    assert sum(feature["geometry"]["type"] == "Point" for feature in features) == len(LON)

    points = gpxpy.parse(run(trace, scene, "a.GPX", "--engine", engine).read_text()).tracks[0].segments[0].points
    assert [(point.latitude, point.type) for point in points[9:11]] == [(48.3, None), (round(lat[10], 7), "unmatched")]

    assert run(trace, scene, "a.png", "--engine", engine).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("clock", ["none", "stuck", "shuffled"])
def test_a_recording_with_a_bad_clock_is_matched_in_the_files_order(scene, tmp_path, clock):
    order = np.random.default_rng(0).permutation(SECONDS) if clock == "shuffled" else SECONDS
    seconds = {"none": [None] * len(LON), "stuck": [0] * len(LON), "shuffled": order.tolist()}[clock]
    out = run(write_gpx(tmp_path / "drive.gpx", LON[order], LAT[order], seconds), scene, "a.csv")
    ways = [int(row["way_id"]) for row in csv.DictReader(out.read_text().splitlines())]
    assert ways == scene.network.match(LON, LAT, SECONDS).way_id[order].tolist()


def test_geojson_is_cut_at_the_antimeridian(tmp_path):
    scene = corner(tmp_path, origin=(179.999, -16.8))
    trace = write_gpx(tmp_path / "drive.gpx", *degrees_at(scene.origin, *POINTS.T), SECONDS.tolist())
    west, east = json.loads(run(trace, scene, "a.json").read_text())["features"][0]["geometry"]["coordinates"]
    assert (west[-1], east[0]) == ([180, -16.8], [-180, -16.8])


def test_the_command_names_mistakes_and_never_overwrites_the_trace(scene, tmp_path):
    trace = write_gpx(tmp_path / "drive.gpx", LON + 1, LAT, SECONDS.tolist())
    for name, message in [("a.kml", "must end in"), ("drive.gpx", "the trace itself"), ("a.csv", "cover the trace")]:
        with pytest.raises(SystemExit, match=message):
            run(trace, scene, name)
