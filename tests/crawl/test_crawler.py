import gzip
import random
from datetime import timedelta

import pytest

from tests.crawl.landed import landed, landed_ids
from tests.crawl.osm_server import START, TOKEN, Reply, Trace, page, redirect
from worldtrace.pipelines.crawl.packs import TraceInfo


def test_an_original_lands_untouched_with_its_metadata(osm, crawl, landing):
    body = gzip.compress(b"<gpx/>")
    osm.add(Trace(7, "Zoë & co/1", "<b>Köln</b> by car", ("a b", "车"), body=body, content_type="application/gzip"))
    assert crawl("--user", "Zoë & co/1").startswith("1 fetched")
    uploaded_at = START + timedelta(hours=7)
    info = TraceInfo(
        7, "Zoë & co/1", "drive_7.gpx", "<b>Köln</b> by car", ("a b", "车"), uploaded_at, "identifiable", 6000
    )
    assert landed(landing) == [(info, body)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), [1, 2, 3]),
        (("--all",), [1, 2, 3, 4, 5, 6]),
        (("--user", "ann"), [2, 4]),
        (("--user", "ann", "--user", "dragonpilot"), [1, 2, 4]),
        (("--user", "ann", "--motorized"), [2]),
        (("--tag", "hiking"), [4, 6]),
        (("--tag", "hiking", "--user", "bo"), [6]),
        (("--tag", "nobody-uses-this"), []),
        (("--description", "CARPATH"), [5]),
        (("--all", "--limit", 2), [5, 6]),
    ],
)
def test_selection(osm, crawl, landing, options, expected):
    osm.add(
        Trace(1, "dragonpilot", ""),
        Trace(2, "ann", "Tuesday", ("Car",)),
        Trace(3, "bo", "Driving to Lyon", visibility="public"),
        Trace(4, "ann", "From the car park", ("hiking",)),
        Trace(5, "bo", "Carpathians"),
        Trace(6, "bo", "Hills", ("hiking",)),
        Trace(7, visibility="trackable"),
    )
    crawl(*options)
    assert landed_ids(landing) == expected


def test_later_runs_fetch_and_list_only_what_is_new(osm, crawl, landing):
    osm.add(*map(Trace, range(1, 101)))
    crawl()
    crawl()
    assert [request.path for request in osm.requests] == ["/traces"]
    osm.add(*map(Trace, range(101, 126)))
    crawl()
    assert sorted(osm.downloads()) == list(range(101, 126))
    assert len(osm.requests) == 2 + 3 * 25
    assert landed_ids(landing) == list(range(1, 126))


def test_a_wider_selection_reads_old_pages_again(osm, crawl):
    osm.add(Trace(1, "ann", "A walk"), *map(Trace, range(2, 45)))
    crawl()
    crawl("--all")
    assert osm.downloads() == [1]


def test_relist_finds_an_old_trace_made_public(osm, crawl):
    osm.add(Trace(1, visibility="trackable"), *map(Trace, range(2, 45)))
    crawl()
    osm.add(Trace(1))
    crawl("--relist")
    assert osm.downloads() == [1]


def test_a_day_long_ago_is_found_without_paging_back_to_it(osm, crawl, landing):
    osm.add(*map(Trace, range(1, 4001)))
    crawl("--since", "2023-06-11", "--until", "2023-06-11")
    assert landed_ids(landing) == list(range(240, 264))
    assert len(osm.requests) - 3 * 24 <= 12


@pytest.mark.parametrize("seed", range(4))
def test_periods_in_any_order_land_each_trace_once(osm, crawl, landing, seed):
    """Ids have gaps, and times are up to five minutes out of order."""
    rng = random.Random(seed)
    for rank, osm_id in enumerate(sorted(rng.sample(range(1, 10**7), 90))):
        osm.add(Trace(osm_id, uploaded_at=START + timedelta(minutes=2 * rank + rng.randrange(5))))
    expected = set()
    for _ in range(6):
        since, until = (START + timedelta(minutes=minutes) for minutes in sorted(rng.sample(range(-20, 220), 2)))
        crawl("--since", since.isoformat(), "--until", until.isoformat())
        expected |= {trace.id for trace in osm.traces.values() if since <= trace.uploaded_at < until}
        assert landed_ids(landing) == sorted(expected)
    crawl()
    assert landed_ids(landing) == sorted(osm.traces)


def test_pending_traces_are_fetched_by_a_later_run_for_another_period(osm, crawl, landing):
    osm.add(*(Trace(osm_id, pending=osm_id in (3, 4)) for osm_id in range(1, 72)))
    assert "2 pending" in crawl("--until", "2023-06-01")
    osm.add(Trace(3))
    del osm.traces[4]
    assert "1 gone" in crawl("--since", "2023-06-03")
    assert landed_ids(landing) == [1, 2, 3, *range(5, 24), *range(48, 72)]
    crawl("--since", "2023-06-03")
    assert not any(request.path.endswith("before=5") for request in osm.requests)


