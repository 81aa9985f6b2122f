"""`visits`: builds the days of each person whose traces, facts or settings have changed."""

import json
import math
import sys
from dataclasses import asdict
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from worldtrace.jobs.frames import group_by_file
from worldtrace.jobs.run import Run, open_run
from worldtrace.jobs.visits_tasks import build_days, read_fixes
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.visits.fixes import FIXES
from worldtrace.schemas.columns import Table
from worldtrace.schemas.traces import TRACES
from worldtrace.schemas.visits import FACTS, PEOPLE, RECONSTRUCTIONS, VISITS, VisitSettings

_MAX_TASK_FIXES = 20_000_000


def visits(spark: SparkSession, lake: Lake, settings: VisitSettings, facts: pa.Table | None = None) -> Run:
    """`facts` holds rows of `FACTS`, which replace what the lake knows of those people."""
    with open_run(spark, lake, "visits", asdict(settings)) as run:
        with run.stage("plan"):
            traces = dated_traces(run).select("person_id", "trace_id", "file_name", "row_index")
            people = run.cache(_people(run, traces, settings, facts))
            due = run.cache(people.join(run.published(PEOPLE), ["person_id", "source_key"], "left_anti"))
            current = people.join(due, "person_id", "left_anti")
            for table, staying in ((PEOPLE, current), (VISITS, current), (RECONSTRUCTIONS, people)):
                keep_only(run, table, staying)
            by_file = run.cache(group_by_file(traces.join(due, "person_id", "left_semi")))
            n_files = by_file.count()
        if n_files:
            cores = spark.sparkContext.defaultParallelism
            with run.stage("read"):
                fixes = run.execute(by_file.repartition(min(n_files, max(cores, n_files // 4))), read_fixes, FIXES)
            with run.stage("days"):
                n_tasks = max(cores, math.ceil(run.counts["fixes"] / _MAX_TASK_FIXES))
                by_person = fixes.join(due, "person_id").repartition(n_tasks, "person_id")
                run.execute(by_person.sortWithinPartitions("person_id"), partial(build_days, settings))
    return run


def dated_traces(run: Run) -> DataFrame:
    """The traces that can be put on a calendar. One that names nobody is a person of its own."""
    traces = run.published(TRACES).where("n_timed > 0 and not time_is_relative")
    return traces.withColumn("person_id", F.coalesce("person_id", "trace_id"))


def keep_only(run: Run, table: Table, people: DataFrame) -> int:
    """Drop the rows of everyone else, and return their number."""
    if not run.published_files(table):
        return 0
    return run.drop_rows(table, run.published(table).join(people, "person_id", "left_anti"))


def _people(run: Run, traces: DataFrame, settings: VisitSettings, facts: pa.Table | None) -> DataFrame:
    """What `people` must hold once the run is done."""
    known = run.published(PEOPLE).select(*FACTS.names)
    if facts is not None and len(facts):
        given = run.spark.createDataFrame(facts)
        run.counts["people_listed"] = len(facts)
        run.counts["people_without_traces"] = given.join(traces, "person_id", "left_anti").count()
        known = known.join(given, "person_id", "left_anti").unionByName(given)
    sources = traces.groupBy("person_id").agg(F.bit_xor(F.xxhash64("trace_id")).alias("traces_key"))
    key = F.xxhash64("traces_key", F.to_json(F.struct(*FACTS.names)), F.lit(json.dumps(asdict(settings))))
    return sources.join(known, "person_id", "left").select(*FACTS.names, key.alias("source_key"))


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["visits", *sys.argv[1:]])
