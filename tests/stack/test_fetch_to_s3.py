import pytest

from tests.fetch_roads.geofabrik_server import Mirror
from worldtrace.jobs.fetch_roads import download_into
from worldtrace.pipelines import storage
from worldtrace.pipelines.geofabrik import Geofabrik
from worldtrace.pipelines.lake import Lake

pytestmark = pytest.mark.stack


def test_an_extract_is_put_where_executors_can_read_it_and_fetched_once(bucket):
    lake, geofabrik = Lake(f"{bucket}/fetching"), Geofabrik()
    with Mirror().running() as mirror:
        mirror.add("town", (0, 0), 1, b"roads")
        region = geofabrik.regions(mirror.index_url)["town"]
        (url,) = {download_into(lake, geofabrik, region, 5) for _ in range(2)}
    assert url.startswith(lake.url)
    assert storage.read_bytes(url) == b"roads"
    assert mirror.downloads() == ["town"]
