"""What OSM's tags mean for a car."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.schemas.roads import ROAD_CLASS_KMH

_ACCESS_KEYS = ("motorcar", "motor_vehicle", "vehicle", "access")  # the first one present decides
_CLOSED = ("no", "private", "agricultural", "forestry", "emergency", "psv", "bus", "military")
_KMH_PER_MPH = 1.609344

DRIVABLE_KEYS = ("highway", "area", *_ACCESS_KEYS)
WAY_KEYS = (*DRIVABLE_KEYS, "oneway", "junction", "name", "ref", "maxspeed")
TURN_KEYS = ("restriction:motorcar", "restriction", "except")

Tags = dict[str, pa.Array]


def _is_in(values: pa.Array, *choices: str) -> np.ndarray:
    return pc.is_in(values, pa.array(choices)).to_numpy(zero_copy_only=False)


def is_drivable(tags: Tags) -> np.ndarray:
    opened_to_cars = _is_in(pc.coalesce(tags["motorcar"], tags["motor_vehicle"]), "yes", "destination", "permissive")
    is_road = _is_in(tags["highway"], *ROAD_CLASS_KMH) & (opened_to_cars | ~_is_in(tags["highway"], "pedestrian"))
    return is_road & ~_is_in(tags["area"], "yes")


def way_columns(tags: Tags) -> dict[str, pa.Array | np.ndarray]:
    implied = _is_in(tags["junction"], "roundabout", "circular") | _is_in(tags["highway"], "motorway", "motorway_link")
    oneway = np.select(
        [
            _is_in(tags["oneway"], "yes", "true", "1"),
            _is_in(tags["oneway"], "-1", "reverse"),
            _is_in(tags["oneway"], "no", "false", "0", "reversible", "alternating"),
        ],
        [1, -1, 0],
        implied,
    )
    closed = _is_in(pc.coalesce(*(tags[key] for key in _ACCESS_KEYS)), *_CLOSED)
    return {
        "road_class": tags["highway"],
        "name": pc.coalesce(tags["name"], tags["ref"]),
        "speed_limit_kmh": _speed_kmh(tags["maxspeed"]),
        "oneway": oneway,
        "no_access": closed | _is_in(tags["highway"], "busway"),
    }


def _speed_kmh(maxspeed: pa.Array) -> pa.Array:
    parts = pc.extract_regex(maxspeed, r"^\s*(?P<number>[1-9][0-9]{0,2})(?:\.[0-9]*)?\s*(?P<unit>mph|km|kph|;|$)")
    factor = pc.if_else(pc.equal(pc.struct_field(parts, "unit"), "mph"), _KMH_PER_MPH, 1.0)
    return pc.round(pc.multiply(pc.struct_field(parts, "number").cast(pa.float64()), factor)).cast(pa.int16())


def turn_kinds(tags: Tags) -> tuple[np.ndarray, np.ndarray]:
    """Which relations restrict a car's turn, and which of them name the only turn allowed."""
    kind = pc.coalesce(tags["restriction:motorcar"], tags["restriction"], "")
    exempt = pc.match_substring(tags["except"].fill_null(""), "motorcar").to_numpy(zero_copy_only=False)
    is_no, is_only = (pc.starts_with(kind, start).to_numpy(zero_copy_only=False) for start in ("no_", "only_"))
    return (is_no | is_only) & ~exempt, is_only
