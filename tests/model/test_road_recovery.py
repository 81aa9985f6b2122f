import json

import numpy as np
import pytest

import worldtrace
from tests.lake.test_docs import blocks, commands
from tests.model.test_track_files import printed, write_gpx
from worldtrace.cli import main
from worldtrace.model.road_recovery.locate import OnRoads
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.pipelines.cleaning.pieces import step_lengths_m
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.simulation.town import degrees_at, write_osm
from worldtrace.schemas.errors import UserError


def test_the_map_beats_the_model_and_the_matcher_alone(drive_lake, town, capsys):
    main(["evaluate", "recovery", "--gaps", f"--lake={drive_lake}", f"--roads={town}", "--format=json"])
    mae = {method: scores["mae"] for method, scores in json.loads(capsys.readouterr().out).items()}
    assert mae.pop("unitraj_roads") < 0.75 * min(mae["unitraj"], mae["matcher"])


def test_recover_fills_a_sparse_track_along_the_roads(tmp_path, drives, town, model, town_roads, capsysbinary):
    lon, lat, seconds = (values[:91] for values in drives[1])
    sparse = lon[::30], lat[::30], seconds[::30]
    main(["recover", write_gpx(tmp_path / "track.gpx", sparse), f"--roads={town}"])
    points, note = printed(capsysbinary)
    assert "87 points filled in among 4 fixes; 87 of them by the roads" in note
    found = model.recover(*sparse, at=seconds, roads=town_roads)
    np.testing.assert_allclose([points["lon"], points["lat"]], found, atol=1e-6, rtol=0)
    np.testing.assert_array_equal(found[0][::30], sparse[0])
    assert town_roads.match(*found, seconds).mean_offset_m < 6


@pytest.mark.parametrize("origin", [(9, 50), (179.9975, -17)])
def test_a_detour_is_followed_and_off_the_map_the_model_answers(tmp_path, model, origin):
    corners = np.array([(-600, 0), (200, 0), (200, 150), (400, 150), (400, 0), (1200, 0)], float)
    nodes = dict(enumerate(zip(*degrees_at(origin, *corners.T), strict=True), 1))
    write_osm(tmp_path / "road.osm.pbf", nodes, [(1, list(nodes), {"highway": "primary"})])
    east_m = np.r_[-500:101:50, 500:3001:50].astype(float)
    track = *degrees_at(origin, east_m, 0 * east_m), (east_m + 300 * (east_m > 300)) / 10
    at = [-70, 45, 282.5, 400]  # before the track, in the detour, beyond the map, after the track
    lon, lat = model.recover(*track, at=at, roads=worldtrace.RoadNetwork.from_osm(tmp_path / "road.osm.pbf"))
    assert distance_m(lon[1], lat[1], *degrees_at(origin, 300, 150)) < 50
    np.testing.assert_array_equal(np.delete([lon, lat], 1, 1), np.delete(model.recover(*track, at=at), 1, 1))


def test_a_map_of_another_place_changes_nothing_and_says_so(tmp_path, town, capsysbinary):
    track = write_gpx(tmp_path / "track.gpx", ([9, 9.001, 9.003], [50, 50, 50.001], [0, 10, 30]))
    main(["recover", track])
    plain, _ = printed(capsysbinary)
    main(["recover", track, f"--roads={town}"])
    points, note = printed(capsysbinary)
    assert points == plain
    assert "0 of them by the roads" in note


def test_an_answer_does_not_depend_on_what_else_is_asked(drives, model, town_roads):
    tracks, at = [[values[::12] for values in drive] for drive in drives[:6]], np.array([70.5, 3.5, 40.5, -4])
    together = OnRoads(model, town_roads).locate(Tracks.of(tracks), np.tile(at, 6), offsets_of([4] * 6))
    apart = np.hstack([model.recover(*track, at=[second], roads=town_roads) for track in tracks for second in at])
    assert distance_m(*together, *apart).max() < 0.05


def test_long_gaps_are_filled_without_jumps(drives, model, town_roads):
    for lon, lat, seconds in drives[1:60:3]:
        found = model.recover(lon[::90], lat[::90], seconds[::90], at=np.arange(seconds[::90][-1]), roads=town_roads)
        assert step_lengths_m(*found).max() < 1.5 * step_lengths_m(lon, lat).max()


def test_a_parked_car_stays_put(drives, model, town_roads):
    lon, lat = np.full(4, drives[1][0][0]), np.full(4, drives[1][1][0])
    found = model.recover(lon, lat, [0, 30, 60, 900], at=[15, 45, 500], roads=town_roads)
    assert distance_m(*found, lon[0], lat[0]).max() < 2


def test_the_manuals_examples_run(tmp_path, monkeypatch, drives, drive_lake, town):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lake").symlink_to(drive_lake)
    (tmp_path / "city.osm.pbf").symlink_to(town)
    track = [values[::15] for values in drives[1]]
    write_gpx(tmp_path / "track.gpx", track)
    for words in commands("road-recovery.md"):
        main(words)
    names = dict(zip(("lon", "lat", "seconds"), track, strict=True))
    exec(blocks("road-recovery.md", "python")[0], names)
    assert len(names["lon"]) == 2 < len(worldtrace.read_gpx("full.gpx"))


def test_roads_must_be_a_network(drives, model, town):
    with pytest.raises(UserError, match="from_osm"):
        model.recover(*drives[1], at=[1.5], roads=town)
