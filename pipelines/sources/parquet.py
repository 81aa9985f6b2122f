"""A Parquet file of points as batches of cells."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from worldtrace.pipelines.sources import archives
from worldtrace.pipelines.sources.archives import WHOLE, Member
from worldtrace.pipelines.sources.columns import find_layout
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.trace import Refusal

_BATCH_ROWS = 100_000
_OPTIONS = {"buffer_size": 1 << 20, "pre_buffer": False, "arrow_extensions_enabled": False}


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
                source = pq.ParquetFile(file, **_OPTIONS)
                layout = find_layout(tuple(source.schema_arrow.names), self._options)
                if layout is None:
                    detail = "No columns have the usual names for longitude and latitude: give --columns."
                    raise Refusal(detail, needs_user=True)
                self.layout = layout
                if self._member.share != WHOLE:
                    yield next(self._read(file, source, range(source.num_row_groups)))
                yield from self._read(file, source, self._member.share.of(source.num_row_groups))
            except pa.ArrowException, OSError, UnicodeError, KeyError:
                raise Refusal("The Parquet file is cut short or damaged.") from None

    def _read(self, file: IO[bytes], plain: pq.ParquetFile, share: range) -> Iterator[pa.Table]:
        names = [self.layout.names[index] for index in self.layout.used]
        for groups in _runs(plain.metadata, share):
            coded = list(_coded_texts(plain, groups, names))
            source = pq.ParquetFile(file, metadata=plain.metadata, read_dictionary=coded, **_OPTIONS)
            for batch in source.iter_batches(_BATCH_ROWS, groups, names, use_threads=False):
                yield pa.table([self._decoded(batch[name]) for name in names], list(map(str, self.layout.used)))

    def _decoded(self, cells: pa.Array) -> pa.Array:
        """One long text may stand in every row, so it is charged for before it is copied."""
        if not pa.types.is_dictionary(cells.type):
            self._member.budget.charge(cells.nbytes)
            return cells
        self._member.budget.charge(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
        return cells.dictionary_decode()


def _runs(metadata: pq.FileMetaData, share: range) -> Iterator[list[int]]:
    """The row groups that have rows, a batch or more at a time, so that a sample touches only the first few."""
    groups, n_rows = [], 0
    for group in share:
        if (n_own := metadata.row_group(group).num_rows) > 0:
            groups.append(group)
            n_rows += n_own
        if n_rows >= _BATCH_ROWS:
            yield groups
            groups, n_rows = [], 0
    if groups:
        yield groups


def _coded_texts(source: pq.ParquetFile, groups: list[int], names: list[str]) -> Iterator[str]:
    """The named columns that are text stored as a dictionary, and that Arrow can read as one."""
    for index, leaf in enumerate(source.schema):
        if leaf.physical_type != "BYTE_ARRAY" or leaf.path not in names:
            continue
        for group in groups:  # on damaged metadata this raises an error, where `column` would abort the process
            next(source.iter_batches(1, [group], [leaf.path], use_threads=False), None)
        chunks = [source.metadata.row_group(group).column(index) for group in groups]
        is_delta = any(name.startswith("DELTA") for chunk in chunks for name in chunk.encodings)
        if not is_delta and any(chunk.has_dictionary_page for chunk in chunks):
            yield leaf.path
