import pytest

from tests.crawl.osm_server import Reply, page
from worldtrace.pipelines.geofabrik import Geofabrik, choose
from worldtrace.schemas.errors import UserError

CONTENT = b"roads" * 100
FAULTS = {
    "page for file": ("260101.osm.pbf", page("Moved")),
    "cut": ("260101.osm.pbf", Reply(200, CONTENT, fault="cut")),
    "cut with no length": ("260101.osm.pbf", Reply(200, CONTENT, fault="unframed")),
    "too large": ("260101.osm.pbf", Reply(200, CONTENT * 2)),
    "busy": ("260101.osm.pbf", Reply(503)),
    "stale checksum": (".md5", Reply(200, b"0" * 32 + b"  x.osm.pbf")),
    "no checksum": (".md5", Reply(404)),
}


@pytest.fixture
def download(mirror, tmp_path):
    mirror.add("us/georgia", (0, 0), 1, CONTENT)
    geofabrik = Geofabrik()
    region = geofabrik.regions(mirror.index_url)["us-georgia"]
    size_bytes = geofabrik.size_bytes(region)
    mirror.paths.clear()
    return lambda: geofabrik.download(region, size_bytes, tmp_path / "file")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_download_is_not_kept(mirror, download, tmp_path, fault):
    ending, reply = FAULTS[fault]
    mirror.override = lambda request: request.path.endswith(ending) and reply
    with pytest.raises(UserError, match="cannot download us-georgia"):
        download()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_overcome(mirror, download, tmp_path, fault):
    ending, reply = FAULTS[fault]
    left = [reply]
    mirror.override = lambda request: request.path.endswith(ending) and left and left.pop()
    download()
    assert not left
    assert (tmp_path / "file").read_bytes() == CONTENT


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"features": [{"properties": {"id": "a", "urls": {}}}]}'])
def test_an_index_with_no_outlines_is_refused(mirror, body):
    mirror.override = lambda request: Reply(200, body)
    with pytest.raises(UserError, match="not an index of extracts"):
        Geofabrik().regions(mirror.index_url)


@pytest.mark.parametrize(
    ("needs", "max_bytes", "expected"),
    [
        ({("city", "land", "continent"): 5}, 9999, ["city"]),
        ({("city", "land", "continent"): 5, ("land", "continent"): 1}, 9999, ["land"]),
        ({("city", "land", "continent"): 1, ("land", "continent"): 500}, 9999, ["land"]),
        ({("city", "land", "continent"): 5, ("continent",): 1}, 500, ["city"]),
        ({("city",): 1, ("land",): 500}, 105, ["land"]),
        ({("city",): 1}, 0, []),
    ],
)
def test_the_choice_of_extracts(needs, max_bytes, expected):
    assert choose(needs, {"city": 10, "land": 100, "continent": 1000}, max_bytes) == expected
