"""The Airflow DAG that pre-trains a model whenever enough new trajectories have arrived."""

import shlex
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException
from worldtrace_common import (
    DAG_DEFAULTS,
    LAKE_URL,
    MODEL,
    MODELS_URL,
    TRAJECTORIES,
    fingerprint,
    last_announced,
    options,
    setting,
)


@task(inlets=[MODEL], multiple_outputs=False)
def enough_new_data(inlet_events: Any = None) -> dict[str, Any]:
    table = fingerprint(TRAJECTORIES)
    n_new = table["n_rows"] - last_announced(inlet_events, MODEL).get("n_rows", 0) if table else 0
    if table is None or n_new < int(setting("PRETRAIN_AFTER", "100000")):
        raise AirflowSkipException(f"only {n_new} new trajectories")
    return table


@task.bash(
    pool="worldtrace_gpu", queue=setting("GPU_QUEUE", "default"), execution_timeout=timedelta(days=3), outlets=[MODEL]
)
def pretrain(table: dict[str, Any], outlet_events: Any = None) -> str:
    """The folder is named for the table's version, so that a retry resumes and a later run starts afresh."""
    out = f"{MODELS_URL}/version-{table['version']}"
    outlet_events[MODEL].extra = table | {"folder": out}
    data = ["--lake", LAKE_URL, "--version", str(table["version"])]
    return shlex.join(["worldtrace", "pretrain", *data, "--out", out, *options("PRETRAIN")])


with DAG("worldtrace_pretrain", description="Pre-train UniTraj on the lake", schedule=[TRAJECTORIES], **DAG_DEFAULTS):
    pretrain(enough_new_data())
