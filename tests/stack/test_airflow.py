"""A real scheduler, started as `make airflow` starts it."""

import json
import os
import signal
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pyarrow.dataset as ds
import pytest
import requests

from tests.crawl.osm_server import Osm, Trace
from tests.fetch_roads.drives import CENTRE, town_and_drives
from tests.fetch_roads.geofabrik_server import Mirror
from tests.stack.processes import ROOT, family, free_ports, listening_addresses, run, started, wait_for
from worldtrace.pipelines.lake import Lake

pytestmark = pytest.mark.stack
ALWAYS = {"watch", "ingest", "roads", "process", "export", "maintain", "pretrain"}


class Airflow:
    def __init__(self, url, home):
        self._url, self._home, self._session = url, home, requests.Session()
        assert self._session.get(f"{url}/api/v2/dags").status_code == 401
        password = json.loads((home / "airflow/passwords.json").read_text())["admin"]
        login = self._session.post(f"{url}/auth/token", json={"username": "admin", "password": password})
        self._session.headers["Authorization"] = f"Bearer {login.json()['access_token']}"

    def call(self, path, method="GET", **body):
        reply = self._session.request(method, f"{self._url}/api/v2/{path}", json=body or None)
        assert reply.ok, reply.text
        return reply.json()

    def unpause(self, *names):
        for name in names:
            self.call(f"dags/worldtrace_{name}", "PATCH", is_paused=False)

    def wait_for_successes(self, dag, task, count):
        def has_them():
            tasks = self.call("dags/~/dagRuns/~/taskInstances?state=success&state=failed&state=up_for_retry")
            for found in tasks["task_instances"]:
                assert found["state"] == "success", self._log_of(found)
            done = [(found["dag_id"], found["task_id"]) for found in tasks["task_instances"]]
            return done.count((f"worldtrace_{dag}", task)) >= count

        wait_for(has_them, f"{dag}.{task} to succeed {count} times", timeout_s=900, every_s=3)

    def _log_of(self, task):
        folder = "airflow/logs/dag_id={dag_id}/run_id={dag_run_id}/task_id={task_id}".format(**task)
        lines = (self._home / folder / "attempt=1.log").read_text().splitlines()
        return "\n".join(json.loads(line)["event"] for line in lines[-30:])


@contextmanager
def airflow(home, **settings):
    (port,) = free_ports(1)
    settings |= {"HOME": home, "AIRFLOW_PORT": port}
    environment = os.environ | {f"WORLDTRACE_{name}": str(value) for name, value in settings.items()}
    environment["AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION"] = "true"  # the test sets the order, not the clock
    environment["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # less CPU for jobs of seconds
    log = home.with_name("start.log")
    with started([ROOT / "airflow_dags/start.sh"], log, env=environment) as process:
        wait_for(lambda: "Airflow is at" in log.read_text() or process.poll() is not None, "Airflow", timeout_s=200)
        assert process.poll() is None, log.read_text()
        assert listening_addresses(process) == {"127.0.0.1"}
        yield Airflow(f"http://127.0.0.1:{port}", home)
        members = family(process)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        wait_for(lambda: not any(m.is_running() and m.status() != "zombie" for m in members), "Airflow to stop", 30)


def test_the_chain_runs_from_the_trace_server_to_shards_and_a_model(tmp_path, read_table):
    town, drives = town_and_drives(tmp_path, 13)
    yesterday = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    long_ago = datetime(2023, 6, 5, tzinfo=UTC)
    uploads = [long_ago - timedelta(hours=1), *[long_ago] * 3, long_ago + timedelta(days=1), *[yesterday] * 6]
    home = tmp_path / "home"
    with Osm().running() as osm, Mirror().running() as mirror:
        osm.add(*(Trace(1 + n, uploaded_at=time, body=drives[n]) for n, time in enumerate(uploads)))
        mirror.add("town", CENTRE, 0.1, town)
        with airflow(
            home,
            CRAWL=f"--server {osm.url} --rate 100",
            FETCH_ROADS=f"--extract-index {mirror.index_url}",
            PRETRAIN="--preset tiny --steps 2 --split all",
            PRETRAIN_AFTER=5,
        ) as api:
            names = ALWAYS | {"crawl", "recheck", "fetch_roads"}
            wait_for(lambda: api.call("dags")["total_entries"] == len(names), "the DAGs", every_s=1)
            pools = api.call("pools")["pools"]
            assert [pool["slots"] for pool in pools if pool["name"].startswith("worldtrace")] == [1, 1, 1]

            api.unpause("crawl")
            day = {"from_date": long_ago.isoformat(), "to_date": long_ago.isoformat()}
            api.call("backfills", "POST", dag_id="worldtrace_crawl", **day)
            api.wait_for_successes("crawl", "crawl", 2)
            assert sorted(osm.downloads()) == [2, 3, 4, *range(6, 12)]

            (home / "landing/dropped.gpx").write_bytes(drives[-1])
            osm.add(Trace(12, uploaded_at=datetime.now(UTC) - timedelta(seconds=5), body=drives[11]))
            wait_for(lambda: not api.call("dags/~/dagRuns?state=running&state=queued")["dag_runs"], "calm", every_s=1)
            api.unpause("ingest", "process", "fetch_roads", "export", "pretrain")
            api.call("dags/worldtrace_crawl/dagRuns", "POST", logical_date=None)
            api.wait_for_successes("export", "export", 1)
            api.wait_for_successes("pretrain", "pretrain", 1)

            api.call("dags/worldtrace_ingest", "PATCH", is_paused=True)
            (home / "landing/later.gpx").write_bytes(drives[0])
            api.unpause("watch")
            api.wait_for_successes("watch", "announce_landing", 1)

    assert mirror.downloads() == ["town"]
    trajectories = read_table(Lake(home / "lake"), "trajectories")
    assert len(set(trajectories["trace_id"].to_pylist())) == 10 + 1
    shards = ds.dataset(list(map(str, (home / "shards").rglob("*.parquet")))).to_table(["trajectory_id"])
    assert sorted(shards["trajectory_id"].to_pylist()) == sorted(trajectories["trajectory_id"].to_pylist())
    assert list((home / "models").glob("version-*/*.safetensors"))


def test_by_default_no_dag_calls_out_and_every_task_retries_and_times_out(tmp_path):
    script = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
bag = DagBag(sys.argv[1])
assert not bag.import_errors, bag.import_errors
assert all(task.retries and task.execution_timeout for dag in bag.dags.values() for task in dag.tasks)
print(json.dumps({name: [getattr(task, "application", "") for task in dag.tasks] for name, dag in bag.dags.items()}))
"""
    folder = ROOT / "airflow_dags"
    settings = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "false", "PYTHONPATH": str(folder)}
    printed = run(ROOT / ".venv-airflow/bin/python", "-c", script, folder, env=os.environ | settings)
    dags = json.loads(printed.splitlines()[-1])
    assert set(dags) == {f"worldtrace_{name}" for name in ALWAYS}
    assert all(os.path.isfile(job) for jobs in dags.values() for job in jobs if job)
