"""Delimited text as batches of cells, whatever its separator, title rows or ragged ends."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.csv as pacsv

from worldtrace.pipelines.sources import streams
from worldtrace.pipelines.sources.archives import WHOLE, Member
from worldtrace.pipelines.sources.columns import Layout, find_layout, is_by_position
from worldtrace.pipelines.sources.options import FORMATS, SourceOptions
from worldtrace.pipelines.sources.trace import Refusal
from worldtrace.schemas.reasons import Reason

_HEAD_BYTES, _BLOCK_BYTES, _MAX_LINE_BYTES = 128 << 10, 2 << 20, 16 << 20
_HEAD_LINES = 50
_ODD_LINE_COST, _SLOW_BYTE_COST = 256, 4  # in bytes of a file's budget, as Python is slower at them than Arrow
_SEPARATORS = "\t;,| "
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?\s*")
_COORDINATE = re.compile(r"\d[.,]\d{4}")
_BLANKS = re.compile(rb"(?m)^ +| +(?= |\r?$)")
_TYPOGRAPHY = {"\0": "", "\ufeff": "", "\u00a0": " ", "\u202f": " ", "\u2212": "-"}


def _decode(text: bytes) -> str:
    decoded = text.decode(errors="backslashreplace")  # ids in another encoding stay distinct
    for fancy, plain in _TYPOGRAPHY.items():
        decoded = decoded.replace(fancy, plain)
    return decoded


def _split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _line_end(text: bytes, before: int) -> int:
    return (text.rfind(b"\n", 0, before) + 1) or (text.rfind(b"\r", 0, before) + 1)


class DelimitedTable:
    """Batches have the layout's used columns, as text, named by their index."""

    def __init__(self, member: Member, options: SourceOptions) -> None:
        self._member = member
        self.n_bad_rows = 0
        raw_lines = member.stream.peek(_HEAD_BYTES).splitlines(keepends=True)[: _HEAD_LINES + 10]
        lines = re.split(r"\r\n?|\n", _decode(b"".join(raw_lines)))
        self.layout, self._separator, n_skipped = _find_header(lines, options)
        self._body_offset = sum(map(len, raw_lines[:n_skipped]))
        widths = Counter(len(_split(line, self._separator)) for line in lines[n_skipped:][:9] if line.strip())
        self._width = max([self.layout.used[-1] + 1, *(width for width, _ in widths.most_common(1))])

    def batches(self) -> Iterator[pa.Table]:
        """The first is from the top of the file even in a later share, to be the same sample for all."""
        stream, share = self._member.stream, self._member.share
        stream.read(self._body_offset)
        if share == WHOLE:
            yield from map(self._parse, self._blocks(stream))
            return
        yield self._parse(next(self._blocks(stream)))
        self.n_bad_rows = 0
        file, mine = stream.file, share.of(self._member.budget.packed_bytes)
        assert file is not None
        start, stop = (file.seek(at) + len(file.readline(_MAX_LINE_BYTES)) for at in (mine.start, mine.stop))
        start = file.seek(start if share.index else self._body_offset)
        yield from map(self._parse, self._blocks(streams.Stream(streams.chunks_of(file, stop - start))))

    def _blocks(self, stream: streams.Stream) -> Iterator[bytes]:
        """Whole rows at a time."""
        block = stream.read(_BLOCK_BYTES)
        while more := stream.read(_BLOCK_BYTES):
            end = _line_end(block, len(block))
            if b'"' in block and block.count(b'"', 0, end) % 2 and (opening := block.rfind(b'"', 0, end)) > end - 4096:
                end = _line_end(block, opening)  # a quoted value goes on in the next line
            if end:
                yield block[:end]
            elif len(block) > _MAX_LINE_BYTES:
                raise Refusal(f"It has a line of over {_MAX_LINE_BYTES >> 20} MB.", Reason.OVER_LIMIT)
            block = block[end:] + more
        if stream.is_damaged and (end := _line_end(block, len(block))) < len(block):
            self.n_bad_rows += 1  # its last number may have lost digits
            block = block[:end]
        yield block

    def _parse(self, block: bytes) -> pa.Table:
        if not block.isascii() or b"\0" in block:
            n_raw_bytes, block = len(block), _decode(block).encode()
            self._member.budget.charge(_SLOW_BYTE_COST * max(len(block) - n_raw_bytes, 0))
        if self._separator == " " and (b"  " in block or block.startswith(b" ") or b"\n " in block):
            self._member.budget.charge(_SLOW_BYTE_COST * len(block))
            block = _BLANKS.sub(b"", block)
        schema = pa.schema((str(index), pa.string()) for index in self.layout.used)
        odd_lines: list[str] = []

        def set_aside(row: pacsv.InvalidRow) -> str:
            odd_lines.extend(row.text.splitlines())
            return "skip"

        # A quote that never closes would swallow the rows after it, and Arrow takes none that follows a blank.
        if b'"' in block and (block.count(b'"') % 2 or f'{self._separator} "'.encode() in block):
            return self._parse_lines(block.decode().splitlines(), schema)
        names = [str(index) for index in range(self._width)]
        rows = pacsv.read_csv(
            pa.BufferReader(block or b"\n"),
            pacsv.ReadOptions(use_threads=False, block_size=len(block) + 2, column_names=names),
            pacsv.ParseOptions(delimiter=self._separator, newlines_in_values=True, invalid_row_handler=set_aside),
            pacsv.ConvertOptions(check_utf8=False, column_types=schema, include_columns=schema.names),
        )
        return pa.concat_tables([rows, self._parse_lines(odd_lines, schema)]) if odd_lines else rows

    def _parse_lines(self, lines: list[str], schema: pa.Schema) -> pa.Table:
        """Keeps the rows that differ from the others only by empty or unused cells at the end."""
        self._member.budget.charge(len(lines) * _ODD_LINE_COST)
        used, width = self.layout.used, max(self._width, len(self.layout.names))
        needed = max(max(self.layout.roles.get(role, (0,))) for role in ("time", "lon", "lat", "point"))
        rows = [_split(line, self._separator) for line in lines if line.strip(_SEPARATORS)]
        good = [cells for cells in rows if len(cells) > needed and not "".join(cells[width:]).strip()]
        self.n_bad_rows += len(rows) - len(good)
        return pa.table(
            [[cells[index] if index < len(cells) else "" for cells in good] for index in used], schema=schema
        )


