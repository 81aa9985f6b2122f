"""Options that several commands share."""

import argparse
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from worldtrace.pipelines.lake import Lake


def add_lake(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--lake", required=True, help="the lake's folder or s3a:// URL")


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--settings", metavar="FILE", help="a TOML file that changes the default settings")


def existing_lake(args: argparse.Namespace) -> Lake:
    """The lake of `--lake`, or an error before Spark starts."""
    from worldtrace.pipelines.lake import Lake

    lake = Lake(args.lake)
    lake.delta("traces")
    return lake


def at_least(least: int) -> Callable[[str], int]:
    """An argument type: a whole number, this or more."""

    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more, not {text}")
        return int(text)

    return whole_number


def utc_time(text: str) -> datetime:
    """An argument type: an ISO date or time, in UTC unless it gives a zone."""
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as 2023-01-31 or 2023-01-31T08:00, not {text!r}") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def end_time(text: str) -> datetime:
    """An argument type: the first moment past a period. A date means the end of that day."""
    try:
        date.fromisoformat(text.strip())
    except ValueError:
        return utc_time(text)
    return utc_time(text) + timedelta(days=1)


def box_edges(text: str) -> tuple[float, float, float, float]:
    try:
        west, south, east, north = map(float, re.split(r"[,;\s]+", text.strip("[]() ")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give west,south,east,north in degrees, not {text!r}") from None
    if not (abs(west) <= 180 and abs(east) <= 180 and -90 <= south <= north <= 90):
        raise argparse.ArgumentTypeError(f"{text!r} is no box on the globe; the order is west,south,east,north")
    return west, south, east, north
