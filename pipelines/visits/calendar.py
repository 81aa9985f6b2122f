"""Local time, and what kind of day a date is in a country."""

from datetime import date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import holidays

from worldtrace.schemas.visits import DAY_S

EPOCH = date(1970, 1, 1)


def split_at_midnight(start_s: int, end_s: int, timezone: str) -> list[tuple[int, int, int]]:
    """A span of Unix time as (days since 1970, start, end) by the local clock, for each date that it touches."""
    zone = ZoneInfo(timezone)
    start, end = (at + int(datetime.fromtimestamp(at, zone).utcoffset().total_seconds()) for at in (start_s, end_s))  # type: ignore[union-attr]
    end = max(start, end)  # the clock may have been put back
    days = range(start // DAY_S, end // DAY_S + 1)
    return [(day, max(start - day * DAY_S, 0), min(end - day * DAY_S, DAY_S - 1)) for day in days]


@cache
def day_type(country: str, day: int) -> str:
    """Weekends are the country's own, and a weekend day that is worked in exchange for a holiday is a weekday."""
    calendar, when = _calendar(country), EPOCH + timedelta(day)
    if when in calendar:
        return "holiday"
    return "weekday" if calendar.is_working_day(when) else "weekend"


@cache
def _calendar(country: str) -> holidays.HolidayBase:
    try:
        return holidays.country_holidays(country)
    except NotImplementedError:
        return holidays.HolidayBase()
