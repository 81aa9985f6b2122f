import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.lake.conftest import N_TOWN_DRIVES
from worldtrace.pipelines.crawl.landing import Landing


def all_on_disk(lake):
    """Every row of every Parquet file, current or not, and the Delta logs."""
    folder = Path(lake.url)
    rows = (repr(pq.read_table(path).to_pylist()) for path in folder.glob("*/*.parquet") if path.parent.name != "roads")
    return "".join([*rows, *(path.read_text() for path in folder.rglob("*.json"))])


def test_forget_leaves_nothing_and_lets_nothing_back(inputs, lake, run, sql, read_table, tmp_path):
    landing = shutil.copytree(inputs.folder / "landing", tmp_path / "landing")
    run(lake, "build", landing, "--no-roads")
    traces = read_table(lake, "traces", ["trace_id", "owner", "source_id"]).to_pylist()
    gone = {row["trace_id"] for row in traces if row["owner"] == "Ada Secret" or row["source_id"] == "osm:98765007"}
    assert len(gone) == 4
    assert all(trace_id in all_on_disk(lake) for trace_id in gone)
    with pytest.raises(SystemExit, match="did you mean 'Ada Secret'"):
        run(lake, "forget", "--owner", "ada secret")

    assert "4 traces" in run(lake, "forget", "--owner", "Ada Secret", "--osm-id", 98765007)
    left = all_on_disk(lake)
    assert not [text for text in (*gone, "Ada Secret", "98765007") if text in left]
    assert sum(map(len, Landing(landing).manifests())) == N_TOWN_DRIVES - 4
    with pytest.raises(SystemExit, match="is gone"):
        run(lake, "export", "--version", 1, "--out", tmp_path / "old")

    assert "4 forgotten" in run(lake, "build", inputs.folder / "landing")
    assert not [trace_id for trace_id in gone if trace_id in all_on_disk(lake)]
    assert sql(lake, "SELECT count(DISTINCT trace_id) AS n FROM trajectories") == [{"n": str(N_TOWN_DRIVES - 4)}]


def test_maintain_keeps_every_row_and_recent_versions(built, copied, run, contents):
    before = copied.snapshot("rejections")
    assert len(before.files) > 1
    run(copied, "maintain")
    assert len(copied.snapshot("rejections").files) == 1
    assert contents(copied) == contents(built)
    assert copied.snapshot("rejections", before.version) == before
    assert all(Path(copied.file_url(file)).exists() for file in before.files)
    run(copied, "maintain", "--retain-hours", 0)
    assert not any(Path(copied.file_url(file)).exists() for file in before.files)
    assert contents(copied) == contents(built)
