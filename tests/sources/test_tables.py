import gzip
import io
import random
import struct
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.sources.samples import START, START_S, write
from worldtrace.pipelines.sources import delimited, files, tables
from worldtrace.pipelines.sources.archives import Share
from worldtrace.pipelines.sources.files import FileReader, read_traces
from worldtrace.pipelines.sources.gather import gather
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.traces import Limits

FIXES = [(trip, second, 11.5 + second / 8, lat) for second in range(4) for trip, lat in (("a", 48.25), ("b", -7.5))]
EXPECTED = {
    trip: [(START_S + second, lon, lat) for name, second, lon, lat in FIXES if name == trip] for trip in ("a", "b")
}


def table(spell=lambda time: time.isoformat(), header="trip_id,time,lon,lat", fixes=FIXES):
    rows = (f"{trip},{spell(START + timedelta(seconds=s))},{lon},{lat}\n" for trip, s, lon, lat in fixes)
    return f"{header}\n{''.join(rows)}"


def summary(traces):
    return {t.source_id: list(zip(t.seconds.tolist(), t.lon.tolist(), t.lat.tolist(), strict=True)) for t in traces}


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(fixes=FIXES[::-1]),
        table(header="Vehicle ID, GPS Time (UTC), LONGITUDE [deg], Latitude"),
        table(lambda time: f"{time:%d.%m.%Y %H:%M:%S}")
        .replace(",", ";")
        .replace(".2024", "_")
        .replace(".03", "~")
        .replace(".", ",")
        .replace("~_", ".03.2024"),
        table().replace(",", "\t").encode("utf-16"),
        table().replace(",", "   "),
        "\ufeff" + table().replace("\n", "\r\n"),
        table().replace("\n", "\r"),
        "sep=,\nExport of lat, lon and more\n\n" + table().replace("\nb", "\n\n,,,\nb"),
        table().replace("48.25\n", "48.25,,\n"),
        table().replace("\n", ",\n").replace("lat,", "lat"),
        table().replace("48.25\n", '48.25,"two\nlines"\n').replace("7.5\n", "7.5,\n").replace("lat", "lat,note"),
        table().replace("\n", ",x\n").replace("48.25,x", '48.25,"open', 1),
        table().replace("-7.5", "7.5° S"),
        table(lambda time: f"{time:%Y-%m-%d,%H:%M:%S}", "id,Date,Time,x,y"),
        table() + "\0" * 9,
    ],
)
def test_a_table_as_people_save_it_gives_the_same_traces(read, content):
    assert summary(read(content)) == EXPECTED


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y/%m/%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d-%b-%Y %H:%M:%S UTC",
        '"%B %dth, %Y %I:%M:%S\u202f%p"',
        "%a %b %d 15:%M:%S +0200 %Y",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M%S",
        1,
        1000,
        10**6,
        10**9,
    ],
)
def test_time_spellings(read, spelling):
    content = table(
        lambda time: f"{time:{spelling}}" if isinstance(spelling, str) else int(time.timestamp()) * spelling
    )
    traces = read(content)
    assert summary(traces) == EXPECTED
    assert not traces[0].time_is_relative


def test_spreadsheet_days_and_a_clock_without_colons(read):
    assert summary(read(table(lambda time: f"{time.timestamp() / 86400 + 25569:.9f}"))) == EXPECTED
    (trace,) = read("date,time,lon,lat\n20240315,90559,1,2\n20240315,90600,1,2\n")
    assert trace.time_us.astype("M8[us]").astype("M8[s]").astype(str).tolist() == [
        "2024-03-15T09:05:59",
        "2024-03-15T09:06:00",
    ]


@pytest.mark.parametrize(
    ("name", "cell", "seconds"), [("t", "1.5", 1.5), ("time_ms", "1500", 1.5), ("time", "0:01:30", 90)]
)
def test_times_with_no_date_are_relative(read, name, cell, seconds):
    (trace,) = read(f"{name},lon,lat\n{cell},1,2\n", timezone="Asia/Tokyo")
    assert (trace.seconds.tolist(), trace.time_is_relative) == ([seconds], True)


