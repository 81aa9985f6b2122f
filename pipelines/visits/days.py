"""One person's fixes as rows of `visits`."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.places import nearest_places
from worldtrace.pipelines.trajectory_rows import split_of
from worldtrace.pipelines.visits.anchors import SAME_PLACE_M, anchor_weights, best_place
from worldtrace.pipelines.visits.calendar import day_type, split_at_midnight
from worldtrace.pipelines.visits.stays import find_stays, grid_cells
from worldtrace.schemas.rules import EnrichSettings
from worldtrace.schemas.visits import ANCHORS, SLOT_S, VisitSettings

_SHARES = EnrichSettings(validation_share=0.1, test_share=0.2)


class Visit(NamedTuple):
    day: int
    start_s: int
    end_s: int
    place_id: str
    lon: float
    lat: float
    is_stay: bool
    country: str
    timezone: str


def person_days(fixes: pa.Table, facts: dict[str, Any], settings: VisitSettings) -> list[dict[str, Any]]:
    """`fixes` holds a person's rows of `FIXES`, in any order, and `facts` their row of `people`."""
    visits = sorted(set(_local_visits(fixes, settings)))
    if not visits:
        return []
    person = {name: facts.get(name) for name in ("person_id", "age", "gender")} | _anchors(visits, facts, settings)
    rows = []
    for day, members in groupby(visits, lambda visit: visit.day):
        columns = dict(zip(Visit._fields, zip(*members, strict=True), strict=True))
        country = columns["country"][0]
        about = {
            "date": day,
            "day_type": day_type(country, day),
            "kind": "gps" if any(columns["is_stay"]) else "records",
            "country": country,
            "timezone": columns["timezone"][0],
            "split": split_of(f"{facts['person_id']}/{day}", _SHARES),
            "n_points": len(columns["day"]),
        }
        rows.append(person | about | {name: columns[name] for name in ("start_s", "end_s", "place_id", "lon", "lat")})
    return rows


def _local_visits(fixes: pa.Table, settings: VisitSettings) -> Iterator[Visit]:
    is_gps = fixes["place_id"].is_null()
    gps, records = fixes.filter(is_gps), fixes.filter(pc.invert(is_gps))
    time_s, lon, lat = _flat(gps, "time_s", "lon", "lat")
    order = np.lexsort((lat, lon, time_s))
    limits = settings.stay_radius_m, settings.min_stay_s, settings.max_gap_s
    start_s, end_s, *centres = find_stays(time_s[order], lon[order], lat[order], *limits).T
    stays = start_s.astype(np.int64), end_s.astype(np.int64), *grid_cells(centres[0], centres[1], settings.grid_m)
    for is_stay, columns in ((True, stays), (False, _flat(records, "time_s", "time_s", "place_id", "lon", "lat"))):
        if len(columns[0]):
            near = nearest_places(*columns[3:])
            values = (column.tolist() for column in columns)
            zones = near["country"].to_pylist(), near["timezone"].to_pylist()
            for start, end, place_id, x, y, country, timezone in zip(*values, *zones, strict=True):
                for span in split_at_midnight(start, end, timezone):
                    yield Visit(*span, place_id, x, y, is_stay, country, timezone)


def _flat(fixes: pa.Table, *names: str) -> list[np.ndarray]:
    return [pc.list_flatten(fixes[name]).to_numpy() for name in names]


def _anchors(visits: list[Visit], facts: dict[str, Any], settings: VisitSettings) -> dict[str, Any]:
    first_slot, last_slot = np.array([(visit.start_s, visit.end_s) for visit in visits]).T // SLOT_S
    n_slots = last_slot - first_slot + 1
    is_weekday = np.array([day_type(visit.country, visit.day) == "weekday" for visit in visits])
    ids, first, place = np.unique([visit.place_id for visit in visits], return_index=True, return_inverse=True)
    lon, lat = np.array([(visits[index].lon, visits[index].lat) for index in first]).T
    weights = anchor_weights(ranges(first_slot, n_slots), is_weekday.repeat(n_slots))
    columns: dict[str, Any] = {}
    other: tuple[Any, Any] = np.nan, np.nan
    for name, weight in zip(ANCHORS, weights, strict=True):
        place_id, position = None, (facts.get(f"{name}_lon"), facts.get(f"{name}_lat"))
        if is_known := position[0] is not None:
            away_m = distance_m(lon, lat, *position)
            cell = grid_cells(np.array(position[:1]), np.array(position[1:]), settings.grid_m)[0][0]
            place_id = ids[away_m.argmin()] if away_m.min() <= SAME_PLACE_M else cell
        elif (best := best_place(np.bincount(place.repeat(n_slots), weight), lon, lat, *other)) >= 0:
            place_id, position = ids[best], (lon[best], lat[best])
        values = {"place_id": place_id, "lon": position[0], "lat": position[1], "is_known": is_known}
        columns |= {f"{name}_{field}": value for field, value in values.items()}
        other = position
    return columns
