import gzip

import pytest

from tests.sources.samples import START, drive, write, zipped
from worldtrace.cli import main
from worldtrace.jobs.forget import forget
from worldtrace.jobs.ingest import ingest
from worldtrace.pipelines.crawl.packs import TraceInfo, pack_bytes
from worldtrace.pipelines.sources.listing import list_sources
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.settings import Settings

UNCLEAR = "time,lon,lat\n03/04/2024 10:00:00,1,2\n"


@pytest.fixture
def run(spark, lake, tmp_path):
    return lambda **options: (
        ingest(spark, lake, list_sources([tmp_path / "in"]), SourceOptions(**options), Settings()).counts
    )


def test_a_mixed_folder_then_a_rerun_then_an_option_that_cures_a_file(run, lake, tmp_path, read_table, capsys):
    files = {
        "a.gpx": drive(),
        "b.zip": zipped({"copy.gz": gzip.compress(drive().replace(b"520.5", b"9")), "other.gpx": drive(5)}),
        "secret-name.gpx": b"",
        "README.md": "# Drives",
        "town.osm.gz": gzip.compress(b"<osm/>"),
        "fleet/part-0.csv": "id,t,lon,lat\nx,2,1,2\ny,1,3,4\n,1,1,1\n",
        "fleet/part-1.csv": "id,t,lon,lat\nx,1,5,6\n",
        "unclear.csv": UNCLEAR,
    }
    for name, content in files.items():
        write(tmp_path / "in" / name, content)

    def state():
        traces = sorted(read_table(lake, "traces").to_pylist(), key=lambda row: row["source_file"])
        return traces, sorted(read_table(lake, "rejections").to_pylist(), key=lambda row: row["detail"])

    counts = run()
    expected = {"files": 8, "files_skipped": 2, "files_refused": 2, "traces": 4, "traces_duplicate": 1, "fixes": 11}
    assert {name: counts[name] for name in expected} == expected
    assert "secret-name.gpx: It is empty." in capsys.readouterr().err
    traces, rejections = state()
    assert [row["source_file"].rpartition("/")[2] for row in traces[:2]] == ["a.gpx", "b.zip!other.gpx"]
    assert [row["lon_e7"] for row in traces if row["source_id"] == "x"] == [[50_000_000, 10_000_000]]
    assert sorted((row["reason"], row["n_points"]) for row in rejections) == [
        ("bad_rows", 1),
        *[("unreadable_file", 0)] * 2,
    ]
    assert {row["trace_id"]: row["n_points"] for row in rejections} == {
        row["trace_id"]: row["n_points"] for row in traces if not row["lon_e7"]
    }
    assert "secret" not in str(rejections)

    versions = [lake.snapshot(table).version for table in ("traces", "rejections")]
    counts = run()
    assert (counts["files_known"], counts["traces"], counts["files_refused"]) == (7, 0, 1)
    assert [lake.snapshot(table).version for table in ("traces", "rejections")] == versions

    counts = run(dates="dmy")
    assert (counts["traces"], counts["traces_duplicate"], counts["fixes"]) == (1, 5, 1)
    traces_after, rejections_after = state()
    assert (len(traces_after), traces_after[-1]["n_points"]) == (len(traces), 1)
    assert rejections_after == [row for row in rejections if "--dates" not in row["detail"]]


def test_a_forgotten_owner_stays_out(run, spark, lake, tmp_path, read_table):
    def pack(name, *traces):
        infos = [(TraceInfo(n, owner, "", "", (), START, "identifiable", 0), gpx) for n, owner, gpx in traces]
        write(tmp_path / "in" / f"{name}.pack.zip", pack_bytes(infos))

    pack("a", (1, "ann", drive(2)))
    run()
    forget(spark, lake, {"owner": ["ann"]})
    pack("b", (2, "ann", drive(3)), (3, "ann", b""), (4, "bob", drive(4)))
    assert run()["traces_forgotten"] == 1
    assert read_table(lake, "traces")["owner"].to_pylist() == ["bob"]
    assert not lake.snapshot("rejections").files


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--dates dmy"),
        (["missing.gpx"], "no such file"),
        (["--columns", "latt=a"], "'latt' is not one of"),
        (["--timezone", "Mars/Olympus"], "--timezone Mars/Olympus"),
        (["--crs", "EPSG:1"], "--crs EPSG:1"),
    ],
)
def test_mistakes_stop_the_command_before_a_lake_is_made(tmp_path, arguments, words):
    with pytest.raises(SystemExit, match=words):
        main(["ingest", str(write(tmp_path / "a.csv", UNCLEAR)), *arguments, "--lake", str(tmp_path / "lake")])
    assert not (tmp_path / "lake").exists()
