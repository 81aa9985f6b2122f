"""`forget`: removes traces from every table, from the landing areas and from old files, and keeps them out."""

import sys
from collections.abc import Collection, Mapping
from functools import partial

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from worldtrace.jobs import history
from worldtrace.jobs.forgotten import forgotten_traces, key_of
from worldtrace.jobs.lock import writer_lock
from worldtrace.jobs.run import Run, open_run
from worldtrace.jobs.tasks import copy_rows
from worldtrace.jobs.visits import dated_traces, keep_only
from worldtrace.pipelines import storage
from worldtrace.pipelines.crawl.landing import Landing, landing_of
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.ledger import FORGOTTEN
from worldtrace.schemas.traces import TRACES
from worldtrace.schemas.visits import PEOPLE, RECONSTRUCTIONS, VISITS


def forget(
    spark: SparkSession, lake: Lake, values: Mapping[str, Collection[str]], landings: Collection[str] = ()
) -> Run:
    """`values` maps columns of `traces`, from `FORGETTABLE_COLUMNS`, to the values to forget."""
    with open_run(spark, lake, "forget") as run, run.stage("remove"):
        traces = run.published(TRACES)
        _check_letter_case(traces, values.get("owner", ()))
        pairs = [(column, value) for column, own in values.items() for value in own]
        named = spark.createDataFrame(pairs, "name string, value string").select(key_of(F.col("name"), F.col("value")))
        found = run.cache(forgotten_traces(traces, named).select("trace_id"))
        run.counts["traces"] = found.count()
        # First, as only the lake's rows say where the originals are.
        _forget_originals(run, traces, found, values, landings)
        keys = named.union(found.select(key_of(F.lit("trace_id"), F.col("trace_id")))).distinct()
        run.execute(keys.join(run.published(FORGOTTEN), "key", "left_anti"), partial(copy_rows, FORGOTTEN.name))
        if run.counts["traces"]:
            if run.published_files(PEOPLE):
                _forget_days(run, found)
            run.counts["trajectories"] = run.drop_traces(found)["trajectories"]
            history.request_erasure(lake)
        run.after_publishing.append(partial(history.erase_if_requested, lake, run.lock))
    return run


def _check_letter_case(traces: DataFrame, owners: Collection[str]) -> None:
    if owners:
        alike = traces.where(F.lower("owner").isin([owner.lower() for owner in owners])).select("owner").distinct()
        known = {row.owner for row in alike.collect()}
        for owner in set(owners) - known:
            if spellings := sorted(name for name in known if name.lower() == owner.lower()):
                raise UserError(f"no trace has the owner {owner!r}; did you mean {spellings[0]!r}?")


def _forget_days(run: Run, found: DataFrame) -> None:
    """A trace shapes its person's anchors and every inference about them, so all their days go."""
    traces = dated_traces(run).select("person_id", "trace_id")
    remaining = run.cache(traces.join(found, "trace_id", "left_anti").select("person_id").distinct())
    untouched = run.cache(remaining.join(traces.join(found, "trace_id", "left_semi"), "person_id", "left_anti"))
    if run.published_files(RECONSTRUCTIONS):
        # Someone else's day may have been filled with a place that only the forgotten had been to.
        rows, days = run.published(RECONSTRUCTIONS), run.published(VISITS).join(untouched, "person_id", "left_semi")
        visited = days.selectExpr("explode(concat(place_id, array(primary_place_id, secondary_place_id))) AS place")
        named = rows.selectExpr("person_id", "date", "explode(top_place_id) AS place")
        telling = named.join(visited, "place", "left_anti").select("person_id", "date")
        telling = telling.union(rows.join(untouched, "person_id", "left_anti").select("person_id", "date"))
        run.drop_rows(RECONSTRUCTIONS, rows.join(telling, ["person_id", "date"], "left_semi"))
    # Those with other traces keep their row of `people`, under a key that makes `visits` build their days again.
    due = run.published(PEOPLE).join(remaining, "person_id", "left_semi").join(untouched, "person_id", "left_anti")
    run.execute(due.withColumn("source_key", F.lit(0)), partial(copy_rows, PEOPLE.name))
    run.counts["people_to_rebuild"] = due.count()
    keep_only(run, PEOPLE, untouched)
    run.counts["days"] = keep_only(run, VISITS, untouched)


def _forget_originals(
    run: Run, traces: DataFrame, found: DataFrame, values: Mapping[str, Collection[str]], landings: Collection[str]
) -> None:
    prefixes = traces.select(F.regexp_extract("source_file", "^.*/packs/osm-", 0)).distinct()
    urls = {url for (prefix,) in prefixes.collect() if (url := landing_of(prefix))}
    urls.update(map(storage.normalize, landings))
    if not urls:
        return
    owners = values.get("owner", ())
    by_id = traces.join(found, "trace_id", "left_semi").where(~F.coalesce(F.col("owner").isin(*owners), F.lit(False)))
    source_ids = [*values.get("source_id", ()), *(row[0] or "" for row in by_id.select("source_id").collect())]
    osm_ids = [int(text[4:]) for text in source_ids if text.startswith("osm:")]
    for url in urls:
        landing = Landing(url)
        with writer_lock(landing.state_url):
            run.counts["originals"] += landing.forget(osm_ids, owners)


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["forget", *sys.argv[1:]])