def test_a_time_zone_applies_to_times_with_none_and_follows_the_repeated_hour(read):
    clocks = "01:59:59", "02:00:00", "02:59:59", "02:00:00", "02:59:59", "03:00:00", "02:00:01Z"
    (trace,) = read(
        "time,lon,lat\n" + "".join(f"2024-10-27 {clock},1,2\n" for clock in clocks), timezone="Europe/Berlin"
    )
    assert (trace.seconds - 1_729_987_200).tolist() == [-1, 0, 3599, 3600, 7199, 7200, 7201]


def test_day_against_month_is_asked_unless_any_row_settles_it(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    content = table(lambda time: f"{time:03/04/%Y %H:%M:%S}")
    (refusal,) = read(content)
    assert "--dates" in refusal.detail
    assert "03/04/2024" in refusal.detail
    assert read(content, dates="dmy")[0].seconds[0] == START_S + 19 * 86400
    assert read(content + "c,03/13/2024 00:00:00,1,2\n")[0].seconds[0] == START_S - 11 * 86400


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("time,lat,lon\n1,116.3,39.9\n", "swapped"),
        ("time,x,y\n1,446097.6,4636565.4\n", "--crs"),
        ("when,lon,lat\n1,1,2\n", "--columns time="),
        ("time,lon,lat\nnoon,1,2\n", "no time in a known spelling"),
        ("time,lon,lat\n1,11°30'2\",48°6'1\"\n", "No row has a position"),
        ("1,11.51234,48.12345\n", "No header"),
    ],
)
def test_what_is_unclear_names_the_cause(tmp_path, content, words):
    with pytest.raises(UserError, match=words):
        list(read_traces(write(tmp_path / "a.csv", content)))


def test_columns_by_name_or_position(read):
    assert summary(read(table(header="p,q,r,s"), columns="id=P, time=q, lon=r, lat=s")) == EXPECTED
    assert summary(read(table(header="A title"), columns="id,time,lon,lat")) == EXPECTED
    assert summary(read(table(header="id,time,lat,lon"), columns="lon=lat,lat=lon")) == EXPECTED
    assert "no column 'nope'" in read(table(), columns="id=nope")[0].detail


def test_projected_positions_with_grouped_digits(read):
    (trace,) = read('time;x;y\n1;500.000,0;0\n2;"500,000.0";110 530,16\n', crs="EPSG:32616")
    np.testing.assert_allclose([trace.lon, trace.lat], [[-87, -87], [0, 1]], atol=1e-5)


def test_bad_rows_are_counted_and_bad_fixes_are_kept(read):
    junk = "trip_id,time,lon,lat\n,2024-03-15T13:05:00,1,2\na,1\na,2024-03-15T13:05:00,1,5,2\nTotal,,920,384\n"
    a, _, refusal = read(table() + junk + "a,2024-03-15T13:06:00,n/a,2\n")
    assert (refusal.reason, refusal.n_points) == (Reason.BAD_ROWS, 5)
    assert (len(a), np.isnan(a.lon[-1])) == (5, True)


def test_the_cut_last_row_of_a_damaged_file_is_not_trusted(read):
    a, b, refusal = read(gzip.compress(table().encode(), 0)[:-11])
    assert (len(a), len(b), refusal.n_points, bool(a.damage)) == (4, 3, 1, True)


def test_an_id_that_numbers_the_rows_is_no_trace_id_and_trips_restart_per_person(read):
    assert [len(trace) for trace in read("id,t,lon,lat\n" + "".join(f"{n},{n},1,2\n" for n in range(9)))] == [9]
    traces = read("driver,trip,t,lon,lat\nann,1,0,1,2\nbob,1,0,3,4\n")
    assert [(trace.person_id, trace.source_id) for trace in traces] == [("ann", "1"), ("bob", "1")]


