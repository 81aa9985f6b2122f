import hashlib
import json
import re

import duckdb
import geopandas
import numpy as np
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import worldtrace
from tests.lake.conftest import SECRETS
from tests.made_drives import OSLO, START_S, drive, varying
from worldtrace.cli import main
from worldtrace.jobs.spark import enable_sedona
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.report.samples import around_place


def shards_of(out):
    return ds.dataset(out / "data", partitioning="hive").to_table()


@pytest.fixture(scope="module")
def exported(built, tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    main(["export", "--lake", built.url, "--out", str(out), "--shard-points", "900"])
    return out


def test_shards_are_listed_even_and_readable(exported, built, read_table):
    manifest = json.loads((exported / "_manifest.json").read_text())
    assert manifest["table_version"] == built.snapshot("trajectories").version
    files = {file["path"]: file for file in manifest["files"]}
    assert set(files) == {str(path.relative_to(exported)) for path in exported.rglob("*.parquet")}
    for path, file in files.items():
        assert hashlib.sha256((exported / path).read_bytes()).hexdigest() == file["sha256"]
        assert path.startswith(f"data/split={file['split']}/country={file['country']}/")
    sizes = [file["n_points"] for file in files.values() if (file["split"], file["country"]) == ("train", "ES")]
    assert len(sizes) > 1
    assert max(sizes) - min(sizes) <= 2 * 240  # a drive has 240 points and is never divided
    (counted,) = duckdb.sql(f"SELECT count(*), sum(len(lon)) FROM '{exported}/data/*/*/*.parquet'").fetchall()
    assert counted == (shards_of(exported).num_rows, sum(file["n_points"] for file in files.values()))
    assert counted[0] + manifest["n_trimmed_away"] == read_table(built, "trajectories").num_rows
    assert len(list(worldtrace.TrajectoryDataset(exported, split="all"))) == counted[0]
    assert "OpenStreetMap contributors" in (exported / "README.md").read_text()


def test_the_ends_of_a_recording_are_cut_and_the_rest_is_described_anew(exported):
    (oslo,) = (row for row in shards_of(exported).to_pylist() if row["country"] == "NO")
    whole = drive(varying(200))
    assert 200 <= distance_m(*OSLO, oslo["lon"][0], oslo["lat"][0]) < 216
    assert 200 <= distance_m(whole.lon[-1], whole.lat[-1], oslo["lon"][-1], oslo["lat"][-1]) < 216
    first = int(oslo["start_time"].timestamp()) - START_S
    assert oslo["lon"][:50] == pytest.approx(whole.lon[first : first + 50], abs=1e-6)
    assert (oslo["min_lon"], oslo["max_lon"]) == (oslo["lon"][0], oslo["lon"][-1])
    assert oslo["length_m"] == pytest.approx(distance_m(oslo["lon"][0], OSLO[1], oslo["lon"][-1], OSLO[1]), rel=1e-3)
    assert (oslo["n_points"], oslo["n_observed"]) == (len(oslo["way_id"]), len(oslo["ele"]) - 10)


def test_nothing_private_reaches_an_export_or_a_report(exported, built, run, tmp_path):
    run(built, "report", "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    texts = [page, repr(shards_of(exported).to_pylist()), *(path.read_text() for path in exported.glob("[R_]*"))]
    assert not [secret for secret in SECRETS for text in texts if secret in text]
    assert all(link.startswith("data:image/png") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert page.count("A matched drive") == 3
    assert all(f"<code>{reason}</code>" in page for reason in ("kept", "thinned", "no_map"))
    (oslo,) = around_place(built, built.snapshot("trajectories"), "Oslo", "NO")
    assert distance_m(*OSLO, oslo.lon, oslo.lat).min() >= 200


def test_an_empty_lake_has_a_report(spark, run, tmp_path):
    (tmp_path / "walk.gpx").write_bytes(drive(varying(300, 1.3)).gpx())
    run(lake := Lake(tmp_path / "lake"), "ingest", tmp_path / "walk.gpx")
    run(lake, "report", "--out", tmp_path / "page.html")
    assert "Ingested, and not processed yet." in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    "selection",
    [
        ["--country", "no", "--since", "2022-04-15", "--until", "2022-04-15"],
        ["--bbox", "-1,59,10.76,60"],
        ["--where", "ST_Intersects(geometry, ST_PolygonFromEnvelope(10, 59, 11, 60))"],
    ],
)
def test_selections(built, run, tmp_path, selection):
    run(built, "export", "--out", tmp_path, *selection)
    assert shards_of(tmp_path)["country"].to_pylist() == ["NO"]


def test_a_sample_is_exact_and_seeded_and_replaces_the_last_export(built, run, tmp_path):
    def sample(seed):
        run(built, "export", "--out", tmp_path, "--sample", 4, "--seed", seed)
        return sorted(shards_of(tmp_path)["trajectory_id"].to_pylist())

    first = sample(1)
    assert len(first) == 4
    assert sample(2) != first == sample(1)
    with pytest.raises(SystemExit, match="none is selected"):
        run(built, "export", "--out", tmp_path, "--country", "NO", "--curated")
    assert sorted(shards_of(tmp_path)["trajectory_id"].to_pylist()) == first


def test_an_export_never_writes_over_other_files(built, run, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(SystemExit, match="not an export"):
        run(built, "export", "--out", tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_geoparquet_opens_in_geopandas_and_sedona(spark, built, run, tmp_path):
    run(built, "export", "--out", tmp_path, "--format", "geoparquet", "--trim", 0)
    frame = geopandas.read_parquet(tmp_path / "data", bbox=(10, 59, 11, 60))
    assert (len(frame), frame.crs.to_string(), frame.geometry.iloc[0].coords[0]) == (1, "OGC:CRS84", OSLO)
    enable_sedona(spark)
    in_sedona = spark.read.format("geoparquet").load(str(tmp_path / "data")).where("country = 'NO'")
    assert in_sedona.selectExpr("ST_NPoints(geometry)").first()[0] == 200


def test_points_have_the_official_names(built, run, tmp_path):
    run(built, "export", "--out", tmp_path, "--format", "points", "--trim", 0, "--country", "NO")
    points = pq.read_table(tmp_path / "data").to_pydict()
    assert points["matched_type"] == ["matched"] * 100 + ["interpolated"] * 10 + ["matched"] * 90
    assert (points["longitude"][0], points["latitude"][0], points["altitude"][0]) == (*OSLO, 12.5)
    assert [time.timestamp() for time in points["time"]] == list(START_S + np.arange(200))
    assert (set(points["osm_way_id"]), max(points["matched_distance"][:100])) == ({2**33}, pytest.approx(0, abs=1))
