"""However the roads are cut up, stored and cached, the match is that on one graph."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.matching.scenes import ORIGIN, Scene, assert_same_match, drive, routes
from worldtrace.pipelines import storage
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.lake import Lake, Snapshot
from worldtrace.pipelines.matching.fixes import make_fixes
from worldtrace.pipelines.matching.graph import whole_graph
from worldtrace.pipelines.matching.lake_matcher import LakeMatcher
from worldtrace.pipelines.matching.matcher import make_engine, match_fixes
from worldtrace.pipelines.roads.extract import read_tiles
from worldtrace.pipelines.roads.road_set import NO_ROADS, NODES, WAYS, RoadSet
from worldtrace.pipelines.roads.tiles import column_and_row, tile_number, tiles_near
from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.simulation.town import degrees_at, make_town, write_osm
from worldtrace.pipelines.table_writer import TableWriter
from worldtrace.schemas.roads import ROADS, MatchSettings


def lake_matcher(folder, paths, settings=MatchSettings(), **options):  # noqa: B008
    lake = Lake(folder)
    storage.make_folder(lake.table_url("roads"))
    writer = TableWriter(lake, replace(ROADS, row_group_bytes=1), "test")
    for path in paths:
        for tile, roads in read_tiles(path).items():
            writer.write(roads.to_row(tile, f"{path.name}@0", str(path)))
    return LakeMatcher(lake, Snapshot(0, tuple(writer.finish())), settings, **options)


def untiled(nodes, ways):
    """One graph, made without the reader or the tiles."""
    oneway = {None: 0, "yes": 1, "-1": -1}
    way_rows = [
        {
            "way_id": way,
            "road_class": tags["highway"],
            "oneway": oneway[tags.get("oneway")],
            "no_access": False,
            "n_nodes": len(own),
        }
        for way, own, tags in ways
    ]
    ids = [node for _, own, _ in ways for node in own]
    lon_e7, lat_e7 = np.rint(np.array([nodes[node] for node in ids]).T * 1e7).astype(np.int32)
    return whole_graph(
        [RoadSet(pa.Table.from_pylist(way_rows, WAYS), pa.table([ids, lon_e7, lat_e7], schema=NODES), NO_ROADS.turns)]
    )


@pytest.fixture(scope="module", params=[(11.25, 48.25), (180.0, -16.75)], ids=["tile corner", "antimeridian"])
def world(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    nodes, ways = make_town(3, 40, request.param)
    write_osm(folder / "whole.osm.pbf", nodes, ways)
    halves = [folder / "south.osm.pbf", folder / "north.osm.pbf"]
    for path, side in zip(halves, (-1, 1), strict=True):  # clipped as an extract is, so that ways lack nodes
        write_osm(path, {n: at for n, at in nodes.items() if side * (at[1] - request.param[1] - 0.01) > -0.005}, ways)
    matchers = [
        lake_matcher(folder / "a", [folder / "whole.osm.pbf"], max_segments=10),
        lake_matcher(folder / "b", halves),
    ]
    return Simulator.from_osm(folder / "whole.osm.pbf"), untiled(nodes, ways), matchers


@given(seed=st.integers(0, 10**6), interval_s=st.sampled_from([1, 2, 15, 60]), noise_m=st.sampled_from([0, 3, 20]))
def test_tiles_and_overlapping_extracts_match_exactly_as_one_graph(world, seed, interval_s, noise_m):
    simulator, graph, matchers = world
    trip = simulator.drive(seed, receiver=Receiver(noise_m=noise_m, outlier_share=0.01))
    lon, lat, seconds = (values[::interval_s].copy() for values in (trip.lon, trip.lat, trip.seconds))
    expected = match_fixes(make_engine(MatchSettings()), graph, make_fixes(lon, lat, seconds), seconds.astype(int))
    assert expected.routes
    for matcher in matchers:
        assert_same_match(matcher.match_seconds(lon, lat, seconds), expected)


def test_a_route_through_a_tile_that_holds_no_fix_is_found(tmp_path):
    nodes = {1: (-600, -100), 2: (-300, -100), 3: (-200, 60), 4: (200, 60), 5: (300, -100), 6: (600, -100)}
    scene = Scene(tmp_path, nodes, {1: list(nodes)}, origin=(11.3, 48.25))
    lon, lat = degrees_at(scene.origin, np.array([-500, -350, 350, 500]), np.full(4, -100))
    assert routes(lake_matcher(tmp_path, [scene.path]).match_seconds(lon, lat, [0, 10, 70, 80])) == [list(nodes)]


def test_a_segment_far_longer_than_a_tile_is_found_in_its_middle(tmp_path):
    scene = Scene(tmp_path, {1: (-40_000, -30_000), 2: (40_000, 30_000)}, {7: [1, 2]})
    points = drive((0, 0), (400, 300))
    match = lake_matcher(tmp_path, [scene.path]).match_seconds(*degrees_at(ORIGIN, *points.T), np.arange(len(points)))
    assert set(match.way_id) == {7}


@pytest.mark.parametrize("engine", ["hmm", "fmm"])
def test_filled_seconds_follow_the_route_round_a_corner(tmp_path, engine):
    scene = Scene(tmp_path, {1: (0, 0), 2: (300, 0), 3: (300, 300)}, {1: [1, 2], 2: [2, 3]})
    lon, lat = degrees_at(ORIGIN, *drive((5, 0), (300, 0), (300, 295)).T)
    seconds = np.r_[0:22, 40:60]
    match = lake_matcher(tmp_path, [scene.path], MatchSettings(engine)).match_seconds(
        lon[seconds], lat[seconds], seconds
    )
    assert distance_m(match.lon, match.lat, lon, lat).max() < 0.1
    assert match.way_id.tolist() == [1] * 30 + [2] * 30
    assert routes(match) == [[1, 2, 3]]


def test_no_map_is_told_from_no_match(tmp_path):
    matcher = lake_matcher(tmp_path, [Scene(tmp_path, {1: (0, 0), 2: (1000, 0)}, {1: [1, 2]}).path])

    def fixes(*corners):
        points = drive(*corners)
        return *degrees_at(ORIGIN, *points.T), np.arange(len(points))

    assert matcher.match_seconds(*fixes((0, 150), (1000, 150))).matched_share == 0
    assert matcher.has_map(*fixes((0, 150), (1000, 150)))
    assert not matcher.has_map(*fixes((0, 900), (1000, 900)))  # the tile exists, but the extract ends
    assert not matcher.has_map(*fixes((800, 0), (3000, 0)))
    assert not matcher.has_map(*fixes((90_000, 0), (91_000, 0)))


def test_tiles_near_wraps_round_the_globe_and_is_small_elsewhere():
    def tile(lon, lat):
        return tile_number(*column_and_row(int(lon * 1e7), int(lat * 1e7)))

    assert tiles_near([179.999], [-16.8], [0]).tolist() == sorted([tile(179.99, -16.8), tile(-179.99, -16.8)])
    assert tiles_near([11.31, 11.32], [48.31, 48.31], [0, 1]).tolist() == [tile(11.31, 48.31)]
    assert 0 < len(tiles_near([0.0], [90.0], [0])) < 50
    assert not len(tiles_near([], [], []))