@pytest.mark.parametrize(
    "bad",
    [
        page("Storage is offline"),
        Reply(200, b"\n<html><body>Sorry</body></html>", {"Content-Type": "application/gpx+xml"}),
        Reply(200, b""),
        Reply(200, Trace(2).body, fault="cut"),
        Reply(200, Trace(2).body, fault="unframed"),
        Reply(403, b"<Error>Request has expired</Error>"),
        Reply(404, b"<Error>NoSuchKey</Error>"),
        Reply(500),
        redirect("/blobs/2/file"),
        redirect("file:///nowhere"),
        redirect("http://[broken"),
    ],
)
def test_a_failed_download_is_left_for_the_next_run(osm, crawl, landing, bad):
    osm.add(*map(Trace, (1, 2, 3)))
    osm.override = lambda request: request.path.startswith("/blobs/2/") and bad
    assert "1 failed" in crawl()
    assert landed_ids(landing) == [1, 3]
    osm.override = lambda request: None
    crawl()
    assert [original for _, original in landed(landing)] == [Trace(osm_id).body for osm_id in (1, 2, 3)]


@pytest.mark.parametrize("token", ["", TOKEN])
def test_an_outage_stops_the_run_and_loses_nothing(osm, crawl, landing, monkeypatch, token):
    monkeypatch.setenv("OSM_TOKEN", token)
    osm.add(*map(Trace, range(1, 31)))
    osm.storage_is_offline = True
    with pytest.raises(SystemExit, match="3 downloads in a row failed"):
        crawl()
    osm.storage_is_offline = False
    crawl()
    assert landed_ids(landing) == list(range(1, 31))


@pytest.mark.parametrize(("token", "status"), [("", 404), (TOKEN, 404), (TOKEN, 403)])
def test_a_trace_withdrawn_after_it_was_listed_is_passed_over(osm, crawl, landing, monkeypatch, token, status):
    monkeypatch.setenv("OSM_TOKEN", token)
    osm.add(Trace(1), Trace(2))
    osm.override = lambda request: request.path.endswith("/2/data") and Reply(status)
    assert "1 gone" in crawl()
    assert landed_ids(landing) == [1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'id="trace_list"', b'id="traces"'),
        (b"<tr>", b"<tr><td>new column</td>"),
        (b"datetime=", b"data-time="),
        (b'datetime="2023-06', b'datetime="2023-13'),
        (b"6000 points", b"6,000 fixes"),
        (b"/user/sunnypilot/traces/", b"/gps/"),
        (b'<p class="fs-6 mb-0">', b"<div>"),
    ],
)
def test_a_changed_layout_is_an_error(osm, crawl, old, new):
    osm.add(Trace(1))
    osm.override = lambda request: Reply(200, osm.route(request).body.replace(old, new))
    with pytest.raises(SystemExit, match=r"layout .* has changed"):
        crawl()


def test_a_changed_pager_does_not_end_the_crawl(osm, crawl, landing):
    osm.add(*map(Trace, range(1, 41)))
    osm.override = lambda r: (
        r.path.partition("?")[0] == "/traces" and Reply(200, osm.route(r).body.replace(b"before=", b"cursor="))
    )
    crawl()
    assert landed_ids(landing) == list(range(1, 41))


def test_a_server_that_ignores_the_cursor_is_an_error(osm, crawl):
    osm.add(*map(Trace, range(1, 41)))
    osm.override = lambda request: "before=" in request.path and redirect("/traces", 301)
    with pytest.raises(SystemExit, match="ignores `before`"):
        crawl()


def test_a_cut_page_is_not_taken_for_the_last(osm, crawl):
    osm.add(*map(Trace, range(1, 41)))
    osm.override = lambda request: Reply(200, osm.route(request).body, fault="unframed")
    with pytest.raises(SystemExit, match="cut short"):
        crawl()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--user", "nobody"), "no active user 'nobody'"),
        (("--user", ""), "cannot be empty"),
        (("--since", "2023-06-02", "--until", "2023-06-01"), "is after --until"),
        (("--rate", 0), "above zero"),
        (("--limit", 0), "1 or more"),
        (("--server", "example"), "such as https"),
        (("--lake", "lake"), "goes with --recheck"),
        (("--recheck",), "not a landing area"),
    ],
)
def test_mistakes_are_named(crawl, options, message):
    with pytest.raises(SystemExit, match=message):
        crawl(*options)
