import gzip
import random

import numpy as np
import osmium
import pyarrow as pa
import pytest

from worldtrace.cli import main
from worldtrace.pipelines.roads.extract import read_tiles
from worldtrace.pipelines.roads.identity import describe, region_of, supersedes
from worldtrace.pipelines.roads.road_set import RoadSet
from worldtrace.pipelines.simulation.town import make_town, write_osm
from worldtrace.schemas.errors import UserError

NODES = {node: (10.01 + node / 1000, 50.01) for node in range(1, 9)}
XML = """<?xml version="1.0" encoding="UTF-8"?>
<osm version="0.6">
<way id="-5"><nd ref="-1"/><nd ref="7"/><tag k="highway" v="primary"/><tag k="name" v="Große Straße"/></way>
<node id="7" lat="-33.5" lon="-70.61"/><node id="-1" lat="-33.5" lon="-70.6"/>
</osm>"""


def read(path):
    return RoadSet.concat(read_tiles(path).values())


def ways_with(tmp_path, *tag_sets):
    ways = [(i, [1, 2], {"highway": "residential", **tags}) for i, tags in enumerate(tag_sets, 1)]
    write_osm(tmp_path / "a.osm.pbf", NODES, ways)
    return read(tmp_path / "a.osm.pbf").ways.to_pydict()


def test_only_roads_for_cars_are_kept(tmp_path):
    kept = [{}, {"highway": "service"}, {"highway": "track"}, {"highway": "pedestrian", "motor_vehicle": "yes"}]
    others = [{"highway": kind} for kind in ("footway", "cycleway", "construction", "pedestrian")]
    assert ways_with(tmp_path, *kept, *others, {"area": "yes"})["way_id"] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("column", "tags", "expected"),
    [
        ("oneway", {}, 0),
        ("oneway", {"oneway": "yes"}, 1),
        ("oneway", {"oneway": "-1"}, -1),
        ("oneway", {"junction": "roundabout"}, 1),
        ("oneway", {"junction": "roundabout", "oneway": "no"}, 0),
        ("oneway", {"highway": "motorway"}, 1),
        ("oneway", {"highway": "motorway", "oneway": "reversible"}, 0),
        ("no_access", {"access": "private"}, True),
        ("no_access", {"access": "no", "motorcar": "yes"}, False),
        ("no_access", {"access": "destination"}, False),
        ("speed_limit_kmh", {"maxspeed": "50"}, 50),
        ("speed_limit_kmh", {"maxspeed": "30 mph"}, 48),
        ("speed_limit_kmh", {"maxspeed": "none"}, None),
        ("speed_limit_kmh", {"maxspeed": "99999"}, None),
        ("name", {"ref": "A 7"}, "A 7"),
    ],
)
def test_tags(tmp_path, column, tags, expected):
    assert ways_with(tmp_path, tags)[column] == [expected]


def test_a_way_is_broken_at_a_missing_node_not_bridged(tmp_path):
    write_osm(tmp_path / "a.osm", NODES, [(1, [1, 2, 99, 3, 4, 5, 98, 6], {"highway": "primary"})])
    roads = read(tmp_path / "a.osm")
    assert roads.ways["n_nodes"].to_pylist() == [2, 3]
    assert roads.nodes["node_id"].to_pylist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("form", ["osm", "osm.gz", "osm.bz2", "pbf,pbf_dense_nodes=false", "pbf,pbf_compression=none"])
