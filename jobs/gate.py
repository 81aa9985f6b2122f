"""The quality gate: Great Expectations checks a run's files, by suites derived from the schemas."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from worldtrace.jobs.frames import read_files
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.columns import Column, Table
from worldtrace.schemas.embeddings import MODEL_TABLES
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.ledger import REJECTIONS
from worldtrace.schemas.roads import ROADS
from worldtrace.schemas.traces import TRACES
from worldtrace.schemas.trajectories import TRAJECTORIES
from worldtrace.schemas.visits import VISITS

_GATED = (TRACES, TRAJECTORIES, REJECTIONS, ROADS, VISITS, *MODEL_TABLES)


class QualityError(UserError):
    """A batch failed an expectation, and stays unpublished."""


class Rule(NamedTuple):
    """An expectation on the values of a SQL expression."""

    label: str
    expression: str
    expectation: str
    arguments: dict[str, Any]


def rules(table: Table) -> Iterator[Rule]:
    for column in table.columns:
        # Raw fixes have no bounds, and the ledger of `process` checks their number, so they are not read again.
        if not (column.per_point and table is TRACES):
            yield from _column_rules(column)
    if table.key:
        yield Rule(
            " and ".join(table.key), f"concat_ws('/', {', '.join(table.key)})", "ExpectColumnValuesToBeUnique", {}
        )


def _column_rules(column: Column) -> Iterator[Rule]:
    name = column.name
    if not column.nullable:
        yield Rule(name, f"nvl2({name}, true, null)", "ExpectColumnValuesToNotBeNull", {})
    if column.allowed:
        yield Rule(name, name, "ExpectColumnValuesToBeInSet", {"value_set": list(column.allowed)})
    if column.pattern:
        yield Rule(name, name, "ExpectColumnValuesToMatchRegex", {"regex": column.pattern})
    if column.per_point:
        yield Rule(
            f"length of {name}", f"array_size({name}) = n_points", "ExpectColumnValuesToBeInSet", {"value_set": [True]}
        )
    if column.bounds:
        between = dict(zip(("min_value", "max_value"), column.bounds, strict=True))
        for values in (f"array_min({name})", f"array_max({name})") if column.per_point else (name,):
            yield Rule(values, values, "ExpectColumnValuesToBeBetween", between)


def check(spark: SparkSession, lake: Lake, files: Sequence[DataFile], results: dict[str, bool]) -> None:
    """Note each expectation's outcome in `results`, and raise `QualityError` if one fails."""
    for table in _GATED:
        if any(file.table == table.name for file in files):
            validate(table.name, read_files(spark, lake, table, files), list(rules(table)), results)


def validate(subject: str, frame: DataFrame, suite: Sequence[Rule], results: dict[str, bool]) -> None:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_spark(subject, persist=False).add_dataframe_asset(subject)
    values = frame.select(*(F.expr(rule.expression).alias(f"c{index}") for index, rule in enumerate(suite))).cache()
    batch = asset.add_batch_definition_whole_dataframe(subject).get_batch({"dataframe": values})
    expectations = [
        getattr(gx.expectations, rule.expectation)(column=f"c{index}", **rule.arguments)
        for index, rule in enumerate(suite)
    ]
    report = batch.validate(gx.ExpectationSuite(subject, expectations), result_format="BOOLEAN_ONLY")
    values.unpersist()
    failed = []
    for result in report.results:
        config: Any = result.expectation_config
        name = f"{config.type} on {suite[int(config.kwargs['column'][1:])].label} of {subject}"
        results[name] = bool(result.success)
        if not result.success:
            failed.append(name)
    if failed:
        raise QualityError(f"nothing was published, because the batch failed {'; '.join(sorted(failed))}")
