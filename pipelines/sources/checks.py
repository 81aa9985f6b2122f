"""Finds the mistakes in a request that show before any work starts."""

from collections.abc import Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.sources import coordinates
from worldtrace.pipelines.sources.files import FileReader
from worldtrace.pipelines.sources.listing import SourceFile
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.trace import Refusal
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.traces import Limits

_MOST_FILES_TRIED = 20


def check_options(options: SourceOptions) -> None:
    options.chosen_columns  # noqa: B018
    if options.crs is not None:
        coordinates.check_crs(options.crs)
    if options.timezone is not None:
        try:
            pc.assume_timezone(pa.array([0], pa.timestamp("s")), options.timezone)
        except pa.ArrowException:
            raise UserError(f"--timezone {options.timezone}: give a name such as Asia/Tokyo, or +09:00") from None


def check_readable(sources: Sequence[SourceFile], options: SourceOptions) -> None:
    """Stop if all of a few files need another option. Where any can be read, the run goes on and lists the others."""
    if len(sources) > _MOST_FILES_TRIED or any(".gpx" in file.url.lower() for file in sources):
        return
    reader = FileReader(options, Limits())
    first = None
    for file in sources:
        for item in islice(reader.read(file.url, is_named=False), 1000):
            if not (isinstance(item, Refusal) and item.needs_user):
                return
            first = first or item
    if first:
        raise UserError(str(first))
