import pytest

from tests.crawl.conftest import loopback_only  # noqa: F401
from tests.fetch_roads.geofabrik_server import Mirror
from worldtrace.pipelines import geofabrik


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr(geofabrik, "RETRY_PAUSE_S", 0)
    with Mirror().running() as server:
        yield server
