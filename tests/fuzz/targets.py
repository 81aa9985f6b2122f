"""Each reader with good files to spoil. A reader may raise `UserError`, and nothing else."""

import bz2
import gzip
import json
import lzma
import zipfile
from collections.abc import Callable
from compression import zstd
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.parquet as pq

import worldtrace
from tests.fuzz.mutations import mutated
from tests.sources.samples import START, tarred, zipped
from worldtrace.model.classification.labels import read_label_file
from worldtrace.model.generation.sources import file_routes
from worldtrace.pipelines import trajectory_rows
from worldtrace.pipelines.cleaning.clean import clean
from worldtrace.pipelines.cleaning.recording import recordings
from worldtrace.pipelines.crawl.packs import TraceInfo, pack_bytes
from worldtrace.pipelines.outlines import read_outlines
from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.simulation.gpx_files import gpx_bytes
from worldtrace.pipelines.simulation.town import TOWN_CENTRE, make_town, write_osm
from worldtrace.pipelines.sources.files import FileReader
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.rows import TraceRows
from worldtrace.pipelines.sources.trace import Trace
from worldtrace.pipelines.visits.people import read_people
from worldtrace.schemas.settings import Settings, load_settings
from worldtrace.schemas.traces import Limits

PACKINGS = [
    gzip.compress,
    bz2.compress,
    partial(lzma.compress, preset=0),
    zstd.compress,
    lambda content: tarred({"a": content, "b" * 120: content}),
    *(partial(lambda method, content: zipped({"a": content}, method), method) for method in (0, 8, 12, 14)),
]


class Target(NamedTuple):
    file_name: str
    read: Callable[[Path], object]
    make: Callable[[object], bytes]  # a spoilt file, from a random generator


@cache
def town(file_format):
    nodes, ways = make_town(0, 6, TOWN_CENTRE)
    turns = [(ways[0][0], ways[0][1][-1], ways[1][0], "no_straight_on")]
    with TemporaryDirectory() as folder:
        write_osm(f"{folder}/town.osm", nodes, ways, turns)
        with osmium.SimpleWriter(osmium.io.File(f"{folder}/out", file_format)) as writer:
            osmium.apply(f"{folder}/town.osm", writer)
        return Path(folder, "out").read_bytes()


@cache
def _network_and_drive():
    with TemporaryDirectory() as folder:
        (path := Path(folder, "town.pbf")).write_bytes(town("pbf"))
        return worldtrace.RoadNetwork.from_osm(path), Simulator.from_osm(path).drive(0, 0, 90, Receiver(hz=1))


def _good_sources():
    drive = _network_and_drive()[1]
    fixes = [
        (datetime.fromtimestamp(1_700_000_000 + second, UTC), round(lon, 6), round(lat, 6))
        for second, (lon, lat) in enumerate(zip(drive.lon.tolist(), drive.lat.tolist(), strict=True))
    ]
    times, lons, lats = zip(*fixes, strict=True)

    def lines(header, row):
        return (header + "".join(row.format(t=t, x=x, y=y, s=int(t.timestamp())) for t, x, y in fixes)).encode()

    def parquet(**columns):
        pq.write_table(pa.table(columns), sink := pa.BufferOutputStream(), compression="none", row_group_size=50)
        return sink.getvalue().to_pybytes()

    points = [
        {"geometry": {"type": "Point", "coordinates": [x, y]}, "properties": {"time": t.isoformat()}}
        for t, x, y in fixes
    ]
    return {
        "gpx": [gpx_bytes(drive)],
        "csv": [
            lines("trip,user,time,lon,lat,ele,travel_mode\n", '1,"a",{t:%Y-%m-%dT%H:%M:%S}+02:00,{x},{y},5,car\n'),
            lines("A title\r\ndate;time;lon;lat\r\n", "{t:%d/%m/%Y};{t:%I:%M:%S %p};{x};{y}\r\n"),
            lines("t\tgeometry\n", "{s}\tPOINT ({x} {y})\n"),
            lines("Geolife trajectory\n\n\n\n\n0\n", "{y},{x},0,-777,1.5,{t:%Y-%m-%d,%H:%M:%S}\n"),
            f'TRIP_ID,TAXI_ID,TIMESTAMP,POLYLINE\n1,2,1700000000,"{[[x, y] for _, x, y in fixes[::15]]}"\n'.encode(),
        ],
        "json": [
            json.dumps({"features": points}).encode(),
            json.dumps({"driverID": 1, "lngs": lons, "lats": lats, "time_gap": list(range(90))}).encode(),
        ],
        "parquet": [
            parquet(trip=["a"] * 90, time=times, lon=lons, lat=lats),
            parquet(t=range(90), geometry=[b"\1\1\0\0\0" + np.array([x, y]).tobytes() for _, x, y in fixes]),
        ],
    }


