"""What fuzzing and the bombs have found, and a short run of the fuzzer."""

import gzip
import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import bombs
from tests.fuzz.__main__ import findings
from tests.fuzz.targets import Target, targets
from tests.sources.samples import items_of, write, zipped
from worldtrace.model.generation.sources import file_routes
from worldtrace.pipelines.outlines import read_outlines
from worldtrace.pipelines.sources import json_tracks
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.trace import Refusal, Trace
from worldtrace.pipelines.sources.values import NO_TIME
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.settings import load_settings
from worldtrace.schemas.traces import Limits

HEADER = b"id,time,lon,lat\n" + b"1,1,1.5,1.5\n" * 20


def test_a_short_run_finds_nothing(tmp_path):
    assert not [found for name, target in targets().items() for found in findings(target, name, tmp_path, 0, 60)]


def test_the_fuzzer_reports_a_failure_once_and_keeps_its_file(tmp_path):
    (found,) = findings(Target("a", lambda path: 1 / 0, lambda random: b"spoilt"), "a", tmp_path, 0, 3)
    assert "ZeroDivisionError" in found
    assert (tmp_path / "0-0-a").read_bytes() == b"spoilt"


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress((b"<gpx>" + b"<trkpt/>" * 1000 + b"</gpx>") * 100),
        lambda: gzip.compress(HEADER + b"1,1,1,1\n" * 100_000),
        lambda: gzip.compress(HEADER + b"x\n" * 20_000),
        lambda: gzip.compress(HEADER.replace(b",", b" ") + b" " * 900_000),
        lambda: gzip.compress(HEADER + (b"\xff" * 999 + b",1,1,1\n") * 500),
        lambda: bombs.parquet("a", 100_000, 1),
        lambda: bombs.parquet("a" * 10_000, 1000, 1),
    ],
    ids=["points", "rows", "ragged lines", "blanks", "foreign bytes", "Parquet rows", "Parquet ids"],
)
def test_what_costs_more_than_its_bytes_meets_the_limit_sooner(tmp_path, make):
    *_, last = items_of(write(tmp_path / "a", make()), Limits(free_unpacked_mb=1))
    assert last.reason is Reason.OVER_LIMIT


def test_no_spoilt_byte_of_a_parquet_footer_ends_the_process(tmp_path):
    points = pa.table({"id": ["a", "b"] * 2, "time": range(4), "lon": [1.5] * 4, "lat": [2.5] * 4})
    pq.write_table(points, path := tmp_path / "a.parquet", row_group_size=2, store_schema=False)
    good = path.read_bytes()
    footer = range(len(good) - 8 - int.from_bytes(good[-8:-4], "little"), len(good) - 8)
    outcomes = {type(items_of(write(path, good[:at] + b"\0" + good[at + 1 :]))[0]) for at in footer}
    assert outcomes == {Trace, Refusal}


def test_the_unread_size_of_a_bomb_buys_it_nothing(tmp_path):
    content = gzip.compress(b"<gpx>" + b"<a/>" * 2_000_000) + bytes(20_000_000)
    (refusal,) = items_of(write(tmp_path / "a", content), Limits(free_unpacked_mb=1, max_unpack_ratio=1))
    assert refusal.reason is Reason.OVER_LIMIT


def test_json_of_countless_values_is_refused_unparsed(tmp_path, monkeypatch):
    monkeypatch.setattr(json_tracks, "_MAX_VALUES", 100)
    (refusal,) = items_of(write(tmp_path / "a", b'{"type": "Point", "features": [' + b"[]," * 60))
    assert refusal.reason is Reason.OVER_LIMIT


def test_a_long_polyline_is_not_copied_for_each_of_its_points(tmp_path):
    row = b'1,1,1700000000,"[%s[1,1]]"\n' % (b"[8.123456,41.123456]," * 200_000)
    (trace,) = items_of(write(tmp_path / "a", b"TRIP_ID,TAXI_ID,TIMESTAMP,POLYLINE\n" + row))
    assert len(trace) == 200_001


def test_a_pack_with_an_endless_list_is_refused_in_little_memory(tmp_path):
    path = write(tmp_path / "osm-1.pack.zip", zipped({"1.original": b"", "traces.json": b" " * (200 << 20)}))
    tracemalloc.start()
    refusal, *_ = items_of(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "damaged" in refusal.detail
    assert peak_bytes < 150 << 20


def test_a_time_past_all_range_is_no_time(tmp_path):
    trip = {"driverID": 1, "lngs": [1, 2, 3], "lats": [1, 2, 3], "time_gap": [5, 1e308, None]}
    (trace,) = items_of(write(tmp_path / "a", json.dumps(trip)))
    assert trace.time_us.tolist() == [5_000_000, NO_TIME, NO_TIME]


def test_parquet_whose_chunk_is_misnamed_is_read_by_its_schema(tmp_path):
    before, _, after = bombs.parquet("a", 3, 1).rpartition(b"trip")
    (trace,) = items_of(write(tmp_path / "a", before + b"tri-" + after))
    assert (trace.source_id, len(trace)) == ("a", 3)


RING = '{"features": [{"properties": {"code": "ES"}, "geometry": {"type": "Polygon", "coordinates": %s}}]}'


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_outlines, RING % f"[[[{'9' * 400}, 0]]]"),
        (read_outlines, RING % ("[" * 3000)),
        (load_settings, f"[filters]\nmax_speed_kmh = {'9' * 400}"),
        (load_settings, f"a = {'[' * 3000}"),
        (lambda path: file_routes(path, SourceOptions()), f'{{"type": "LineString", "coordinates": [[{"9" * 400}]]}}'),
    ],
    ids=["huge corner", "deep outline", "huge setting", "deep setting", "huge route"],
)
def test_huge_numbers_and_deep_nesting_get_a_message(tmp_path, read, text):
    with pytest.raises(UserError):
        read(str(write(tmp_path / "a.json", text)))
