"""Thresholds of the data set's rules. Where the UniTraj paper gives a value, it is the default."""

from dataclasses import dataclass

from worldtrace.schemas.errors import UserError


@dataclass(frozen=True)
class CutSettings:
    """Where a recording is cut into pieces."""

    max_gap_s: int = 30
    max_stop_s: int = 300
    stop_radius_m: float = 25.0
    spike_min_m: float = 30.0
    max_spike_fixes: int = 3

    def __post_init__(self) -> None:
        if not 1 <= self.max_gap_s <= 3600:
            raise UserError("cuts.max_gap_s must be from 1 to 3600, as every second of a gap gets a point")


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

    def __post_init__(self) -> None:
        if self.min_matched_share > 1:
            raise UserError("fit.min_matched_share must be from 0 to 1")


@dataclass(frozen=True)
class EnrichSettings:
    """The columns added to kept pieces."""

    h3_resolution: int = 7
    validation_share: float = 0.05
    test_share: float = 0.1
    curated_max_stop_s: int = 120
    curated_max_gap_s: int = 5

    def __post_init__(self) -> None:
        if self.h3_resolution > 15:
            raise UserError("enrich.h3_resolution must be from 0 to 15")
        if self.validation_share + self.test_share > 1:
            raise UserError("enrich.validation_share and enrich.test_share must add up to at most 1")
