"""Airflow DAGs that build and keep the lake. Each starts when an asset that it reads has changed."""

from airflow.sdk import DAG
from worldtrace_common import (
    DAG_DEFAULTS,
    EXTRACTS,
    EXTRACTS_URL,
    LANDING,
    LANDING_URL,
    REJECTIONS,
    ROADS,
    SETTINGS,
    SHARDS,
    SHARDS_URL,
    TRACES,
    TRAJECTORIES,
    announce,
    options,
    setting,
    skip_unless_written,
    spark_job,
)

with DAG("worldtrace_ingest", description="Read new files into traces", schedule=[LANDING], **DAG_DEFAULTS):
    spark_job("ingest", LANDING_URL, *SETTINGS, *options("INGEST")) >> announce(TRACES)

with DAG("worldtrace_roads", description="Import dropped road extracts", schedule=[EXTRACTS], **DAG_DEFAULTS):
    spark_job("roads", EXTRACTS_URL) >> announce(ROADS)

with DAG("worldtrace_process", description="Clean, match and enrich", schedule=TRACES | ROADS, **DAG_DEFAULTS):
    spark_job("process", *SETTINGS) >> [announce(TRAJECTORIES), announce(REJECTIONS)]

if setting("FETCH_ROADS"):
    with DAG("worldtrace_fetch_roads", description="Download missing roads", schedule=[REJECTIONS], **DAG_DEFAULTS):
        spark_job("roads", "--fetch", *options("FETCH_ROADS")) >> announce(ROADS)

with DAG("worldtrace_export", description="Write Parquet shards", schedule=[TRAJECTORIES], **DAG_DEFAULTS):
    spark_job("export", "--out", SHARDS_URL, *options("EXPORT"), outlets=[SHARDS])

with DAG("worldtrace_maintain", description="Compact files, delete old ones", schedule="0 3 * * 0", **DAG_DEFAULTS):
    skip_unless_written(TRACES) >> spark_job("maintain")
