"""The `ingest` job: source files into the `traces` table."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from worldtrace.jobs import ingest_tasks
from worldtrace.jobs.forgotten import forgotten_traces
from worldtrace.jobs.ingest_tasks import Reading
from worldtrace.jobs.run import Run, open_run
from worldtrace.pipelines.hashing import content_id
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.sources.archives import Share
from worldtrace.pipelines.sources.files import FileReader
from worldtrace.pipelines.sources.listing import SourceFile
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.ledger import FORGOTTEN, INGESTED, REJECTIONS
from worldtrace.schemas.settings import Settings
from worldtrace.schemas.traces import TRACES, Limits

_TASK_BYTES = 128 << 20
_BYTES_TO_OPEN_A_FILE = 16 << 10  # the time that it takes, as bytes read
_REFUSALS_SHOWN = 5
_IS_REFUSAL = "array_size(segment_starts) = 0"


def ingest(
    spark: SparkSession, lake: Lake, sources: Sequence[SourceFile], options: SourceOptions, settings: Settings
) -> Run:
    """Add the traces that the lake lacks. `traces` and `fixes` in the run's counts are those added."""
    limits = settings.limits
    with open_run(spark, lake, "ingest", {"source": asdict(options), "limits": asdict(limits)}) as run:
        run.counts.update(dict.fromkeys(("files_refused", "traces", "traces_duplicate", "fixes"), 0))
        with run.stage("read"):
            if tasks := _plan(run, sources, options, limits):
                _read(run, tasks, options, limits)
        if run.counts["files_refused"]:
            _show_refusals(run)
        if any(file.table == TRACES.name for file in run.added):
            with run.stage("drop duplicates"):
                _drop_unwanted(run)
                if run.published_files(TRACES):
                    _drop_outgrown(run)
    return run


