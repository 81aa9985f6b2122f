"""Finds which column of a point table plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from worldtrace.pipelines.sources.options import FORMATS, SourceOptions
from worldtrace.pipelines.sources.trace import Refusal


def _with_id(stems: str) -> list[str]:
    return [name for stem in stems.split() for name in (f"{stem}id", f"id{stem}", stem, f"{stem}no", f"{stem}number")]


def _with_affixes(stems: str) -> list[str]:
    forms = ("{}", "{}deg", "{}degrees", "{}dd", "{}wgs84", "gps{}", "raw{}", "position{}", "location{}", "decimal{}")
    return [form.format(stem) for form in forms for stem in stems.split()]


_TRIPS = _with_id("trajectory traj trj trace trip track order journey ride session")
PEOPLE_NAMES = [*_with_id("person user driver subscriber participant individual"), "uid", "individuallocalidentifier"]
_VEHICLES = [*_with_id("vehicle taxi car truck bus device tracker unit"), "mmsi", "imei", "vin", "plate"]
_STAMPS = "timestamp datetime pingtimestamp recordedat fixtime gpstime basedatetime ts epoch unixtime zeitstempel"
_CLOCKS = "time zeit uhrzeit heure hora t timestep seconds elapsed elapsedtime"
_DATES = "date datum fecha day"


def _times(stems: str) -> list[str]:
    forms = ("{}utc", "utc{}", "{}", "{}ms", "{}s", "gps{}", "local{}", "{}local")
    return [form.format(stem) for form in forms for stem in stems.split()]


# Each role's usual names, the best first.
_NAMES = {
    "id": [*_TRIPS, "tid", "id", *_VEHICLES],
    "person": [*PEOPLE_NAMES, *_VEHICLES],
    "time": [*_times(_STAMPS), *_times(_CLOCKS), *_times(_DATES), "utc", "createdat"],
    "lon": [*_with_affixes("longitude lon lng long"), "längengrad", "longitud", "x", "easting"],
    "lat": [*_with_affixes("latitude lat"), "breitengrad", "latitud", "y", "northing"],
    "ele": ["ele", "elevation", "altitude", "alt", "elevationm", "altitudem", "altm", "elem"],
    "point": ["geometry", "geom", "wkt", "thegeom", "point"],
    "mode": ["transportmode", "transportationmode", "travelmode", "drivingmode"],
    "place": _with_id("place venue poi location loc tower cell antenna site"),
}
_CLOCK_NAMES, _DATE_NAMES = _times(_CLOCKS), _times(_DATES)


@dataclass(frozen=True)
class Layout:
    """What a header says."""

    options: SourceOptions
    names: tuple[str, ...]
    roles: dict[str, tuple[int, ...]]

    def name_of(self, role: str) -> str:
        return " + ".join(self.names[index] for index in self.roles[role])

    @property
    def used(self) -> list[int]:
        return sorted({index for indexes in self.roles.values() for index in indexes})


def plain_name(name: str) -> str:
    """Without case, punctuation, or a unit in brackets."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name.casefold())


def is_by_position(options: SourceOptions) -> bool:
    """Whether the columns are chosen by number, so that no header is needed."""
    chosen = [name for names in options.chosen_columns.values() for name in names]
    return len(chosen) > 1 and all(map(str.isdecimal, chosen)) and "time" in options.chosen_columns


@lru_cache(maxsize=256)  # a million small files may share one header
def find_layout(names: tuple[str, ...], options: SourceOptions) -> Layout | None:
    """None if these are not the names of a table with positions."""
    plain = [plain_name(name) for name in names]
    if options.format in ("auto", "table"):
        signed = (name for name, named in FORMATS.items() if named.signature and set(named.signature) <= set(plain))
        options = options.preset(next(signed, "table"))
    chosen = {role: [_index(name, names) for name in given] for role, given in options.chosen_columns.items()}
    roles = {role: tuple(index for index in found if index is not None) for role, found in chosen.items()}
    free = ["" if any(index in taken for taken in roles.values()) else name for index, name in enumerate(plain)]
    for role, usual in _NAMES.items():
        if role not in roles and (role != "place" or FORMATS[options.format].is_visits):
            roles[role] = _first(usual, free)
    if roles["lon"] and roles["lat"]:
        del roles["point"]
    elif roles["point"]:
        del roles["lon"], roles["lat"]
    else:
        return None
    for role, found in chosen.items():
        if None in found:
            missing = options.chosen_columns[role][found.index(None)]
            raise Refusal(f"It has no column {missing!r} for {role}: check --columns and --format.", needs_user=True)
    if "time" not in chosen:
        roles["time"] = _time_columns(roles["time"], free)
    if not roles["time"]:
        raise Refusal("No column has a usual name for the time: give --columns time=NAME.", needs_user=True)
    return Layout(options, names, {role: indexes for role, indexes in roles.items() if indexes})


def _index(wanted: str, names: Sequence[str]) -> int | None:
    if wanted.isdecimal():
        return int(wanted) - 1 if 1 <= int(wanted) <= len(names) else None
    for simplify in (str.strip, plain_name):
        if simplify(wanted) in (simple := [simplify(name) for name in names]):
            return simple.index(simplify(wanted))
    return None


def _first(usual: Sequence[str], plain: list[str]) -> tuple[int, ...]:
    return next(((plain.index(name),) for name in usual if name in plain), ())


def _time_columns(best: tuple[int, ...], plain: list[str]) -> tuple[int, ...]:
    if best and plain[best[0]] in _CLOCK_NAMES:
        return (*_first(_DATE_NAMES, plain), *best)
    if best:
        return best
    likely = [index for index, name in enumerate(plain) if name.endswith(("time", "timestamp"))]
    return tuple(likely) if len(likely) == 1 else ()
