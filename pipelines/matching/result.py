"""What a matcher returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Match:
    """An entry per point. Where a point is unmatched, `way_id` is -1, `confidence` is 0 and the others are NaN."""

    lon: np.ndarray
    lat: np.ndarray
    way_id: np.ndarray
    distance_m: np.ndarray
    confidence: np.ndarray
    routes: list[np.ndarray]  # per connected piece, the OSM node ids passed, in order
    route_lines: list[np.ndarray]  # their longitudes and latitudes, a row per node

    @classmethod
    def nowhere(cls, n_points: int) -> Match:
        lon, lat, distance_m = np.full((3, n_points), np.nan)
        return cls(lon, lat, np.full(n_points, -1), distance_m, np.zeros(n_points), [], [])

    def fill(self, entries: np.ndarray, part: Match) -> None:
        """Take in the match of some of the points."""
        for name in ("lon", "lat", "way_id", "distance_m", "confidence"):
            getattr(self, name)[entries] = getattr(part, name)
        self.routes.extend(part.routes)
        self.route_lines.extend(part.route_lines)

    @property
    def is_matched(self) -> np.ndarray:
        return ~np.isnan(self.lon)

    @property
    def matched_share(self) -> float:
        return float(self.is_matched.mean()) if len(self.way_id) else 0.0

    @property
    def mean_offset_m(self) -> float:
        return float(np.nanmean(self.distance_m)) if self.matched_share else np.nan

    @property
    def max_offset_m(self) -> float:
        return float(np.nanmax(self.distance_m)) if self.matched_share else np.nan
