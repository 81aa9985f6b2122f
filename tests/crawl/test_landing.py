import pytest

from tests.crawl.landed import landed_ids
from tests.crawl.osm_server import TOKEN, Osm, Reply, Trace
from worldtrace.jobs.lock import writer_lock
from worldtrace.pipelines import storage
from worldtrace.pipelines.crawl import landing as landing_module
from worldtrace.pipelines.crawl import packs
from worldtrace.pipelines.crawl.landing import Landing, landing_of


@pytest.fixture(autouse=True)
def small_packs(monkeypatch):
    monkeypatch.setattr(landing_module, "MAX_PACK_TRACES", 10)


def test_traces_are_packed(osm, crawl, landing):
    osm.add(*map(Trace, range(1, 26)))
    crawl()
    files = list(landing.rglob("*.zip"))
    assert len(files) == 3
    assert landing_of(f"{files[0]}!1.original") == str(landing)
    assert landing_of(f"{landing.parent}/packs/osm-1.gpx") is None


def test_a_crash_while_sealing_repeats_nothing(osm, crawl, landing, monkeypatch):
    osm.add(*map(Trace, range(1, 16)))
    with monkeypatch.context() as patch:
        patch.setattr(storage, "delete", lambda url: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            crawl()
    crawl()
    assert sorted(osm.downloads()) == [1, 2, 3, 4, 5]
    assert landed_ids(landing) == list(range(1, 16))


def test_what_is_forgotten_leaves_the_packs_and_stays_away(osm, crawl, landing):
    osm.add(*(Trace(osm_id, "Annabel" if osm_id > 12 else "bo") for osm_id in range(1, 26)))
    crawl("--all")
    assert Landing(landing).forget([2], ["annabel"]) == 14
    assert not any(b"annabel" in path.read_bytes().lower() for path in landing.rglob("*.json"))
    osm.add(Trace(26, "Annabel"))
    assert "15 forgotten" in crawl("--all", "--relist")
    assert landed_ids(landing) == [1, *range(3, 13)]


@pytest.mark.parametrize("token", ["", TOKEN])
def test_recheck_finds_deleted_and_hidden_traces(osm, crawl, landing, monkeypatch, token):
    monkeypatch.setenv("OSM_TOKEN", token)
    osm.add(*map(Trace, range(1, 41)), Trace(41, "left"), Trace(42, "renamed"))
    crawl("--all")
    del osm.traces[5], osm.traces[41]
    osm.add(Trace(17, visibility="trackable"), Trace(42, "new name"))
    assert crawl("--recheck").splitlines()[:-1] == ["3 deleted or hidden at the source", "5", "17", "41"]
    assert len(osm.requests) <= 15
    assert len(landed_ids(landing)) == 42


def test_recheck_does_not_believe_a_server_that_knows_nothing(osm, crawl):
    osm.add(Trace(1))
    crawl()
    osm.override = lambda request: Reply(404)
    with pytest.raises(SystemExit, match="no list of traces"):
        crawl("--recheck")


def test_a_landing_area_belongs_to_one_server(osm, crawl):
    osm.add(Trace(1))
    crawl()
    with Osm().running() as other, pytest.raises(SystemExit, match="use another landing area"):
        crawl("--server", other.url)


def test_a_mistyped_server_does_not_claim_an_empty_landing_area(osm, crawl, landing):
    osm.add(Trace(1))
    with pytest.raises(SystemExit, match="no list of traces"):
        crawl("--server", f"{osm.url}/typo")
    crawl()
    assert landed_ids(landing) == [1]


def test_a_second_crawler_is_told_why_it_stops(crawl, landing):
    with writer_lock(Landing(landing).state_url), pytest.raises(SystemExit, match=r"another job \(process \d+ on"):
        crawl()


def test_a_newer_pack_is_refused(osm, crawl, monkeypatch):
    osm.add(Trace(1))
    with monkeypatch.context() as patch:
        patch.setattr(packs, "PACK_FORMAT_VERSION", 2)
        crawl()
    with pytest.raises(SystemExit, match="format 2"):
        crawl()