def ingest_and_process(path):
    """What the tasks of `build` do with a file. None of it may fail, or the file would fail its batch."""
    rows, settings = TraceRows(), Settings()
    items = list(FileReader(SourceOptions(), Limits()).read(str(path)))
    assert items, "the file has neither a trace nor a refusal"
    for item in items:
        (rows.add if isinstance(item, Trace) else rows.add_refusal)(item)
    for recording in recordings(rows.take()):
        cleaned = clean(recording, settings)
        pieces = [kept.piece for kept in cleaned.kept]
        n_fixes = sum(len(piece.seconds) for piece in pieces) + sum(row["n_points"] for row in cleaned.rejections)
        assert n_fixes == len(recording.time_ms), "the fixes do not add up"
        for piece in pieces:
            trajectory_rows.piece_columns(piece, settings)
            _network_and_drive()[0].match(piece.lon, piece.lat, piece.seconds)


def _match_on(path):
    drive = _network_and_drive()[1]
    worldtrace.RoadNetwork.from_osm(path).match(drive.lon, drive.lat, drive.seconds)


def _one_of(good):
    return lambda random: mutated(random.choice(good), random)


def _packed(good):
    def make(random):
        content = random.choice(good)
        for pack in random.choices(PACKINGS, k=random.choice([1, 1, 2])):
            content = pack(content)
        return mutated(content, random)

    return make


def _with_sidecar(members, name):
    return lambda random: zipped(members | {name: mutated(members[name], random)})


def targets():
    good = _good_sources()
    gpx, plt = good["gpx"][0], good["csv"][3]
    pack = zipfile.ZipFile(
        pa.BufferReader(pack_bytes([(TraceInfo(1, "a", "b", "c", ("d",), START, "public", 9), gpx)]))
    )
    labels = b"Start Time\tEnd Time\tTransportation Mode\n2023/11/14 22:13:20\t2023/11/14 22:14:20\tbus\n"
    metadata = b'<a><gpxFile id="1" timestamp="2024-03-15T13:05:00Z" user="a"><tags><tag>car</tag></tags></gpxFile></a>'
    ring = [[0, 0], [1, 0], [1, 1], [0, 0]]
    country = {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"iso_a2": "ES"}}
    route = json.dumps({"type": "LineString", "coordinates": [[9, 50], [9.01, 50], [9.01, 50.01]]}).encode()
    settings = b"[limits]\nmax_nesting = 3\n[cuts]\nmax_gap_s = 30\n[enrich]\nh3_resolution = 7\ntest_share = 0.1\n"
    return {
        **{kind: Target(f"a.{kind}", ingest_and_process, _one_of(files)) for kind, files in good.items()},
        "archives": Target("a.zip", ingest_and_process, _packed([gpx, good["csv"][0], good["parquet"][0]])),
        "read_gpx": Target("a.gpx", worldtrace.read_gpx, _one_of([gpx, gzip.compress(gpx), zipped({"a": gpx})])),
        "pack": Target(
            "osm-1.pack.zip",
            ingest_and_process,
            _with_sidecar({name: pack.read(name) for name in pack.namelist()}, "traces.json"),
        ),
        "labels": Target(
            "a.zip",
            ingest_and_process,
            _with_sidecar({"1/Trajectory/a.plt": plt, "1/labels.txt": labels}, "1/labels.txt"),
        ),
        "dump": Target(
            "a.zip",
            ingest_and_process,
            _with_sidecar({"metadata.xml": metadata, "public/000/000/000000001.gpx": gpx}, "metadata.xml"),
        ),
        "pbf": Target("a.osm.pbf", _match_on, _one_of([town("pbf"), *[town("pbf,pbf_compression=none")] * 4])),
        "osm": Target("a.osm", _match_on, _one_of([town("osm")])),
        "outlines": Target("a.geojson", read_outlines, _one_of([json.dumps({"features": [country]}).encode()])),
        "people": Target("a.csv", read_people, _one_of([b"id;age;sex;home_lon;home_lat\na;25-34;f;1,5;2\nb;7;;;\n"])),
        "classes": Target("a.csv", lambda path: read_label_file(str(path)), _one_of([b'person_id,label\na,"Bus"\n'])),
        "route": Target("a.geojson", partial(file_routes, options=SourceOptions()), _one_of([route])),
        "settings": Target("a.toml", load_settings, _one_of([settings])),
    }
