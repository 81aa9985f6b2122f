"""`sql`: answers a query on a lake, with Sedona's functions and the `points` and `ways` views."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from worldtrace.jobs import views
from worldtrace.jobs.spark import enable_sedona
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.tables import TABLES

_NAMES = (*TABLES, *views.VIEW_SOURCES)


def query(spark: SparkSession, lake: Lake, text: str) -> DataFrame:
    """Only reads: a write from here would go round the lake's lock, gate and ledger."""
    words = re.findall(r"\w+", text.lower())
    enable_sedona(spark)
    with plain_sql_errors():
        if words[:1] not in (["describe"], ["desc"], ["explain"], ["show"]):
            parser = spark._jsparkSession.sessionState().sqlParser()
            parser.parsePlan(text)  # a slip of the pen gets its own message
            try:
                parser.parseQuery(text.strip().rstrip(";"))
            except AnalysisException:
                raise UserError("`sql` only reads: give a SELECT, DESCRIBE, EXPLAIN or SHOW") from None
        views.register(spark, lake, _NAMES if words[:2] == ["show", "tables"] else words)
        return spark.sql(text)


@contextmanager
def plain_sql_errors() -> Iterator[None]:
    try:
        yield
    except AnalysisException as error:
        message = str(error).strip().splitlines()[0].partition(" SQLSTATE")[0]
        if error.getCondition() == "TABLE_OR_VIEW_NOT_FOUND":
            message = f"{message.partition('. ')[0]}. There are: {', '.join(_NAMES)}"
        raise UserError(message) from None


if __name__ == "__main__":
    from worldtrace.cli import main

    main(["sql", *sys.argv[1:]])
