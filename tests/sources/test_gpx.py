import gzip
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import worldtrace
from tests.sources.samples import START, document, drive, point, write, zipped
from worldtrace.pipelines.sources import streams
from worldtrace.pipelines.sources.rows import TraceRows
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.traces import Limits


@pytest.fixture(scope="module")
def rows_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("gpx") / "a.gpx"
    return lambda content: worldtrace.read_gpx(write(path, content)).to_pylist()


def test_a_row_per_point_with_its_track_and_segment(rows_of):
    body = f"{point(inner='<ele>-3E-4</ele>')}</trkseg><trkseg/><trkseg>{point()}</trkseg></trk><trk><trkseg>{point()}"
    rows = rows_of(zipped({"a": document(body), "b": drive(1)}))
    assert rows[0] == {"track": 0, "segment": 0, "time": None, "lon": 11.5, "lat": 48.1, "ele": -0.0003}
    assert [(row["track"], row["segment"]) for row in rows] == [(0, 0), (0, 2), (1, 0), (2, 0)]


def test_documents_joined_in_one_body_stay_apart(read):
    first, second = read(drive(2) + b"\xef\xbb\xbf" + drive(3))
    assert (len(first), len(second), first.damage, second.damage, first.creator) == (2, 3, None, None, "A & B")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.replace("A &amp; B", "Müller & Söhne").encode("latin-1"),
        lambda text: text.replace(' xmlns="http://www.topografix.com/GPX/1/1"', ""),
        lambda text: text.replace("<", "<g:").replace("<g:/", "</g:").replace("<g:?", "<?"),
        lambda text: text.replace('"', "'").replace("=", " =\r\n ").replace("<time>", "<time>\n ").replace("</", " </"),
        lambda text: text.replace("</trkpt>", "<extensions><x:time>2000-01-01T00:00:00</x:time></extensions></trkpt>"),
        lambda text: text.replace("<trkseg>", f"<!-- {point()} --><desc><![CDATA[{point()}]]></desc><trkseg>"),
        lambda text: text.replace("<time>", "<time><![CDATA[").replace("</time>", "]]></time>"),
        lambda text: text.replace("<ele>", '<link href="a>b/"/><ele>'),
        lambda text: text.replace("<trk>", '<wpt lat="1" lon="2"><time>2000-01-01T00:00:00Z</time></wpt><trk>'),
    ],
)
def test_form_makes_no_difference(rows_of, change):
    assert rows_of(change(drive().decode())) == rows_of(drive())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", None),
        ("48,25", 48.25),
        ("4.825e1", 48.25),
        (" +.5 ", 0.5),
        ("-180.02", -180.02),
        ("NaN", None),
        ("1.2.3", None),
        ("-", None),
        ("1e", None),
        ("1e999", None),
    ],
)
def test_odd_numbers_are_repaired_or_null_and_never_zero(rows_of, text, value):
    (row,) = rows_of(document(point(text, inner=f"<ele>{text}</ele>")))
    assert (row["lat"], row["ele"], row["lon"]) == (value, value, 11.5)


@given(st.floats(-180, 180), st.datetimes(timezones=st.just(UTC)))
def test_values_agree_with_python(rows_of, lon, time):
    (row,) = rows_of(document(point(f"{lon:.9f}", repr(lon), f"<time>{time.isoformat()}</time>")))
    assert (row["lat"], row["time"]) == (float(f"{lon:.9f}"), time)
    assert row["lon"] == pytest.approx(lon, abs=1e-13)


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2024-03-15T06:05:00-07:00", START),
        ("2024-03-15T14:05:00+0100", START),
        ("2024-03-15T13:05:00", START),
        ("2024-03-15 13:05:00.123456789z", START + timedelta(microseconds=123_456)),
        ("2300-01-01T00:00:00Z", datetime(2300, 1, 1, tzinfo=UTC)),
        ("0000-01-01T00:00:00Z", None),
        ("9999-12-31T23:00:00-05:00", None),
        ("2023-02-29T00:00:00Z", None),
        ("2024-03-15T13:61:00Z", None),
        ("2024-03-15T13:05:00 PST", None),
    ],
)
def test_times_become_utc_or_null(rows_of, text, time):
    assert rows_of(document(point(inner=f"<time>{text}</time>")))[0]["time"] == time