def _plan(run: Run, sources: Sequence[SourceFile], options: SourceOptions, limits: Limits) -> list[list[Reading]]:
    """The new files, in tasks of about equal work."""
    how = repr((options, limits))
    keys = [content_id(f"{file.url}\0{file.size_bytes} {file.modified_ns} {how}") for file in sources]
    known = [run.lake.open(file).read()["file_key"] for file in run.published_files(INGESTED)]
    is_known = pc.is_in(pa.array(keys, pa.string()), pa.chunked_array(known, pa.string())).to_pylist()
    run.counts.update(files=len(sources), files_known=sum(is_known))

    n_cores = run.spark.sparkContext.defaultParallelism
    reader = FileReader(options, limits)
    readings, costs = [], []
    for file, key, skip in zip(sources, keys, is_known, strict=True):
        for index in range(n_shares := 0 if skip else reader.n_shares(file.url, file.size_bytes, n_cores)):
            readings.append(Reading(file.url, key, file.is_named, Share(index, n_shares)))
            costs.append(file.size_bytes // n_shares + _BYTES_TO_OPEN_A_FILE)
    total = sum(costs)
    n_tasks = n_cores * -(-total // (n_cores * _TASK_BYTES))
    middles = np.cumsum(costs) - np.array(costs) / 2
    ends = np.searchsorted(middles, np.linspace(0, total, n_tasks + 1)).tolist()
    return [readings[start:end] for start, end in pairwise(ends) if end > start]


def _read(run: Run, tasks: list[list[Reading]], options: SourceOptions, limits: Limits) -> None:
    context = run.spark.sparkContext
    plan = context.broadcast([ingest_tasks.pack_readings(task) for task in tasks])
    read = partial(ingest_tasks.read_files, plan, options, limits)
    parcels = run.execute(run.spark.range(len(tasks), numPartitions=len(tasks)), read, ingest_tasks.PARCELS)
    if n_fragments := run.counts.pop("fragments", 0):
        n_tasks = context.defaultParallelism * -(-n_fragments // (8 * context.defaultParallelism))
        by_bucket = parcels.repartition(n_tasks, "about", "bucket").sortWithinPartitions("about", "bucket", "position")
        run.execute(by_bucket, partial(ingest_tasks.gather_parcels, limits))
    plan.unpersist()


def _show_refusals(run: Run) -> None:
    refused = run.staged(TRACES).where(f"{_IS_REFUSAL} and n_points = 0").select("source_file", "damage")
    for name, detail in refused.orderBy("source_file", "damage").take(_REFUSALS_SHOWN):
        print(f"refused {name if name.isprintable() else repr(name)}: {detail}", file=sys.stderr)
    if (n_more := run.counts["files_refused"] - _REFUSALS_SHOWN) > 0:
        print(f"and {n_more:,} more: see `source_file` and `damage` in the traces table", file=sys.stderr)


def _drop_unwanted(run: Run) -> None:
    """Drop the new rows that are forgotten or repeat a trace, and the old refusals of files that were read again."""
    verdicts = run.cache(_verdicts(run))
    found = verdicts.groupBy("verdict", "is_refusal").agg(F.count("*"), F.sum("n_points"), F.count("damage")).collect()
    for verdict, is_refusal, n_traces, n_fixes, n_damaged in found:
        if not is_refusal:
            run.counts[f"traces_{verdict}"] += n_traces
            run.counts.subtract({"traces": n_traces, "fixes": n_fixes, "traces_damaged": n_damaged})
    if found:
        run.drop_rows(TRACES, verdicts)
    if any(row.is_refusal for row in found):
        # What is left in `traces` says which refusals stand, each with its oldest row of `rejections`.
        standing = run.staged(TRACES).union(run.published(TRACES)).where(_IS_REFUSAL).select("trace_id", "n_points")
        rejections = _new_and_old(run.staged(REJECTIONS), run.published(REJECTIONS)).where("stage = 'ingest'")
        rank = F.row_number().over(Window.partitionBy("trace_id").orderBy("is_new", "file_name", "row_index"))
        ranked = rejections.drop("n_points").withColumn("rank", rank).join(standing, "trace_id", "left")
        run.drop_rows(REJECTIONS, ranked.where("rank > 1 or n_points is null"))


def _drop_outgrown(run: Run) -> None:
    """When a log has grown since it was read, each longer trace replaces the one that it begins with."""
    origin = F.struct("source_file", "source_id", "person_id").alias("origin")
    old = run.published(TRACES).where(f"not {_IS_REFUSAL}").select(origin, "*")
    new = run.staged(TRACES).select(origin, "*")
    candidates = old.join(new.select("origin"), "origin", "left_semi").select("file_name").distinct()
    if not (files := [name for (name,) in candidates.collect()]):
        return
    old = old.where(F.col("file_name").isin(files)).alias("old")  # so that only these files' fixes are read
    begins = [f"slice(new.{name}, 1, old.n_points) = old.{name}" for name in ("time_ms", "lon_e7", "lat_e7")]
    grown = F.expr(" and ".join(["new.origin = old.origin", "new.n_points > old.n_points", *begins]))
    outgrown = run.cache(old.join(new.alias("new").hint("merge"), grown, "left_semi").select("trace_id"))
    if n_outgrown := outgrown.count():
        run.counts["traces_grown"] = n_outgrown
        run.drop_traces(outgrown)


def _new_and_old(staged: DataFrame, published: DataFrame) -> DataFrame:
    return staged.withColumn("is_new", F.lit(True)).union(published.withColumn("is_new", F.lit(False)))


def _verdicts(run: Run) -> DataFrame:
    """The rows of `traces` to drop, each with why."""
    staged = run.staged(TRACES)
    rows = _new_and_old(staged, run.published(TRACES)).withColumn("is_refusal", F.expr(_IS_REFUSAL))
    # The copy in the lake wins, and then the one that says most, by an order in which tasks have no part.
    best_first = "is_new, owner is null, mode_labels is null, damage is not null, source_file, source_id, owner"
    is_copy = F.expr(f"row_number() over (partition by trace_id order by {best_first}, row_index) > 1")
    verdict = F.when(is_copy, "duplicate")
    if run.published_files(FORGOTTEN):
        forgotten = forgotten_traces(staged, run.published(FORGOTTEN)).select("trace_id").distinct()
        rows = rows.join(forgotten.withColumn("is_forgotten", F.lit(True)), "trace_id", "left")
        verdict = F.when(F.col("is_forgotten") & F.col("is_new"), "forgotten").otherwise(verdict)
    columns = "file_name", "row_index", "is_refusal", "n_points", "damage"
    verdicts = rows.select(*columns, verdict.alias("verdict")).where("verdict is not null")
    if not run.published_files(REJECTIONS):
        return verdicts
    outdated = rows.where("is_refusal and not is_new").join(staged, "source_file", "left_semi")
    outdated = outdated.join(staged.select("trace_id"), "trace_id", "left_anti")
    return verdicts.union(outdated.select(*columns, F.lit("outdated")))


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["ingest", *sys.argv[1:]])
