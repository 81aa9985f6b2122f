"""Thresholds of the data set's rules. Where the UniTraj paper gives a value, it is the default."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CutSettings:
    """Where a recording is cut into pieces."""

    max_gap_s: int = 30
    max_stop_s: int = 300
    stop_radius_m: float = 25.0
    spike_min_m: float = 30.0
    max_spike_fixes: int = 3


@dataclass(frozen=True)
class FilterSettings:
    """Which pieces are kept."""

    min_trace_s: int = 60
    min_points: int = 32
    min_length_m: float = 100.0
    max_speed_kmh: float = 120.0
    min_mean_speed_kmh: float = 0.5
    motorized_only: bool = True
    motorized_kmh: float = 30.0
    reject_loops: bool = True
    reject_constant_speed: bool = True


@dataclass(frozen=True)
class FitSettings:
    """How well a piece must fit the roads."""

    min_matched_share: float = 0.5
    max_mean_offset_m: float = 25.0


@dataclass(frozen=True)
class EnrichSettings:
    """The columns added to kept pieces."""

    h3_resolution: int = 7
    validation_share: float = 0.05
    test_share: float = 0.1
    curated_max_stop_s: int = 120
    curated_max_gap_s: int = 5
