from urllib.parse import urlsplit

import pytest
import requests

from tests.crawl.osm_server import Osm
from worldtrace.cli import main


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Even a broken guard reaches no real host."""
    send = requests.adapters.HTTPAdapter.send

    def guarded(adapter, request, **options):
        assert urlsplit(request.url).hostname == "127.0.0.1", f"a test tried to call {request.url}"
        return send(adapter, request, **options)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", guarded)
    monkeypatch.delenv("OSM_TOKEN", raising=False)


@pytest.fixture
def osm():
    with Osm().running() as server:
        yield server


@pytest.fixture
def landing(tmp_path):
    return tmp_path / "landing"


@pytest.fixture
def crawl(osm, landing, capsys):
    """Runs the command and returns what it printed. `osm.requests` then holds this run's requests."""

    def run(*options):
        osm.requests.clear()
        main(["crawl", "--out", str(landing), "--server", osm.url, "--rate", "5000", *map(str, options)])
        return capsys.readouterr().out

    return run
