from importlib.metadata import version
from itertools import pairwise

import pytest

from tests.crawl.landed import landed_ids
from tests.crawl.osm_server import TOKEN, Reply, Trace, redirect
from worldtrace.cli import main
from worldtrace.pipelines.crawl.client import Access
from worldtrace.schemas.errors import UserError


def gaps_s(osm):
    return [later.at_s - earlier.at_s for earlier, later in pairwise(osm.requests)]


@pytest.mark.parametrize("options", [[], ["--osm-agreed"], ["--contact", "me@example.org"]])
def test_openstreetmap_is_not_crawled_without_a_contact_and_agreement(landing, options):
    with pytest.raises(SystemExit, match=r"Operations Working Group.*2013 dump"):
        main(["crawl", "--out", str(landing), *options])
    assert not landing.exists()


@pytest.mark.parametrize("server", ["https://API.OpenStreetMap.org.", "http://osm.org:80"])
def test_agreement_is_needed_under_each_of_its_names(server):
    with pytest.raises(UserError, match="agreement"):
        Access(server, 1)
    assert Access(server, 1, "me@example.org", has_agreement=True)


def test_every_request_keeps_the_rate_and_says_who_asks(osm, crawl):
    osm.add(*map(Trace, range(1, 9)))
    osm.fault_share = 0.2
    crawl("--rate", 100, "--contact", "me@example.org")
    assert min(gaps_s(osm)) >= 0.01
    assert {request.headers["User-Agent"] for request in osm.requests} == {
        f"WorldTrace/{version('worldtrace')} (me@example.org)"
    }


def test_retry_after_is_waited_out(osm, crawl, landing):
    osm.add(Trace(1))
    osm.override = lambda request: not osm.requests and Reply(429, headers={"Retry-After": "1"})
    crawl()
    assert gaps_s(osm)[0] >= 1
    assert landed_ids(landing) == [1]


@pytest.mark.parametrize("value", ["7200", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_retry_after_binds_the_next_run_too(osm, crawl, value):
    osm.override = lambda request: Reply(503, headers={"Retry-After": value})
    for n_requests in (1, 0):
        with pytest.raises(SystemExit, match="asked for a pause"):
            crawl()
        assert len(osm.requests) == n_requests


@pytest.mark.parametrize(("reply", "message"), [(Reply(429), "lower --rate"), (redirect("/offline"), "maintenance")])
def test_backoff_doubles_and_then_gives_up(osm, crawl, reply, message):
    osm.override = lambda request: reply
    with pytest.raises(SystemExit, match=message):
        crawl("--rate", 1000)
    assert len(osm.requests) == 8
    assert all(gap_s >= 0.002 * 2**index for index, gap_s in enumerate(gaps_s(osm)))


@pytest.mark.parametrize(
    ("token", "block"), [("", Reply(403)), (TOKEN, Reply(403, b"Blocked", {"Error": f"Blocked: {TOKEN}"}))]
)
def test_a_block_stops_this_run_and_later_ones(osm, crawl, landing, monkeypatch, token, block):
    monkeypatch.setenv("OSM_TOKEN", token)
    osm.add(*map(Trace, (1, 2, 3)))
    osm.override = lambda request: len(osm.requests) >= 4 and block
    for n_requests in (5, 0):
        with pytest.raises(SystemExit, match="has blocked this crawler") as stop:
            crawl()
        assert len(osm.requests) == n_requests
        assert TOKEN not in str(stop.value)
    assert landed_ids(landing) == [3]
    osm.override = lambda request: None
    crawl("--block-lifted")
    assert landed_ids(landing) == [1, 2, 3]


def test_a_silent_block_is_not_taken_for_hidden_traces(osm, crawl, monkeypatch):
    monkeypatch.setenv("OSM_TOKEN", TOKEN)
    osm.add(*map(Trace, (1, 2, 3)))
    osm.override = lambda request: osm.requests and Reply(403)
    with pytest.raises(SystemExit, match="has blocked this crawler"):
        crawl()
    assert len(osm.requests) == 3


def test_the_token_goes_to_the_api_and_nowhere_else(osm, crawl, landing, monkeypatch):
    monkeypatch.setenv("OSM_TOKEN", f"{TOKEN}\n")
    osm.add(Trace(1), Trace(2))
    osm.override = lambda r: r.path == "/api/0.6/gpx/2/data" and redirect(f"{osm.storage_url}/api/../blobs/2/file")
    assert TOKEN not in crawl()
    assert landed_ids(landing) == [1, 2]
    with_token = [f"http://{request.host}{request.path}" for request in osm.requests if TOKEN in str(request)]
    assert with_token == [f"{osm.url}/api/0.6/gpx/{osm_id}/data" for osm_id in (2, 1)]
    assert not any(TOKEN.encode() in path.read_bytes() for path in landing.rglob("*") if path.is_file())


@pytest.mark.parametrize(("token", "message"), [("expired-secret", "refused the token"), ("a\nsecret", "no token has")])
def test_a_bad_token_is_named_but_not_shown(osm, crawl, monkeypatch, token, message):
    monkeypatch.setenv("OSM_TOKEN", token)
    osm.add(Trace(1))
    with pytest.raises(SystemExit, match=message) as stop:
        crawl()
    assert "secret" not in str(stop.value)