def test_fixes_that_share_a_second_come_in_driving_order_however_the_rows_lie(read):
    rows = [f"{n // 10},{1 + (-1) ** n * 1e-6:.6f},{2 - n / 1e4:.4f}\n" for n in range(30)]
    random.Random(0).shuffle(rows)
    (trace,) = read("t,lon,lat\n" + "".join(rows))
    assert (np.diff(trace.lat) < 0).all()


def test_an_id_over_the_limit_is_divided(read):
    traces = read(table(), limits=Limits(max_points_per_trace=3))
    assert [(trace.source_id, len(trace)) for trace in traces] == [("a", 2), ("a", 2), ("b", 2), ("b", 2)]


@pytest.mark.parametrize("n_shares", [1, 2, 5, 30])
def test_shares_of_a_large_table_read_each_row_once(tmp_path, monkeypatch, n_shares):
    monkeypatch.setattr(tables, "ROWS_IN_MEMORY", 2)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    path, reader = write(tmp_path / "a.csv", table()), FileReader(SourceOptions(), Limits())
    fragments = [item for index in range(n_shares) for item in reader.read(str(path), Share(index, n_shares))]
    assert len(fragments) > 1
    assert summary(gather((fragment.points for fragment in fragments), {}, 100)) == EXPECTED


def test_parquet_with_typed_columns_or_a_geometry(read):
    trips, seconds, lon, lat = zip(*FIXES, strict=True)
    time = pa.array([(START_S + second) * 10**9 for second in seconds], pa.timestamp("ns", "Asia/Tokyo"))
    wkb = [struct.pack("<BIdd", 1, 1, x, y) for x, y in zip(lon, lat, strict=True)]
    for position in ({"lng": pa.array(lon, pa.float32()), "lat": lat}, {"geometry": wkb}):
        buffer = io.BytesIO()
        pq.write_table(pa.table({"trip": pa.array(trips).dictionary_encode(), "ts": time, **position}), buffer)
        assert summary(read(buffer.getvalue())) == summary(read(gzip.compress(buffer.getvalue()))) == EXPECTED
    assert "damaged" in read(buffer.getvalue()[:-20])[0].detail


def test_a_large_parquet_file_is_shared_by_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_ARCHIVE_SHARE_BYTES", 1)
    monkeypatch.setattr(files, "_TABLE_SHARE_BYTES", 200)
    trips, seconds, lon, lat = zip(*FIXES, strict=True)
    path, reader = tmp_path / "a", FileReader(SourceOptions(), Limits())
    pq.write_table(pa.table({"trip": trips, "t": np.add(seconds, START_S), "x": lon, "y": lat}), path, row_group_size=3)
    n_shares = reader.n_shares(str(path), path.stat().st_size, 2)
    fragments = [item for index in range(n_shares) for item in reader.read(str(path), Share(index, n_shares))]
    assert len(fragments) == 3
    assert summary(gather((fragment.points for fragment in fragments), {}, 100)) == EXPECTED


def test_part_files_are_one_table_even_with_one_row_per_id_in_each(read):
    parts = [read("id,t,lon,lat\n" + "".join(f"{n},{n + i},1,2\n" for n in range(9)), f"part-{i}") for i in (0, 1)]
    (unnamed,) = read("t,lon,lat\n0,1,2\n", "part-2")
    traces = gather([*(fragment.points for (fragment,) in parts), unnamed.points], {}, 100)
    assert [len(trace) for trace in traces] == [2] * 9 + [1]


def test_an_endless_id_is_written_out_before_the_table_ends():
    batch = pa.table({"time_us": np.arange(1_500_000), "lon": np.ones(1_500_000), "lat": np.ones(1_500_000)})
    batches = iter([batch.set_column(0, "time_us", [np.arange(1_500_000) + n * 1_500_000]) for n in range(5)])
    assert len(next(gather(batches, {}, 1_000_000))) == 900_000
    assert len(list(batches)) == 2
