"""People's days: the `visits`, `people` and `reconstructions` tables, and how stays are found."""

from dataclasses import dataclass

import pyarrow as pa

from worldtrace.schemas.columns import TIMESTAMP, Column, Table
from worldtrace.schemas.errors import UserError

DAY_S, SLOT_S, N_SLOTS = 86_400, 1800, 48
DAY_TYPES = ("weekday", "weekend", "holiday")
GENDERS = ("female", "male", "other")
SPLITS = ("train", "validation", "test")
ANCHORS = ("primary", "secondary")


@dataclass(frozen=True)
class VisitSettings:
    """How `visits` finds stays in GPS."""

    stay_radius_m: float = 100.0
    min_stay_s: int = 600
    max_gap_s: int = 3600  # a longer silence is not observed, even between two fixes at one place
    grid_m: int = 100

    def __post_init__(self) -> None:
        if not 1 <= self.grid_m <= 100_000:
            raise UserError("visits.grid_m must be from 1 to 100000")
        if not 60 <= self.max_gap_s <= DAY_S:
            raise UserError(f"visits.max_gap_s must be from 60 to {DAY_S}")


def _position(prefix: str, what: str) -> tuple[Column, Column]:
    return (
        Column(f"{prefix}lon", pa.float64(), f"Longitude of {what}.", nullable=True, bounds=(-180, 180)),
        Column(f"{prefix}lat", pa.float64(), f"Latitude of {what}.", nullable=True, bounds=(-90, 90)),
    )


def _anchor(name: str, what: str) -> tuple[Column, ...]:
    return (
        Column(f"{name}_place_id", pa.string(), f"The person's {name} anchor, usually {what}.", nullable=True),
        *_position(f"{name}_", "that anchor"),
        Column(f"{name}_is_known", pa.bool_(), "It was given with `--people`, not inferred from all their days."),
    )


_PERSON_ID = Column("person_id", pa.string(), "As in `traces`; the `trace_id` of a trace that names nobody.")
_DATE = Column("date", pa.date32(), "The local date.")
_AGE = Column("age", pa.int32(), "In years, from `--people`.", nullable=True, bounds=(0, 120))
_GENDER = Column("gender", pa.string(), "`female`, `male` or `other`, from `--people`.", nullable=True, allowed=GENDERS)
_SECONDS, _DEGREES = pa.list_(pa.int32()), pa.list_(pa.float64())

VISITS = Table(
    "visits",
    "One row per person and local day with a visit: a stay found in GPS, a call record or a check-in. Private.",
    (
        _PERSON_ID,
        _DATE,
        Column("day_type", pa.string(), "`weekday`, `weekend` or `holiday`, in that country.", allowed=DAY_TYPES),
        Column("kind", pa.string(), "`gps` if it has a stay, else `records`.", allowed=("gps", "records")),
        Column("country", pa.string(), "ISO code, at the day's first visit."),
        Column("timezone", pa.string(), "IANA name, at the day's first visit."),
        Column("split", pa.string(), "70 % `train`, 10 % `validation`, 20 % `test`, by a hash.", allowed=SPLITS),
        _AGE,
        _GENDER,
        *_anchor("primary", "home"),
        *_anchor("secondary", "work"),
        Column("n_points", pa.int32(), "Visits.", bounds=(1, None)),
        Column("start_s", _SECONDS, "Local clock time, in seconds.", bounds=(0, DAY_S - 1), per_point=True),
        Column("end_s", _SECONDS, "The same; a record ends as it starts.", bounds=(0, DAY_S - 1), per_point=True),
        Column("place_id", pa.list_(pa.string()), "The tower, venue or grid cell.", per_point=True),
        Column("lon", _DEGREES, "Longitude of the place.", bounds=(-180, 180), per_point=True),
        Column("lat", _DEGREES, "Latitude of the place.", bounds=(-90, 90), per_point=True),
    ),
    key=("person_id", "date"),
)

PEOPLE = Table(
    "people",
    "One row per person that `visits` has read, with what `--people` said of them. Private.",
    (
        _PERSON_ID,
        _AGE,
        _GENDER,
        *_position("primary_", "the known home"),
        *_position("secondary_", "the known workplace"),
        Column("source_key", pa.int64(), "Hash of this row, their trace ids and the settings, as of their days."),
    ),
    key=("person_id",),
)
FACTS = PEOPLE.arrow.remove(PEOPLE.arrow.get_field_index("source_key"))

RECONSTRUCTIONS = Table(
    "reconstructions",
    "One row per person and half-hour slot, or time asked for, that `reconstruct` has filled. Private.",
    (
        _PERSON_ID,
        _DATE,
        Column("slot", pa.int32(), "The half hour of the local day, from 0 to 47."),
        Column("local_time", pa.string(), "`HH:MM`: the middle of the slot, or the time asked for."),
        Column("time", TIMESTAMP, "The same in UTC."),
        Column("is_observed", pa.bool_(), "A visit lies within 15 minutes. Otherwise the place is inferred."),
        Column("place_id", pa.string(), "The observed or likeliest place.", nullable=True),
        *_position("", "that place"),
        Column("probability", pa.float64(), "That it is right; 1 if observed.", nullable=True),
        Column("top_place_id", pa.list_(pa.string()), "The likeliest places, that one first."),
        Column("top_lon", _DEGREES, "Their longitudes."),
        Column("top_lat", _DEGREES, "Their latitudes."),
        Column("top_probability", pa.list_(pa.float64()), "Their probabilities. The rest of 1 is for anywhere else."),
    ),
)

TABLES_OF_PEOPLE = (VISITS, PEOPLE, RECONSTRUCTIONS)
