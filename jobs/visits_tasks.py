"""The executors' side of `visits`."""

from collections.abc import Iterator
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.jobs.tasks import TaskOutput, read_rows, rows_by_file
from worldtrace.pipelines.visits.days import person_days
from worldtrace.pipelines.visits.fixes import TRACE_COLUMNS, usable_fixes
from worldtrace.schemas.traces import TRACES
from worldtrace.schemas.visits import PEOPLE, VISITS, VisitSettings

_ROWS_AT_A_TIME = 5000


def read_fixes(batches: Iterator[pa.RecordBatch], output: TaskOutput) -> Iterator[pa.RecordBatch]:
    for name, row_indexes in rows_by_file(batches):
        for traces in read_rows(output.lake, TRACES.name, name, row_indexes, columns=TRACE_COLUMNS):
            yield usable_fixes(traces, output.counts)


def build_days(settings: VisitSettings, batches: Iterator[pa.RecordBatch], output: TaskOutput) -> None:
    """From rows of `FIXES` joined with those of `people`, sorted by person."""
    people: list[dict[str, object]] = []
    days: list[dict[str, object]] = []
    for _, parts in groupby(_runs_of_a_person(batches), lambda part: part["person_id"][0].as_py()):
        fixes = pa.Table.from_batches(parts)
        people += fixes.select(PEOPLE.arrow.names).slice(0, 1).to_pylist()
        own = person_days(fixes, people[-1], settings)
        output.counts.update(people=1, days=len(own), visits=sum(day["n_points"] for day in own))
        days += own
        if len(people) + len(days) >= _ROWS_AT_A_TIME:
            output.write_rows(PEOPLE, people)
            output.write_rows(VISITS, days)
            people, days = [], []
    output.write_rows(PEOPLE, people)
    output.write_rows(VISITS, days)


def _runs_of_a_person(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        start = 0
        for end in pc.run_end_encode(batch["person_id"]).run_ends.to_pylist():
            yield batch.slice(start, end - start)
            start = end