def test_a_leap_second_keeps_the_order(rows_of):
    stamps = "2016-12-31T23:59:59.9", "2016-12-31T23:59:60", "2016-12-31T23:59:60.5", "2017-01-01T00:00:00"
    times = [row["time"] for row in rows_of(document("".join(point(inner=f"<time>{s}Z</time>") for s in stamps)))]
    assert times == sorted(set(times))


def test_a_cut_anywhere_keeps_exactly_the_complete_points(read):
    whole = drive(2)
    for size in range(whole.index(b"</trkpt>") + 8, len(whole) - 1):
        (trace,) = read(whole[:size])
        assert (len(trace), trace.damage) == (whole[:size].count(b"</trkpt>"), "The document is cut short.")


def test_chunk_borders_change_nothing(rows_of, monkeypatch):
    content = (drive(20) + drive(2)).replace(b"<ele>", b"<!-- <trkpt> -- --><ele>")
    expected = rows_of(content)
    for size in (1, 7, 64):
        monkeypatch.setattr(streams, "CHUNK_BYTES", size)
        monkeypatch.setattr(streams.Stream, "peek", lambda self, size: content[:size])
        assert rows_of(content) == expected
    assert len(expected) == 22


def test_junk_and_unclosed_points_are_flagged(read):
    for content in (drive() + b"junk", drive().replace(b"</trkpt>", b"", 1)):
        (trace,) = read(content)
        assert trace.lat.tolist() == [48, 48.0001, 48.0002]
        assert trace.damage


@pytest.mark.parametrize(
    ("content", "reason", "words"),
    [
        (b"", Reason.UNREADABLE_FILE, "empty"),
        (b"<!DOCTYPE html><html>Offline</html>", Reason.UNREADABLE_FILE, "HTML"),
        (drive()[:150], Reason.UNREADABLE_FILE, "cut short"),
        (drive().replace(b"trkpt", b"rtept"), Reason.NO_TRACK_POINTS, "no track points"),
        (b"<gpx/>", Reason.NO_TRACK_POINTS, "no track points"),
    ],
)
def test_files_with_no_points_are_refused_with_a_reason(read, content, reason, words):
    (refusal,) = read(content, "a.gpx")
    assert refusal.reason is reason
    assert words in refusal.detail


def test_read_gpx_raises_for_what_is_not_gpx(rows_of):
    with pytest.raises(ValueError, match="no GPX"):
        rows_of(b"<html/>")


def test_entities_are_never_expanded(rows_of, tmp_path):
    outside = write(tmp_path / "outside", "7")
    prolog = f'<!DOCTYPE gpx [<!ENTITY a "5"><!ENTITY b "&a;&a;"><!ENTITY c SYSTEM "{outside.as_uri()}">]>'
    (row,) = rows_of(document(point("&b;", inner="<ele>&c;</ele>"), prolog))
    assert (row["lat"], row["ele"], row["lon"]) == (None, None, 11.5)


def test_a_million_points_are_read_and_the_limit_holds(read):
    content = gzip.compress(document(point() * 1_000_000), 1)
    assert len(read(content)[0]) == 1_000_000
    assert read(content, limits=Limits(max_points_per_trace=999_999))[0].reason is Reason.OVER_LIMIT


def test_rows_keep_every_point_and_clip_what_overflows(read):
    rows = TraceRows()
    rows.add(*read(document(point("", "999") + "</trkseg><trkseg>" + point("-1e30", inner=""))))
    (row,) = rows.take().to_pylist()
    largest = np.iinfo(np.int32).max
    assert (row["lon_e7"], row["lat_e7"], row["ele_dm"]) == ([largest, 115_000_000], [None, -largest], [None, None])
    assert (row["time_ms"], row["n_timed"], row["segment_starts"]) == ([START.timestamp() * 1000, None], 1, [0, 1])
