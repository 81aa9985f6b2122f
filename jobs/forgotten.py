"""Recognises the traces that `forget` has been told of."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from worldtrace.schemas.ledger import FORGETTABLE_COLUMNS


def key_of(column_name: Column, value: Column) -> Column:
    return F.sha2(F.concat(column_name, F.lit(":"), value), 256).alias("key")


def forgotten_traces(traces: DataFrame, forgotten: DataFrame) -> DataFrame:
    """`trace_id`, `file_name` and `row_index` of the rows of `traces` that a key of `forgotten` names."""
    keys = F.array(*(key_of(F.lit(name), F.col(name)) for name in FORGETTABLE_COLUMNS))
    keyed = traces.select("trace_id", "file_name", "row_index", F.explode(keys).alias("key"))
    return keyed.join(forgotten.select("key"), "key", "left_semi").drop("key").distinct()
