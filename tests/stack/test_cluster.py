import re
import subprocess
from contextlib import suppress

import psutil
import pyarrow.dataset as ds
import pytest

from tests.fetch_roads.drives import town_and_drives
from tests.stack.cluster import running_cluster
from tests.stack.processes import ROOT, family, frozen, kill, run, started, wait_for
from worldtrace.jobs.lock import writer_lock
from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.errors import UserError

pytestmark = pytest.mark.stack


def python_cpu_s(worker):
    """What the worker's Python tasks have used so far."""
    total_s = 0
    for member in family(worker):
        with suppress(psutil.NoSuchProcess):
            total_s += member.cpu_times().user if "pyspark.daemon" in member.cmdline() else 0
    return total_s


def test_a_cluster_on_s3_that_loses_a_worker_gives_the_rows_of_a_local_run(bucket, tmp_path_factory, read_table):
    driver, nodes = tmp_path_factory.mktemp("driver"), tmp_path_factory.mktemp("nodes")
    town, drives = town_and_drives(driver, 40)
    files = {f"drives/{number}.gpx": drive for number, drive in enumerate(drives)}
    for root in (driver, bucket):
        for name, content in (files | {"town.osm.pbf": town}).items():
            storage.write_bytes(f"{root}/input/{name}", content)

    def build_arguments(root):
        return f"{root}/input/drives", "--roads", f"{root}/input/town.osm.pbf", "--lake", f"{root}/lake"

    local, remote = Lake(driver / "lake"), Lake(f"{bucket}/lake")
    run("worldtrace", "build", *build_arguments(driver))

    with running_cluster(nodes, driver) as cluster:
        for path in (ROOT / "pyproject.toml", driver / "town.osm.pbf"):
            assert path.exists()
            assert subprocess.run([*map(str, cluster.sandbox), "test", "-e", path], check=False).returncode == 1

        log = driver / "build.log"
        with started(cluster.submit("build", *build_arguments(bucket)), log, cwd=driver) as job:

            def has_ended():
                return job.poll() is not None

            wait_for(lambda: has_ended() or "process: plan: done" in log.read_text(), "cleaning", timeout_s=400)
            before_s = {worker: python_cpu_s(worker) for worker in cluster.workers}
            busy = wait_for(
                lambda: [
                    worker for worker in cluster.workers if has_ended() or python_cpu_s(worker) > before_s[worker] + 1
                ],
                "a worker in the middle of a task",
            )
            kill(busy[0])
            (survivor,) = set(cluster.workers) - {busy[0]}
            with frozen(survivor), pytest.raises(UserError, match="another job"), writer_lock(remote.url):
                print(log.read_text()[-5000:])
            assert job.wait(300) == 0, log.read_text()[-5000:]
        assert "worker lost" in log.read_text()
        second_attempt = re.compile(r"Finished task \d+\.1 in stage")
        assert any(second_attempt.search(file.read_text()) for file in nodes.glob("worker-*/*/*/stderr"))
        run(*cluster.submit("export", "--lake", remote.url, "--out", f"{bucket}/shards"), cwd=driver)

    def rows(lake, table):
        columns = [name for name in read_table(lake, table).column_names if name != "source_file"]
        return sorted(map(repr, read_table(lake, table, columns).to_pylist()))

    for table in ("roads", "traces", "trajectories", "rejections", "processed"):
        assert rows(remote, table) == rows(local, table) != []
        stored = {file.base_name for file in storage.list_files(remote.table_url(table))}
        assert stored == {file.name for file in remote.snapshot(table).files}
    shards = [
        file.path for file in storage.list_files(f"{bucket}/shards", recursive=True) if file.extension == "parquet"
    ]
    assert ds.dataset(shards, filesystem=storage.resolve(bucket)[0]).count_rows() == len(rows(local, "trajectories"))
