"""Airflow DAGs that bring data in: the crawler, if it is set up, and a watch on the folders where files are dropped."""

import shlex
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import DAG, CronDataIntervalTimetable, task
from worldtrace_common import (
    DAG_DEFAULTS,
    EXTRACTS,
    LAKE_URL,
    LANDING,
    LANDING_URL,
    TRACES,
    TRAJECTORIES,
    announce,
    options,
    setting,
    skip_unless_written,
)

CRAWL = ["worldtrace", "crawl", "--out", LANDING_URL, *options("CRAWL")]
MAX_MISSED = timedelta(days=14)

with DAG(
    "worldtrace_watch",
    description="Notice dropped files and extracts, and changes made to the lake by hand",
    schedule=setting("WATCH_CRON", "*/5 * * * *"),
    **DAG_DEFAULTS,
):
    for asset in (LANDING, EXTRACTS, TRAJECTORIES):
        announce(asset)


@task.bash(pool="worldtrace_crawler", execution_timeout=timedelta(hours=23))
def crawl(dag_run: Any = None, prev_data_interval_end_success: datetime | None = None) -> str:
    until = dag_run.data_interval_end or dag_run.run_after
    since = dag_run.data_interval_start or until - timedelta(days=1)
    if dag_run.run_type == "scheduled" and prev_data_interval_end_success:
        # Also the days that failed or were missed; within bounds, as the last success may be a backfill of long ago.
        since = max(min(since, prev_data_interval_end_success), since - MAX_MISSED)
    return shlex.join([*CRAWL, *options("CRAWL_SELECT"), "--since", since.isoformat(), "--until", until.isoformat()])


@task.bash(pool="worldtrace_crawler", execution_timeout=timedelta(days=6))
def recheck() -> str:
    return shlex.join([*CRAWL, "--recheck", "--lake", LAKE_URL])


if setting("CRAWL"):
    with DAG(
        "worldtrace_crawl",
        description="Download one UTC day of uploads; backfill it for earlier days",
        schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
        **DAG_DEFAULTS,
    ):
        crawl() >> announce(LANDING)

    with DAG(
        "worldtrace_recheck",
        description="Forget the traces that their owners have deleted or hidden",
        schedule="0 12 1 * *",
        **DAG_DEFAULTS,
    ):
        skip_unless_written(TRACES) >> recheck()
