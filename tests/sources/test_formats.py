"""The named formats, on made files."""

import json
import lzma

import numpy as np
import pytest

from tests.sources.samples import START, START_S, drive, items_of, tarred, write, zipped
from worldtrace.pipelines.crawl.packs import TraceInfo, pack_bytes
from worldtrace.pipelines.sources.coordinates import gcj02_shift, to_wgs84

PLT = (
    b"Geolife trajectory\r\nWGS 84\r\nAltitude is in Feet\r\nReserved 3\r\n0,2,255,My Track,0,0,2,8421376\r\n0\r\n"
    b"39.9,116.3,0,100,45366.5,2024-03-15,13:05:00\r\n39.8,116.4,0,-777,45366.5,2024-03-15,13:05:02\r\n"
)
LABELS = (
    b"Start Time\tEnd Time\tTransportation Mode\n2024/03/14 13:05:00\t2024/03/14 14:00:00\twalk\n"
    b"2024/03/15 13:05:01\t2024/03/15 13:06:00\tbus\n"
)


def test_geolife_with_labels_from_a_folder_or_from_later_in_an_archive(tmp_path, read):
    members = {"Data/007/Trajectory/1.plt": PLT, "Data/007/labels.txt": LABELS}
    paths = [write(tmp_path / name, content) for name, content in members.items()]
    for (trace,) in (items_of(paths[0]), read(lzma.compress(tarred(members))), read(zipped(members))):
        assert (trace.person_id, trace.lon.tolist(), trace.seconds[0]) == ("007", [116.3, 116.4], START_S)
        np.testing.assert_allclose(trace.ele, [30.48, np.nan])
        assert trace.mode_labels == [{"start_ms": (START_S + 1) * 1000, "end_ms": (START_S + 60) * 1000, "mode": "bus"}]


def test_porto(read):
    rows = f'TRIP_ID,TAXI_ID,TIMESTAMP,POLYLINE\n"1","9","{START_S}","[[-8.6,41.1], [-8.7,41.2]]"\n"2","9","5","[]"\n'
    trace, empty = read(rows)
    assert (trace.source_format, trace.person_id, trace.lat.tolist(), empty.n_points) == ("porto", "9", [41.1, 41.2], 1)
    assert (trace.seconds - START_S).tolist() == [0, 15]


def test_tdrive_is_in_beijing_time(read):
    (trace,) = read("7,2024-03-15 21:05:00,116.5,39.9\n", format="tdrive")
    assert (trace.person_id, trace.seconds[0], trace.lon[0]) == ("7", START_S, 116.5)


def test_grab(read):
    header = "trj_id,driving_mode,osname,pingtimestamp,rawlat,rawlng,speed,bearing,accuracy\n"
    (trace,) = read(header + "".join(f"70,car,ios,{START_S + n},1.3,103.8,9,0,4\n" for n in (1, 0)))
    assert (trace.source_format, trace.source_id, trace.lon[0]) == ("grab", "70", 103.8)
    assert trace.mode_labels == [{"start_ms": START_S * 1000, "end_ms": START_S * 1000 + 1000, "mode": "car"}]


def test_didi_is_moved_from_gcj02(read):
    # A pair that the converters in wide use agree on.
    (trace,) = read(f"d,o,{START_S},116.41024449916938,39.91640428150164\n", format="didi")
    assert (trace.person_id, trace.source_id) == ("d", "o")
    assert (trace.lon[0], trace.lat[0]) == pytest.approx((116.404, 39.915), abs=1e-7)


def test_gcj02_round_trips_in_china_and_leaves_the_rest():
    lon, lat = np.array([104.06, 108.94, 2.35]), np.array([30.67, 34.26, 48.85])
    shifted = np.array([lon, lat]) + np.array(gcj02_shift(lon, lat)) * [1, 1, 0]
    np.testing.assert_allclose(to_wgs84(*shifted, "GCJ-02"), [lon, lat], atol=1e-7, rtol=0)


def test_check_ins_keep_people_and_places(read):
    (trace,) = read("id,time,cell_id,lon,lat\n5,1700000900,B,1,2\n5,1700000000,A,3,4\n", format="calls")
    assert (trace.person_id, trace.place_id) == ("5", ["A", "B"])
    assert read("time,lon,lat\n1700000000,1,2\n", "u07.csv", format="checkins")[0].person_id == "u07"
    (trace,) = read(
        "4\tv\tc\tCaf\xe9 bar\t40.7\t-74\t-240\tFri Mar 15 13:05:00 +0000 2024\n".encode("latin-1"), format="foursquare"
    )
    assert (trace.person_id, trace.place_id, trace.seconds[0], trace.lon[0]) == ("4", ["v"], START_S, -74)


def test_official_worldtrace_with_its_metadata(tmp_path):
    rows = (
        "time,latitude,longitude,altitude,osm_way_id,matched_latitude,matched_longitude,matched_distance,matched_type\n"
        "2024-03-15 13:05:00,48.1,11.5,520,77,48.2,11.6,3.0,matched\n"
    )
    meta = {"Owner": "ann", "Description": "To work", "Tags": "car, city", "Uploaded": "15 March 2024 at 13:05"}
    sidecar = write(tmp_path / "Meta.zip", zipped({"Meta/12.json": json.dumps(meta)}))
    described, bare = items_of(write(tmp_path / "Trajectory.zip", zipped({"T/12.csv": rows, "T/13.csv": rows})))
    assert (described.lat[0], described.ele[0], described.source_id, described.owner) == (48.1, 520, "12", "ann")
    assert (described.description, described.tags, described.uploaded_at) == ("To work", ["car", "city"], START)
    assert (bare.owner, items_of(sidecar)) == (None, [])


@pytest.mark.parametrize("step", [1, -1])
def test_osm_dump_with_its_metadata_first_or_last(read, step):
    metadata = (
        b'<gpxFiles><gpxFile id="1234" timestamp="2024-03-15T13:05:00Z" user="ann"><description>A &amp; B</description>'
        b'<tags><tag>car</tag></tags></gpxFile><gpxFile id="5"/></gpxFiles>'
    )
    members = [("top/metadata.xml", metadata), ("top/identifiable/000/001/000001234.gpx", drive())]
    (trace,) = read(lzma.compress(tarred(dict(members[::step]))))
    assert (trace.source_id, trace.owner, trace.description, trace.tags) == ("osm:1234", "ann", "A & B", ["car"])
    assert trace.uploaded_at == START


def test_a_landing_pack_describes_its_traces_and_refusals(read):
    def info(osm_id, owner):
        return TraceInfo(osm_id, owner, "a.gpx", "<gpx >", ("features", "Point"), START, "identifiable", 3)

    pack = pack_bytes(
        [(info(1, "ann"), zipped({"a": drive()})), (info(2, "sunnypilot"), drive()), (info(3, "bob"), b"")]
    )
    ann, shared, refusal = read(pack, "osm-1.pack.zip")
    assert (ann.source_id, ann.person_id, ann.uploaded_at) == ("osm:1", "ann", START)
    assert (shared.owner, shared.person_id, refusal.about["owner"]) == ("sunnypilot", None, "bob")


def test_geojson_points(read):
    point = {"geometry": {"type": "Point", "coordinates": [7.6, 51.9]}, "properties": {"time": START.isoformat()}}
    (trace,) = read(json.dumps({"features": [point]}))
    assert (trace.lon[0], trace.lat[0], trace.seconds[0]) == (7.6, 51.9, START_S)
