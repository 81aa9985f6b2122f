"""The `visits` table as arrays, with each day cut into half-hour slots."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.visits.stays import grid_cells
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.visits import ANCHORS, DAY_S, DAY_TYPES, GENDERS, SLOT_S, SPLITS, VISITS, VisitSettings

AGE_BANDS = (18, 25, 35, 45, 55, 65)  # where each but the first begins
N_AGES, N_GENDERS = len(AGE_BANDS) + 2, len(GENDERS) + 1  # 0 is unknown
SLOT_MINUTES = SLOT_S // 60
_SAME_ID_M = 50_000


class Sightings(NamedTuple):
    """Times and places, by day and then by time. Those of day `i` run from `starts[i]` to `starts[i + 1]`."""

    starts: np.ndarray
    minute: np.ndarray
    place: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def day(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @classmethod
    def of(cls, counts: np.ndarray, minute: np.ndarray, place: np.ndarray) -> Self:
        return cls(np.append(0, np.cumsum(counts)).astype(np.int64), minute.astype(np.int32), place.astype(np.int32))

    def where(self, is_kept: np.ndarray) -> Self:
        counts = np.bincount(self.day[is_kept], minlength=len(self.counts))
        return self.of(counts, self.minute[is_kept], self.place[is_kept])

    def take(self, days: np.ndarray) -> Self:
        counts = self.starts[days + 1] - self.starts[days]
        rows = ranges(self.starts[days], counts)
        return self.of(counts, self.minute[rows], self.place[rows])


def read_visits(lake: Lake, version: int | None = None) -> tuple[pa.Table, int]:
    """A version of the table, and its number."""
    lake.delta("traces")
    snapshot = lake.snapshot(VISITS.name, version) if lake.has_table(VISITS.name) else None
    if snapshot is None or not snapshot.files:
        raise UserError(f"{lake.url} has no visits: run `worldtrace visits` after `ingest`")
    return pa.concat_tables(lake.open(file).read().cast(VISITS.arrow) for file in snapshot.files), snapshot.version


class Days:
    """Days are sorted by person and date. People and places are numbered in the order of their ids."""

    def __init__(self, visits: pa.Table) -> None:
        visits = visits.sort_by([("person_id", "ascending"), ("date", "ascending")])
        self.about = visits.select(["person_id", "date", "timezone"]).combine_chunks()
        self.person, self.person_id = _numbered(visits["person_id"])
        self.person_starts = np.searchsorted(self.person, np.arange(len(self.person_id) + 1))
        self.date = visits["date"].cast(pa.int32()).to_numpy().copy()
        self.day_type = _codes(visits["day_type"], DAY_TYPES)
        self.is_gps = _codes(visits["kind"], ("gps",)) == 0
        self._split = _codes(visits["split"], SPLITS)

        people = visits.take(self.person_starts[:-1])
        age = people["age"].fill_null(-1).to_numpy()
        self.age_band = np.where(age < 0, 0, 1 + np.searchsorted(AGE_BANDS, age, "right"))
        self.gender = _codes(people["gender"], GENDERS) + 1
        self._number_places(visits, people)

        n_visits = visits["n_points"].to_numpy()
        self._visit_day = np.repeat(np.arange(len(visits)), n_visits)
        self._start, self._end = (
            self._visit_day * 2 * DAY_S + pc.list_flatten(visits[name]).to_numpy() for name in ("start_s", "end_s")
        )
        # Of the visits up to each one, that which ends last: a record may fall inside a stay.
        is_last = self._end == np.maximum.accumulate(self._end)
        self._lasting = np.maximum.accumulate(np.where(is_last, np.arange(len(is_last)), 0))
        self.observed = self._slots()

    def __len__(self) -> int:
        return len(self.date)

    def of_split(self, split: str) -> np.ndarray:
        if split not in (*SPLITS, "all"):
            raise UserError(f"there is no split {split!r}: give {', '.join(SPLITS)} or all")
        return np.arange(len(self)) if split == "all" else np.flatnonzero(self._split == SPLITS.index(split))

    def place_at(self, day: np.ndarray, minute: np.ndarray) -> np.ndarray:
        """The place of the visit nearest in time, if that is within half a slot; else -1."""
        visit = self._visit_at(day * 2 * DAY_S + minute * 60)
        return np.where(visit < 0, -1, self._visit_place[visit])

    def _visit_at(self, time: np.ndarray) -> np.ndarray:
        after = np.searchsorted(self._start, time, "right")
        before = self._lasting[after - 1]
        since_s = np.where(after > 0, time - self._end[before], DAY_S)
        until_s = np.append(self._start, np.iinfo(np.int64).max)[after] - time
        is_before = since_s <= np.minimum(until_s, SLOT_S // 2)
        return np.where(is_before, before, np.where(until_s < SLOT_S // 2, after, -1))

    def _slots(self) -> Sightings:
        """One for each slot with a visit: at the record's time or, as a stay's ends would give it away, the middle."""
        first = self._start // SLOT_S
        middle = np.unique(ranges(first, self._end // SLOT_S - first + 1)) * SLOT_S + SLOT_S // 2
        visit = self._visit_at(middle)
        day = self._visit_day[visit]
        minute = np.where(self.is_gps[day], middle, self._start[visit]) % DAY_S // 60
        return Sightings.of(np.bincount(day, minlength=len(self)), minute, self._visit_place[visit])

    def _number_places(self, visits: pa.Table, people: pa.Table) -> None:
        """The places visited, and the grid cell of each known anchor."""
        is_known = np.column_stack([people[f"{name}_is_known"].fill_null(False) for name in ANCHORS])
        self.known_lon, self.known_lat = (
            np.where(is_known, np.column_stack([people[f"{name}_{axis}"] for name in ANCHORS]), np.nan)
            for axis in ("lon", "lat")
        )
        cell_ids, *cells = grid_cells(self.known_lon[is_known], self.known_lat[is_known], VisitSettings.grid_m)
        ids = pa.chunked_array([*pc.list_flatten(visits["place_id"]).chunks, pa.array(cell_ids, pa.string())])
        lon, lat = (
            np.append(pc.list_flatten(visits[axis]), own) for axis, own in zip(("lon", "lat"), cells, strict=True)
        )
        number, names = _numbered(ids)
        first = np.unique(number, return_index=True)[1][number]
        # Two networks may both have a tower 17.
        is_namesake = distance_m(lon, lat, lon[first], lat[first]) > _SAME_ID_M
        region = np.where(is_namesake, 1 + (lon + 180) // 1 * 181 + (lat + 90) // 1, 0).astype(np.int64)
        _, first, place = np.unique(number * 100_000 + region, return_index=True, return_inverse=True)
        self.place_id, self.lon, self.lat = names.take(number[first]), lon[first], lat[first]
        self._visit_place, cell_places = np.split(place, [len(place) - len(cell_ids)])
        self.known_cell = np.full(is_known.shape, -1)
        self.known_cell[is_known] = cell_places


def _numbered(ids: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    names = pc.unique(ids).sort()
    return pc.index_in(ids, names).to_numpy().astype(np.int64), names


def _codes(column: pa.ChunkedArray, names: tuple[str, ...]) -> np.ndarray:
    return pc.index_in(column, pa.array(names)).fill_null(-1).to_numpy().astype(np.int64)
