"""The real sets as rows of `visits`, by the job's own steps but with no Spark."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import DATA
from worldtrace.pipelines.sources.files import read_traces
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.rows import TraceRows
from worldtrace.pipelines.sources.trace import Trace
from worldtrace.pipelines.visits.days import person_days
from worldtrace.pipelines.visits.fixes import FIXES, usable_fixes
from worldtrace.schemas.visits import VISITS, VisitSettings

REAL_SETS = {  # the files, and `ingest --format`
    "hangzhou": ("hangzhou-movr/*.gz", "calls"),
    "foursquare": ("foursquare-nyc/*.gz", "checkins"),
    "studentlife": ("studentlife/*.xz", "checkins"),
    "geolife": ("geolife/*.xz", "geolife"),
}


def visits_of(traces: Iterable[Trace], facts: Mapping[str, dict] | None = None) -> pa.Table:
    pending, batches = TraceRows(), []
    for trace in traces:
        pending.add(trace)
        if pending.is_full:
            batches.append(usable_fixes(pending.take(), Counter()))
    fixes = pa.Table.from_batches([*batches, usable_fixes(pending.take(), Counter())], FIXES).sort_by("person_id")
    rows, start = [], 0
    for person, own in groupby(fixes["person_id"].to_pylist()):
        n_traces = len(list(own))
        known = (facts or {}).get(person, {}) | {"person_id": person}
        rows += person_days(fixes.slice(start, n_traces), known, VisitSettings())
        start += n_traces
    return pa.Table.from_pylist(rows, VISITS.arrow)


def real_visits(name: str, work: Path) -> pa.Table:
    """Kept in `work`, for the next run."""
    if not (cached := work / f"{name}.parquet").exists():
        pattern, source_format = REAL_SETS[name]
        paths = sorted((DATA / "corpora").glob(pattern))
        traces = (trace for path in paths for trace in read_traces(path, SourceOptions(source_format)))
        pq.write_table(visits_of(traces), cached)
    return pq.read_table(cached)
