from collections import Counter
from itertools import pairwise

import pytest

from tests.crawl.landed import landed
from tests.crawl.osm_server import FAULTS, TOKEN, Osm, Trace
from tests.stack.processes import run, started, wait_for
from worldtrace.pipelines.crawl.landing import Landing

pytestmark = pytest.mark.stack
RATE = 400


def test_2000_traces_arrive_once_through_faults_and_two_kills(tmp_path, monkeypatch):
    monkeypatch.setenv("OSM_TOKEN", TOKEN)
    with Osm().running() as osm:
        osm.add(*map(Trace, range(1, 2001)))
        osm.fault_share = 0.2
        command = ["worldtrace", "crawl", "--out", tmp_path / "landing", "--server", osm.url, "--rate", RATE]
        for n_before_kill in (700, 1400):
            with started(command, tmp_path / "log") as crawler:
                wait_for(lambda n=n_before_kill: len(osm.downloads()) >= n, "downloads")
            assert crawler.returncode == -9
        run(*command)

    assert [(info.osm_id, body) for info, body in landed(tmp_path / "landing")] == [
        (trace.id, trace.body) for trace in osm.traces.values()
    ]
    assert len(osm.downloads()) <= 2000 + 2  # each kill can catch one file between the wire and the disk
    faults = Counter(request.fault for request in osm.requests)
    assert all(faults[fault] > 0.04 * len(osm.requests) for fault in FAULTS)
    shortest_gap_s = min(later - earlier for earlier, later in pairwise(sorted(r.at_s for r in osm.requests)))
    assert shortest_gap_s >= 1 / RATE
    print(f"{faults}; {len(osm.downloads())} downloads; shortest gap {shortest_gap_s * 1000:.2f} ms")


def test_a_landing_area_on_s3(bucket):
    landing = f"{bucket}/landing"
    with Osm().running() as osm:
        osm.add(*map(Trace, range(1, 31)))
        command = ["worldtrace", "crawl", "--out", landing, "--server", osm.url, "--rate", RATE]
        run(*command, "--limit", 10)
        assert Landing(landing).forget([5, 25]) == 1
        run(*command)
    assert sorted(osm.downloads()) == [osm_id for osm_id in range(1, 31) if osm_id != 5]
    assert [info.osm_id for info, _ in landed(landing)] == [osm_id for osm_id in range(1, 31) if osm_id not in (5, 25)]
