"""The quality gate: Great Expectations checks a run's files, by suites derived from the schemas."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from worldtrace.jobs.frames import read_files
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.columns import Table
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.tables import TABLES

if TYPE_CHECKING:
    from great_expectations.expectations import Expectation


class QualityError(UserError):
    """A batch failed an expectation, and stays unpublished."""


def check(spark: SparkSession, lake: Lake, files: Sequence[DataFile], results: dict[str, bool]) -> None:
    pass
