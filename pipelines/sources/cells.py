"""Compiled parsers for columns of text: numbers, and times in the spellings that people use."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.kernels import inlined, kernel
from worldtrace.pipelines.sources.values import (
    NO_TIME,
    NO_ZONE,
    byte,
    is_digit,
    midnight_us,
    read_clock,
    read_digits,
    read_iso_time,
    read_number,
    read_zone,
    skip_blanks,
    skip_digits,
    to_utc_us,
)

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = range(3)  # as in `options.DATE_ORDERS`
HAS_ZONE, HAS_NO_DATE, NEEDS_ORDER = 1, 2, 4


def _codes(words: bytes) -> np.ndarray:
    return np.array([int.from_bytes(word) for word in words.split()])


_MONTHS = _codes(b"jan feb mar apr may jun jul aug sep oct nov dec")
_FILLERS = _codes(b"mon tue wed thu fri sat sun st nd rd th of at t m")
_MORNING, _AFTERNOON, _UTC = _codes(b"am a"), _codes(b"pm p"), _codes(b"z utc gmt")
_GROUPED_DIGITS = {
    mark: rf"^-?\d{{1,3}}([{mark}]\d{{3}})+({rest})$"
    for mark, rest in ((",", r"\.\d+"), (".", r",\d+"), (" ", r"([.,]\d+)?"), ("'", r"([.,]\d+)?"))
}
_NOON_US = 12 * 3_600_000_000


def as_text(column: pa.Array) -> pa.Array:
    return column if column.type == pa.string() else column.cast(pa.string())


def _terminated(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The cells' bytes, each followed by a zero, and where each starts."""
    ended = pc.binary_join_element_wise(as_text(column), "", "\0", null_handling="replace")
    _, starts, text = ended.buffers()
    return np.frombuffer(text or b"", np.uint8), np.frombuffer(starts, np.int32, len(ended))


def numbers(column: pa.Array) -> np.ndarray:
    """Floats, NaN where a cell is not a number."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    values = np.empty(len(column))
    if _parse_numbers(*_terminated(column), values):
        rows = np.flatnonzero(np.isnan(values))
        unread = as_text(column).take(rows)
        for mark, pattern in _GROUPED_DIGITS.items():
            if len(grouped := np.flatnonzero(pc.match_substring_regex(unread, pattern).fill_null(False))):
                values[rows[grouped]] = numbers(pc.replace_substring(unread.take(grouped), mark, ""))
    return values


def times(column: pa.Array, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds, as if in UTC where a cell gives no zone; and each cell's flags."""
    time_us, flags = np.empty(len(column), np.int64), np.empty(len(column), np.uint8)
    _parse_times(*_terminated(column), order, time_us, flags)
    return time_us, flags


@kernel
def _parse_numbers(text: Any, starts: Any, values: Any) -> bool:
    """Returns whether a cell may have marks between its thousands."""
    may_be_grouped = False
    for row in range(len(starts)):
        value, at = read_number(text, np.int64(starts[row]))
        if byte(text, at) == 0xC2 and byte(text, at + 1) == 0xB0:  # a degree sign
            at = skip_blanks(text, at + 2)
        if byte(text, at) in (ord("N"), ord("E"), ord("S"), ord("W")):
            value = -abs(value) if byte(text, at) >= ord("S") else value
            at = skip_blanks(text, at + 1)
        values[row] = np.nan if byte(text, at) else value
        may_be_grouped |= is_digit(byte(text, at)) or byte(text, at) in (ord(","), ord("."), ord("'"))
    return may_be_grouped


@kernel
def _parse_times(text: Any, starts: Any, order: int, time_us: Any, flags: Any) -> None:
    for row in range(len(starts)):
        time_us[row], flags[row], at = read_iso_time(text, np.int64(starts[row]))
        if time_us[row] == NO_TIME or byte(text, at):
            time_us[row], flags[row] = _read_spelled_time(text, np.int64(starts[row]), order)


@inlined
def _position(code: int, codes: Any) -> int:
    """From 1; 0 if absent."""
    for index in range(len(codes)):
        if codes[index] == code:
            return index + 1
    return 0


@kernel
def _read_spelled_time(text: Any, at: int, order: int) -> tuple[int, int]:
    """Takes a clock, a zone, a month's name and the date's numbers in whatever order they come."""
    first = second = third = n_numbers = named_month = 0
    clock_us, zone_minutes = -1, NO_ZONE
    is_dotted = is_after_clock = False
    while byte(text, at):
        char = byte(text, at)
        if is_digit(char) and byte(text, skip_digits(text, at)) == ord(":"):
            clock_us, at = read_clock(text, at)
            is_after_clock = True
            if clock_us < 0 or byte(text, at) == ord("."):
                return NO_TIME, 0
        elif is_digit(char):
            first, second = second, third
            third, at = read_digits(text, at, 0, 9)
            n_numbers += 1
            is_after_clock = False
            is_dotted |= byte(text, at) == ord(".")
        elif is_after_clock and char in (ord("+"), ord("-")):
            zone_minutes, at = read_zone(text, at)
            if zone_minutes == NO_ZONE:
                return NO_TIME, 0
        elif ord("a") <= char | 32 <= ord("z"):
            word = 0
            while ord("a") <= byte(text, at) | 32 <= ord("z"):
                word = word if word >> 16 else word << 8 | byte(text, at) | 32  # its first three letters
                at += 1
            if _position(word, _MONTHS):
                named_month = _position(word, _MONTHS)
            elif _position(word, _UTC):
                zone_minutes = 0
            elif clock_us >= 0 and (_position(word, _MORNING) or _position(word, _AFTERNOON)):
                clock_us = clock_us % _NOON_US + (_NOON_US if _position(word, _AFTERNOON) else 0)
            elif not _position(word, _FILLERS):
                return NO_TIME, 0
        elif char > 127:
            return NO_TIME, 0
        else:
            at += 1

    flags = 0 if zone_minutes == NO_ZONE else HAS_ZONE
    if n_numbers == 0 and not named_month and clock_us >= 0:
        return clock_us, HAS_NO_DATE
    if n_numbers == 1 and third > 10_000_000:
        day_us = _day_us(third // 10_000, third // 100 % 100, third % 100)
    elif n_numbers == 2 and named_month:
        day_us = _day_us(second, named_month, third) if second > 31 else _day_us(third, named_month, second)
    elif n_numbers != 3 or named_month:
        return NO_TIME, 0
    elif first > 999 or order == YEAR_FIRST:
        day_us = _day_us(first, second, third)
    else:
        day_us = _day_us(third, first, second) if order == MONTH_FIRST else _day_us(third, second, first)
        flags |= 0 if is_dotted else NEEDS_ORDER  # no country writes month.day.year
    return to_utc_us(day_us, max(clock_us, 0), zone_minutes), flags


@kernel
def _day_us(year: int, month: int, day: int) -> int:
    return midnight_us(year if year > 99 else year + (2000 if year < 70 else 1900), month, day)
