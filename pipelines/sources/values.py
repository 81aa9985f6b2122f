"""Compiled parsers of numbers and ISO times. Each reads from `at`, and needs a byte after the value to stop on."""

from typing import Any

import numpy as np

from worldtrace.pipelines.kernels import inlined

NO_TIME = np.iinfo(np.int64).min
NO_ZONE = 1 << 20
EARLIEST_US, LATEST_US = -62_135_596_800_000_000, 253_402_300_799_999_999  # the years 1 to 9999

_POWERS_OF_TEN = 10.0 ** np.arange(309)
_DAYS_BEFORE_MONTH = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])


@inlined
def byte(text: Any, at: int) -> Any:
    return np.int64(text[np.uint64(at)])  # an unsigned index skips the test for a negative one


@inlined
def is_digit(char: int) -> Any:
    return np.uint64(char - ord("0")) <= np.uint64(9)


@inlined
def skip_blanks(text: Any, at: int) -> int:
    while 0 < byte(text, at) <= ord(" "):
        at += 1
    return at


@inlined
def read_digits(text: Any, at: int, value: int, most: int) -> tuple[int, int]:
    """Append up to `most` digits to `value`. Returns it and the position after them."""
    stop = at + most
    while is_digit(byte(text, at)) and at < stop:
        value = value * 10 + byte(text, at) - ord("0")
        at += 1
    return value, at


@inlined
def skip_digits(text: Any, at: int) -> int:
    while is_digit(byte(text, at)):
        at += 1
    return at


@inlined
def is_decimal_mark(char: int) -> bool:
    return char == ord(".") or char == ord(",")


@inlined
def read_number(text: Any, at: int) -> tuple[float, int]:
    """A decimal with a point or a comma and any exponent, or NaN; and the position after it and its blanks."""
    at = skip_blanks(text, at)
    sign = -1.0 if byte(text, at) == ord("-") else 1.0
    first = at + (sign < 0 or byte(text, at) == ord("+"))
    mantissa, at = read_digits(text, first, 0, 18)
    exponent = skip_digits(text, at) - at
    at += exponent
    n_digits = at - first
    if is_decimal_mark(byte(text, at)):
        mantissa, end = read_digits(text, at + 1, mantissa, 18 - n_digits)
        exponent -= end - at - 1
        n_digits += end - at - 1
        at = skip_digits(text, end)
    if n_digits == 0:
        return np.nan, at
    if byte(text, at) | 32 == ord("e"):
        is_negative = byte(text, at + 1) == ord("-")
        first = at + 1 + (is_negative or byte(text, at + 1) == ord("+"))
        power, at = read_digits(text, first, 0, 4)
        if at == first or (power > 280 and not is_negative):
            return np.nan, at
        exponent += -power if is_negative else power
    scale = _POWERS_OF_TEN[min(abs(exponent), 308)]
    return sign * (mantissa / scale if exponent < 0 else mantissa * scale), skip_blanks(text, at)


@inlined
def midnight_us(year: int, month: int, day: int) -> int:
    """The start of a day in Unix microseconds, or `NO_TIME` if there is no such day."""
    if not (1 <= year <= 9999 and 1 <= month <= 12):
        return NO_TIME
    is_leap = year & 3 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _DAYS_BEFORE_MONTH[month] - _DAYS_BEFORE_MONTH[month - 1] + (is_leap and month == 2):
        return NO_TIME
    past = year - 1
    days = past * 365 + past // 4 - past // 100 + past // 400 + _DAYS_BEFORE_MONTH[month - 1] + day - 1
    return EARLIEST_US + (days + (is_leap and month > 2)) * 86_400_000_000


@inlined
def read_clock(text: Any, at: int) -> tuple[int, int]:
    """`h:mm[:ss[.fff]]` or `hhmm[ss[.fff]]` as microseconds of the day, or -1; and the position after it."""
    hour, end = read_digits(text, at, 0, 2)
    first = end + (byte(text, end) == ord(":"))
    minute, after = read_digits(text, first, 0, 2)
    if end == at or after == first:
        return -1, after
    second, at = read_digits(text, after + (byte(text, after) == ord(":")), 0, 2)
    micros = 0
    if is_decimal_mark(byte(text, at)) and at > after:
        micros, end = read_digits(text, at + 1, 0, 6)
        micros *= np.int64(_POWERS_OF_TEN[at + 7 - end])
        at = skip_digits(text, end)
    if second == 60:  # a leap second folds, in order, into the millisecond before it
        second, micros = 59, 999_000 + micros // 1000
    clock_us = ((hour * 60 + minute) * 60 + second) * 1_000_000 + micros
    return (clock_us if minute < 60 and second < 60 and clock_us <= 86_400_000_000 else -1), at


@inlined
def read_zone(text: Any, at: int) -> tuple[int, int]:
    """`Z`, `+hh`, `+hhmm` or `+hh:mm` as minutes east of UTC, or `NO_ZONE`; and the position after it."""
    char = byte(text, at)
    if char | 32 == ord("z"):
        return 0, at + 1
    if char != ord("+") and char != ord("-"):
        return NO_ZONE, at
    hours, end = read_digits(text, at + 1, 0, 2)
    minutes, after = read_digits(text, end + (byte(text, end) == ord(":")), 0, 2)
    if end == at + 1 or hours > 23 or minutes > 59:
        return NO_ZONE, at
    return (hours * 60 + minutes) * (1 if char == ord("+") else -1), after


@inlined
def to_utc_us(day_us: int, clock_us: int, zone_minutes: int) -> int:
    if day_us == NO_TIME or clock_us < 0:
        return NO_TIME
    time_us = day_us + clock_us - (0 if zone_minutes == NO_ZONE else zone_minutes * 60_000_000)
    return time_us if EARLIEST_US <= time_us <= LATEST_US else NO_TIME


@inlined
def read_iso_time(text: Any, at: int) -> tuple[int, bool, int]:
    """Unix microseconds or `NO_TIME`, whether the text gave a zone, and the position after it and its blanks."""
    first = skip_blanks(text, at)
    year, at = read_digits(text, first, 0, 4)
    if at - first != 4:
        return NO_TIME, False, at
    month, at = read_digits(text, at + (byte(text, at) == ord("-")), 0, 2)
    day, at = read_digits(text, at + (byte(text, at) == ord("-")), 0, 2)
    clock_us, at = read_clock(text, at + (byte(text, at) | 32 == ord("t") or byte(text, at) == ord(" ")))
    zone_minutes, at = read_zone(text, skip_blanks(text, at))
    time_us = to_utc_us(midnight_us(year, month, day), clock_us, zone_minutes)
    return time_us, zone_minutes != NO_ZONE, skip_blanks(text, at)
