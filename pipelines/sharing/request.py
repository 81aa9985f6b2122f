"""What an export is asked to hold."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np


@dataclass(frozen=True)
class Box:
    """West lies above east where the box crosses the antimeridian."""

    west: float
    south: float
    east: float
    north: float

    def holds_any(self, lon: np.ndarray, lat: np.ndarray) -> bool:
        combine = np.logical_and if self.west <= self.east else np.logical_or
        return bool((combine(lon >= self.west, lon <= self.east) & (lat >= self.south) & (lat <= self.north)).any())


@dataclass(frozen=True)
class ExportRequest:
    layout: str
    trim_m: float
    shard_points: int
    where: str | None = None
    countries: tuple[str, ...] = ()
    box: Box | None = None
    since: datetime | None = None
    before: datetime | None = None
    curated: bool = False
    sample: int | None = None
    seed: int = 0

    @property
    def has_conditions(self) -> bool:
        return any((self.where, self.countries, self.box, self.since, self.before, self.curated))