def test_every_form_gives_the_same_row_whatever_its_name(tmp_path, form):
    write_osm(tmp_path / "a.osm.pbf", *make_town(0, 6, (-70.69, -33.44)), [(1, 4, 2, "no_u_turn")])
    with osmium.SimpleWriter(osmium.io.File(str(tmp_path / "download"), form)) as writer:
        osmium.apply(tmp_path / "a.osm.pbf", writer)
    rows = [read(tmp_path / name).to_row(0, "a@0", "") for name in ("a.osm.pbf", "download")]
    assert rows[0] == rows[1]
    assert rows[0]["turn_via_node"].to_pylist() == [[4]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editors_file_with_negative_ids_in_any_order(tmp_path, encoding):
    (tmp_path / "a.osm").write_text(XML.replace("UTF-8", encoding.removesuffix("-sig")), encoding)
    roads = read(tmp_path / "a.osm")
    assert roads.ways["name"][0].as_py() == "Große Straße"
    assert roads.nodes.slice(0, 2).to_pydict() == {
        "node_id": [-1, 7],
        "lon_e7": [-706_000_000, -706_100_000],
        "lat_e7": [-335_000_000] * 2,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an OpenStreetMap extract"),
        (b"<html>Moved</html>", "not an OpenStreetMap extract"),
        (gzip.compress(XML.encode())[:-30], "not readable"),
        (b'<!DOCTYPE osm [<!ENTITY a "b">]><osm version="0.6"></osm>', "entities"),
        (b'<osm version="0.6"><node id="1" lat="x" lon="1"/></osm>', "not readable"),
        (b'<osm version="0.6"><node id="1" lat="1" lon="1"/></osm>', "no drivable road"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    (tmp_path / "bad.osm.pbf").write_bytes(content)
    with pytest.raises(UserError, match=rf"bad\.osm\.pbf.*{message}"):
        read_tiles(tmp_path / "bad.osm.pbf")


def test_a_cut_download_stops_the_command_before_a_lake_is_made(tmp_path):
    write_osm(path := tmp_path / "a.osm.pbf", *make_town(0, 6, (10, 50)))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(SystemExit, match="cut short"):
        main(["roads", str(path), "--lake", str(tmp_path / "lake")])
    assert not (tmp_path / "lake").exists()


def test_damaged_bytes_give_roads_or_one_line(tmp_path):
    write_osm(tmp_path / "a.osm.pbf", *make_town(0, 2, (10, 50)), [(1, 4, 2, "no_u_turn")])
    with osmium.SimpleWriter(osmium.io.File(str(tmp_path / "raw"), "pbf,pbf_compression=none")) as writer:
        osmium.apply(tmp_path / "a.osm.pbf", writer)
    chance, n_refused = random.Random(0), 0
    for _ in range(200):
        content = bytearray((tmp_path / "raw").read_bytes())
        content[chance.randrange(len(content))] = chance.randrange(256)
        (tmp_path / "bad").write_bytes(content)
        try:
            read_tiles(tmp_path / "bad")
        except UserError:
            n_refused += 1
    assert 20 < n_refused < 200


def test_our_reading_of_real_extracts_agrees_with_osmium(shared_data):
    for name in ("helsinki_finland.osm.pbf", "fiji.osm.pbf"):
        roads = read(shared_data / "roads" / name)
        ends = np.cumsum(roads.ways["n_nodes"].to_numpy())
        nodes = list(zip(*roads.nodes.to_pydict().values(), strict=True))
        owners = np.repeat(roads.ways["way_id"].to_numpy(), roads.ways["n_nodes"].to_numpy())
        found = {(owners[i], nodes[i], nodes[i + 1]) for i in np.setdiff1d(np.arange(len(nodes)), ends - 1)}
        expected = set()
        for way in osmium.FileProcessor(shared_data / "roads" / name).with_locations():
            if way.is_way() and (way.id in owners or way.tags.get("highway") == "primary"):
                own = [(node.ref, node.x, node.y) if node.location.valid() else None for node in way.nodes]
                expected |= {(way.id, a, b) for a, b in zip(own, own[1:], strict=False) if a and b}  # noqa: RUF007
        assert found == expected


@pytest.mark.parametrize(
    "name", ["Ohio-latest.osm.pbf", "ohio-240101.osm.pbf", "ohio_2024-01-01.osm", "ohio-latest (1).osm.pbf"]
)
def test_a_regions_name_leaves_out_the_edition(tmp_path, name):
    (tmp_path / name).write_text(XML)
    assert region_of(describe(str(tmp_path / name)).extract) == "ohio"


def test_an_extract_supersedes_only_what_it_covers():
    def footprint(west, east, source):
        box = {"min_lon": [west], "max_lon": [east], "min_lat": [0.0], "max_lat": [0.1]}
        return pa.table({"tile": [1], "source_file": [source], **box})

    old = footprint(0.0, 0.06, "a")
    assert supersedes(footprint(0.002, 0.1, "b"), old)
    assert not supersedes(footprint(0.04, 0.1, "b"), old)
    assert supersedes(footprint(0.04, 0.1, "a"), old)
    assert not supersedes(footprint(0.08, 0.1, "a"), old)


def test_the_digest_changes_with_the_roads_and_region_but_not_with_names_or_edition(tmp_path):
    def digest(extract, **tags):
        write_osm(tmp_path / "a.osm", NODES, [(1, [1, 2], {"highway": "primary", **tags})])
        return read(tmp_path / "a.osm").to_row(5, extract, "")["digest"][0].as_py()

    assert digest("a@1") == digest("a@2", name="High Street") >= 0
    assert len({digest("a@1"), digest("b@1"), digest("a@1", oneway="yes"), digest("a@1", highway="service")}) == 4
