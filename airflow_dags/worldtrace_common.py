"""What the DAGs share: settings from the environment, assets, and the two kinds of task."""

import json
import os
import shlex
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Asset, task
from airflow.sdk.exceptions import AirflowSkipException


def setting(name: str, default: str = "") -> str:
    return os.environ.get(f"WORLDTRACE_{name}") or default


def options(name: str) -> list[str]:
    """A setting that holds command-line options."""
    return shlex.split(setting(name))


def _location(name: str) -> str:
    return setting(name.upper(), f"{setting('HOME', os.path.expanduser('~/worldtrace-data'))}/{name}")


LANDING_URL, EXTRACTS_URL, LAKE_URL, SHARDS_URL, MODELS_URL = map(
    _location, ("landing", "extracts", "lake", "shards", "models")
)
JOBS = Path(setting("JOBS") or Path(__file__).resolve().parents[1] / "jobs")
SETTINGS = ["--settings", setting("SETTINGS")] if setting("SETTINGS") else []

LANDING, EXTRACTS, TRACES, ROADS, REJECTIONS, TRAJECTORIES, SHARDS, MODEL = (
    Asset(f"worldtrace_{name}")
    for name in ("landing", "extracts", "traces", "roads", "rejections", "trajectories", "shards", "model")
)
_FOLDERS = {LANDING.name: LANDING_URL, EXTRACTS.name: EXTRACTS_URL}

DAG_DEFAULTS: dict[str, Any] = {
    "start_date": datetime(2005, 1, 1, tzinfo=UTC),  # early enough to backfill any upload to OpenStreetMap
    "catchup": False,
    "max_active_runs": 1,
    "tags": ["worldtrace"],
    "default_args": {
        "owner": "worldtrace",
        "retries": 3,
        "retry_delay": timedelta(minutes=2),
        "retry_exponential_backoff": 2,
        "execution_timeout": timedelta(minutes=15),
    },
}


def spark_job(name: str, *arguments: str, **task_options: Any) -> SparkSubmitOperator:
    """A job on the lake. The pool's one slot makes jobs queue, where the lake's lock would turn the second away."""
    return SparkSubmitOperator(
        task_id=name,
        name=f"worldtrace {name}",
        conn_id="worldtrace_spark",
        application=str(JOBS / f"{name}.py"),
        application_args=[*arguments, "--lake", LAKE_URL],
        pool="worldtrace_lake",
        execution_timeout=timedelta(hours=float(setting("JOB_HOURS", "12"))),
        **task_options,
    )


def announce(asset: Asset) -> Any:
    """A task that updates an asset only if its folder or table has changed, so that idle runs start no others."""

    @task(task_id=asset.name.replace("worldtrace", "announce"), inlets=[asset], outlets=[asset])
    def announce_if_changed(inlet_events: Any = None, outlet_events: Any = None) -> None:
        current = fingerprint(asset)
        if current is None or current == last_announced(inlet_events, asset):
            raise AirflowSkipException("nothing new")
        outlet_events[asset].extra = current

    return announce_if_changed()


def fingerprint(asset: Asset) -> dict[str, Any] | None:
    """`python` is WorldTrace's, which is first on the path: Airflow's own cannot read a lake."""
    where = [_FOLDERS[asset.name]] if asset.name in _FOLDERS else [LAKE_URL, asset.name.removeprefix("worldtrace_")]
    return json.loads(subprocess.check_output(["python", "-m", "worldtrace.pipelines.fingerprint", *where]))


def last_announced(inlet_events: Any, asset: Asset) -> dict[str, Any]:
    return next((event.extra for event in inlet_events[asset].ascending(False).limit(1)), {})


def skip_unless_written(asset: Asset) -> Any:
    """A task that ends a run on a lake that is still empty."""
    return task.short_circuit(lambda: fingerprint(asset) is not None, task_id="lake_has_data")()
