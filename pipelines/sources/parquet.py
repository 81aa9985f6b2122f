"""A Parquet file of points as batches of cells."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from worldtrace.pipelines.sources import archives
from worldtrace.pipelines.sources.archives import WHOLE, Member
from worldtrace.pipelines.sources.columns import find_layout
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.trace import Refusal

_BATCH_ROWS = 100_000


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1")


class ParquetTable:
    """Batches have the layout's used columns, named by their index."""

    n_bad_rows = 0

    def __init__(self, member: Member, options: SourceOptions) -> None:
        self._member, self._options = member, options

    def batches(self) -> Iterator[pa.Table]:
        """The first is from the top of the file even in a later share, to be the same sample for all."""
        with archives.random_access(self._member.stream) as file:
            try:
                source = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, arrow_extensions_enabled=False)
                layout = find_layout(tuple(source.schema_arrow.names), self._options)
                if layout is None:
                    detail = "No columns have the usual names for longitude and latitude: give --columns."
                    raise Refusal(detail, needs_user=True)
                self.layout = layout
                if self._member.share != WHOLE:
                    yield next(self._read(source, range(source.num_row_groups)))
                yield from self._read(source, self._member.share.of(source.num_row_groups))
            except (pa.ArrowException, OSError, UnicodeError):
                raise Refusal("The Parquet file is cut short or damaged.") from None

    def _read(self, source: pq.ParquetFile, groups: range) -> Iterator[pa.Table]:
        names = [self.layout.names[index] for index in self.layout.used]
        for batch in source.iter_batches(_BATCH_ROWS, groups, names, use_threads=False) if groups else ():
            self._member.budget.charge(batch.num_rows)
            columns = [batch[name] for name in names]
            plain = [cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells for cells in columns]
            yield pa.table(plain, [str(index) for index in self.layout.used])
