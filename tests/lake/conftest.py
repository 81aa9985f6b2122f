import csv
import io
import shutil
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest

from tests.made_drives import OSLO, drive, varying
from worldtrace.cli import main
from worldtrace.pipelines.crawl.landing import Landing
from worldtrace.pipelines.crawl.packs import TraceInfo
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.simulation.gpx_files import gpx_bytes
from worldtrace.pipelines.simulation.town import degrees_at, write_osm, write_town

HANOI = (105.85, 21.03)
N_TOWN_DRIVES = 12
SECRETS = ("Ada Secret", "Bob Secret", "secret-commute", "secret errand", "98765001")


def write_street(path, origin, way_id):
    """Four kilometres due east."""
    lon, lat = degrees_at(origin, np.linspace(-200, 3800, 41), np.zeros(41))
    nodes = {way_id * 100 + index: position for index, position in enumerate(zip(lon, lat, strict=True))}
    write_osm(path, nodes, [(way_id, list(nodes), {"highway": "primary", "name": "=1+1", "maxspeed": "60"})])
    return path


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """Crawled drives in a Spanish town, and files: Oslo with a gap, Hanoi with no map, a field, a walk and junk."""
    folder = tmp_path_factory.mktemp("inputs")
    write_town(town := folder / "town.osm.pbf", blocks=24)
    landing, simulator = Landing(folder / "landing"), Simulator.from_osm(town)
    landing.bind("http://127.0.0.1:1")
    for index in range(N_TOWN_DRIVES):
        info = TraceInfo(
            osm_id=98765000 + index,
            owner=SECRETS[index >= 3],
            file_name="secret-commute.gpx",
            visibility="identifiable",
            n_points=1200,
            description="secret errand",
            tags=(),
            uploaded_at=datetime(2024, 1, 1, tzinfo=UTC),
        )
        landing.add(info, gpx_bytes(simulator.drive(1, index, 1200, Receiver(hz=5))))
    landing.seal()
    (files := folder / "files").mkdir()
    for name, content in {
        "oslo": drive(varying(200))[np.r_[0:100, 110:200]].gpx(),
        "hanoi": drive(varying(1000), origin=HANOI).gpx(),
        "field": drive(varying(100), origin=(OSLO[0], OSLO[1] + 0.0012)).gpx(),
        "walk": drive(varying(300, 1.3)).gpx(),
        "junk": b"<html>Not found</html>",
    }.items():
        (files / f"secret-commute-{name}.gpx").write_bytes(content)
    roads = ["--roads", town, "--roads", write_street(folder / "oslo.osm", OSLO, 2**33)]
    return SimpleNamespace(folder=folder, build=list(map(str, ["build", landing.url, files, *roads])))


@pytest.fixture(scope="session")
def built(spark, inputs, tmp_path_factory):
    """A lake of `inputs`, for tests that only read."""
    lake = Lake(tmp_path_factory.mktemp("built") / "my lake")
    main([*inputs.build, "--lake", lake.url])
    return lake


@pytest.fixture
def copied(built, lake):
    shutil.copytree(built.url, lake.url)
    return lake


@pytest.fixture
def run(spark, capsys):
    """Runs a command on a lake and returns what it printed."""

    def run(lake, *words):
        capsys.readouterr()
        main([*map(str, words), "--lake", lake.url])
        return capsys.readouterr().out

    return run


@pytest.fixture
def sql(run):
    return lambda lake, query: list(csv.DictReader(io.StringIO(run(lake, "sql", query, "--format", "csv"))))


@pytest.fixture(scope="session")
def contents(read_table):
    """All rows of a lake's data tables, in an order that does not depend on its files."""
    tables = "traces", "trajectories", "rejections", "processed", "roads"
    return lambda lake: {name: sorted(map(repr, read_table(lake, name).to_pylist())) for name in tables}
