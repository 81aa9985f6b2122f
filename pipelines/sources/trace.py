"""What every reader gives: traces, and refusals for what it could not read."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np

from worldtrace.pipelines.sources.values import NO_TIME
from worldtrace.schemas.reasons import Reason


@dataclass
class Trace:
    """One recording, uncleaned. The fields after the arrays are the columns of `traces` by the same names."""

    time_us: np.ndarray  # Unix, or from a start; `NO_TIME` where unreadable
    lon: np.ndarray  # NaN where unreadable, as are `lat` and `ele`
    lat: np.ndarray
    ele: np.ndarray
    source_file: str = ""
    source_format: str = ""
    source_id: str | None = None
    owner: str | None = None
    person_id: str | None = None
    description: str | None = None
    tags: list[str] | None = None
    creator: str | None = None
    uploaded_at: datetime | None = None
    damage: str | None = None
    n_tracks: int = 1
    n_segments: int = 1
    time_is_relative: bool = False
    segment_starts: list[int] = field(default_factory=lambda: [0])
    mode_labels: list[dict[str, Any]] | None = None
    place_id: list[str | None] | None = None

    def __len__(self) -> int:
        return len(self.lon)

    @property
    def seconds(self) -> np.ndarray:
        """The times as floats, NaN where unreadable."""
        return np.where(self.time_us == NO_TIME, np.nan, self.time_us / 1e6)


@dataclass
class Refusal(Exception):
    """A file, or some rows of it, that gave no trace. The detail never holds a name or a position."""

    detail: str
    reason: Reason = Reason.UNREADABLE_FILE
    source_file: str = ""
    n_points: int = 0
    is_foreign: bool = False  # it does not look like GPS data at all
    needs_user: bool = False  # an option or a permission would cure it, so the next run tries again
    about: dict[str, Any] = field(default_factory=dict)  # columns of `traces` that are known all the same

    def __str__(self) -> str:
        return f"{self.source_file}: {self.detail}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Refusal, tuple(vars(self).values())
