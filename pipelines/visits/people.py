"""Reads the optional table of people: age, gender and known anchors."""

import re
from typing import Any

import pyarrow as pa

from worldtrace.pipelines.sources.columns import PEOPLE_NAMES, plain_name
from worldtrace.pipelines.sources.small_tables import read_fields
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.visits import ANCHORS, FACTS

_ANCHOR_NAMES = {"primary": ("home", "primary"), "secondary": ("work", "workplace", "secondary")}
_AXIS_NAMES = {"lon": ("lon", "lng", "long", "longitude"), "lat": ("lat", "latitude")}
_NAMES = {
    "person_id": [*PEOPLE_NAMES, "id"],
    "age": ["age", "ageyears", "agegroup", "ageband", "agerange"],
    "gender": ["gender", "sex"],
    **{
        f"{anchor}_{axis}": [name for stem in stems for end in ends for name in (stem + end, end + stem)]
        for anchor, stems in _ANCHOR_NAMES.items()
        for axis, ends in _AXIS_NAMES.items()
    },
}
_GENDERS = {"female": "f female w woman", "male": "m male man", "other": "o x d other diverse nonbinary"}
_MISSING = {"", "na", "nan", "null", "none", "unknown", "u", "prefernottosay"}
_NEEDS = "person_id and any of age, gender, home_lon, home_lat, work_lon and work_lat"


def read_people(location: str) -> pa.Table:
    """Rows of `FACTS`, from a CSV or Parquet file. A cell that cannot be read is an error that names its row."""
    people: dict[str, dict[str, Any]] = {}
    for number, cells in read_fields(location, _find_fields, _NEEDS)[1]:
        if not cells["person_id"]:
            continue
        try:
            person = _person(cells)
        except ValueError as error:
            raise UserError(f"{location}, row {number}: {error}") from None
        if people.setdefault(person["person_id"], person) != person:
            raise UserError(f"{location}, row {number}: {person['person_id']!r} is listed before, with other values")
    return pa.Table.from_pylist(list(people.values()), FACTS)


def _find_fields(header: list[str]) -> dict[str, int]:
    found = {field: [header.index(name) for name in names if name in header] for field, names in _NAMES.items()}
    columns = {field: own[0] for field, own in found.items() if own}
    return columns if "person_id" in columns and len(columns) > 1 else {}


def _person(cells: dict[str, str]) -> dict[str, Any]:
    given = {field: text for field, text in cells.items() if re.sub(r"\W", "", text.casefold()) not in _MISSING}
    person: dict[str, Any] = {"person_id": cells["person_id"]}
    if "age" in given:
        person["age"] = _age(given["age"])
    if "gender" in given:
        person["gender"] = _gender(given["gender"])
    for anchor in ANCHORS:
        if texts := [given[name] for name in (f"{anchor}_lon", f"{anchor}_lat") if name in given]:
            person[f"{anchor}_lon"], person[f"{anchor}_lat"] = _position(texts, _ANCHOR_NAMES[anchor][0])
    return person


def _age(text: str) -> int:
    """A range counts as its middle."""
    found = re.fullmatch(r"(\d+)(?:[.,]\d*|\+|\s*(?:-|\u2013|to)\s*(\d+))?", text)
    if not found or (age := (int(found[1]) + int(found[2] or found[1])) // 2) > 120:
        raise ValueError(f"the age {text!r} is not a number of years up to 120, or a range such as 25-34")
    return age


def _gender(text: str) -> str:
    for gender, spellings in _GENDERS.items():
        if plain_name(text) in spellings.split():
            return gender
    raise ValueError(f"the gender {text!r} is not female, male, other or empty")


def _position(texts: list[str], anchor: str) -> tuple[float, float]:
    problem = ValueError(f"{anchor} needs a longitude and a latitude in degrees, not {' and '.join(map(repr, texts))}")
    try:
        lon, lat = (float(text.replace(",", ".").replace("\u2212", "-")) for text in texts)
    except ValueError:
        raise problem from None
    if not (abs(lon) <= 180 and abs(lat) <= 90):
        raise problem
    return lon, lat