def _find_header(lines: list[str], options: SourceOptions) -> tuple[Layout, str, int]:
    """The layout, the separator, and the number of lines above the first row."""
    by_position = is_by_position(options)
    first = FORMATS[options.format].n_title_lines
    problem = None
    for number, line in enumerate(lines[first:_HEAD_LINES], first):
        for separator in filter(line.__contains__, _SEPARATORS):
            cells = _split(line, separator)
            try:
                layout = find_layout(tuple(map(str, range(1, len(cells) + 1)) if by_position else cells), options)
            except Refusal as refusal:  # it may be a title that speaks of latitude and longitude
                problem = problem or (refusal if separator != " " else None)
                continue
            if layout and not by_position:
                return layout, separator, number + 1
            if layout and _has_position(cells, layout):
                return layout, separator, number
    if problem and not by_position:
        raise problem
    body = [line for line in lines[first:] if line.strip(_SEPARATORS)]
    if 2 * sum(len(_COORDINATE.findall(line)) >= 2 for line in body) < max(len(body), 1):
        raise Refusal("It has no columns of longitude and latitude.", is_foreign=True)
    if by_position:
        raise Refusal("Its rows do not fit the columns given by --format or --columns.", needs_user=True)
    raise Refusal(
        "No header names longitude and latitude: give --format, or --columns as lon=NAME,lat=NAME "
        "or, with no header, as the roles in order, such as id,time,lon,lat.",
        needs_user=True,
    )


def _has_position(cells: list[str], layout: Layout) -> bool:
    if "point" in layout.roles:
        return "(" in cells[layout.roles["point"][0]]
    return all(_NUMBER.fullmatch(cells[layout.roles[role][0]]) for role in ("lon", "lat"))
