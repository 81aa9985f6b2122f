import json

import numpy as np
import pytest

from worldtrace.model.corpus import Corpus
from worldtrace.model.generation.evaluation import Crowd, divergence
from worldtrace.model.generation.places import Places
from worldtrace.model.generation.routes import drive, make_route, profile_of
from worldtrace.model.generation.sources import file_routes, sample_trips
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.simulation.town import degrees_at
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.errors import UserError

CORNER = [[9.0, 50.0], [9.01, 50.0], [9.01, 50.005]]


def round_a_corner(along_m, origin=(9, 50)):
    return degrees_at(origin, np.minimum(along_m, 600.0), np.maximum(along_m - 600.0, 0))


def test_a_route_keeps_nothing_of_the_timing_or_the_noise():
    brisk = make_route(*round_a_corner(np.arange(0, 1001, 20)), 8)[0]
    lon, lat = round_a_corner(np.r_[0:300:5, [300] * 40, 300:1001:10])
    lat[50:110] += np.random.default_rng(0).normal(0, 1.5e-5, 60)
    np.testing.assert_allclose(make_route(lon, lat, 8)[0].nodes, brisk.nodes, atol=0.01)


def test_a_profile_gives_its_trip_back(matched_lake):
    trips = sample_trips(Corpus(matched_lake, "test"), 1000)
    assert len(trips) == 25
    for trip in trips:
        lon, lat, seconds = trip.track
        again = drive(trip.route, profile_of(trip), 1.0)
        assert trip.is_matched
        assert again[2][-1] == pytest.approx(seconds[-1], abs=1)
        assert distance_m(lon, lat, *(values[seconds.astype(int)] for values in again[:2])).mean() < 2


def test_places_are_remembered_only_when_common_and_away_from_the_ends():
    route = make_route(*round_a_corner(np.arange(0, 1001, 20)), 2)[0]
    trips = [Places.of_trip(route, np.full(100, slowness)) for slowness in (1.0, 1.0, 1.0, -9.0)]
    assert not len(Places.of_all(trips[:2]).keys)
    slowness_nearby = Places.of_all(trips).features(route, without=trips[3])[:, 1]
    np.testing.assert_allclose(slowness_nearby[25:75], 3 / (3 + 3))
    assert not slowness_nearby[np.r_[:15, 85:100]].any()


def test_divergence_is_in_nats_and_the_grid_crosses_the_antimeridian():
    assert divergence(np.array([1, 1, 0]), np.array([0, 5, 5])) == pytest.approx(np.log(2) / 2)
    crowd = Crowd.of([(*round_a_corner(np.arange(1000), origin=(179.997, 0)), np.arange(1000.0))])
    counts = crowd.counts(crowd.box())
    assert counts.sum() == 1000
    assert counts[:, 0].all()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.geojson", json.dumps({"type": "Feature", "geometry": {"type": "LineString", "coordinates": CORNER}})),
        ("a.JSON", "\ufeff" + json.dumps({"type": "MultiLineString", "coordinates": [[[*p, 5] for p in CORNER]]})),
        ("a.gpx", "<gpx><rte>" + "".join(f'<rtept lon="{x}" lat="{y}"/>' for x, y in CORNER) + "</rte></gpx>"),
        (
            "b.gpx",
            "<gpx><trk><trkseg>"
            + "".join(f'<trkpt lon="{x}" lat="{y}"/>' for x, y in CORNER)
            + "</trkseg></trk></gpx>",
        ),
        ("a.csv", "time;lon;lat\n" + "".join(f"{60 * n};{x};{y}\n" for n, (x, y) in enumerate(CORNER))),
    ],
)
def test_every_kind_of_route_file_gives_the_same_route(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    [route] = file_routes(tmp_path / name, SourceOptions())
    assert route.origin == (9, 50)
    assert route.length_m == pytest.approx(1271, abs=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [([[9, 50], [9, 50.0001]], "no route of 50 m"), ([[5e5, 6e6], [6e5, 6e6]], "projected"), ([[9, 50], [9]], "pairs")],
)
def test_a_bad_line_gets_one_message(tmp_path, line, message):
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "LineString", "coordinates": line}))
    with pytest.raises(UserError, match=message):
        file_routes(tmp_path / "a.geojson", SourceOptions())
