"""Fills days: rows of `reconstructions` for every slot, or for chosen times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.model.visits.days import SLOT_MINUTES, Days, Sightings
from worldtrace.model.visits.history import History, history_of
from worldtrace.model.visits.inference import VisitModel
from worldtrace.model.visits.network import PAPER_SLOTS
from worldtrace.model.visits.questions import Questions
from worldtrace.pipelines.visits.calendar import EPOCH, day_type
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.visits import DAY_S, N_SLOTS, RECONSTRUCTIONS, VISITS

_DAYS_AT_A_TIME = 2000
_CLOCK = pa.array([f"{minute // 60:02}:{minute % 60:02}" for minute in range(1440)])


@dataclass(frozen=True)
class Request:
    """By default, every slot of every day that has a visit. Times are local."""

    people: Sequence[str] = ()
    dates: Sequence[date] = ()  # filled even where they have no visit
    times: Sequence[time] = ()  # on each day
    moments: Sequence[datetime] = ()  # instead of dates and times
    n_places: int = 5
    n_threads: int = 1


class Reconstruction:
    """Every visit in the table serves as history, whichever days are filled."""

    def __init__(self, model: VisitModel, visits: pa.Table, request: Request) -> None:
        if unknown := sorted(set(request.people) - set(visits["person_id"].unique().to_pylist())):
            raise UserError(f"the visits table has no person {unknown[0]!r}")
        dates = sorted({(day - EPOCH).days for day in (*request.dates, *map(datetime.date, request.moments))})
        self._model, self._request = model, request
        self._days = days = Days(_with_blank_days(visits, request.people, dates))
        is_chosen = np.isin(days.date, dates) | (not dates)
        if request.people:
            is_chosen &= pc.is_in(days.about["person_id"], pa.array(request.people)).to_numpy()
        self._chosen = np.flatnonzero(is_chosen)
        self.days = days.about.select(["person_id", "date"]).take(self._chosen)

    def rows(self) -> Iterator[pa.Table]:
        self._model.meet(self._days)
        history = history_of(self._days, "all")
        for start in range(0, len(self._chosen), _DAYS_AT_A_TIME):
            yield self._fill(history, self._chosen[start : start + _DAYS_AT_A_TIME])

    def _times(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's day, as an index into `chosen`, and its minute."""
        request, days = self._request, self._days
        if request.moments:
            wanted = np.unique([((at.date() - EPOCH).days, at.hour * 60 + at.minute) for at in request.moments], axis=0)
            minutes, is_wanted = wanted[:, 1], days.date[chosen, None] == wanted[:, 0]
        elif request.times:
            minutes = np.unique([at.hour * 60 + at.minute for at in request.times])
            is_wanted = np.ones((len(chosen), len(minutes)), bool)
        else:
            minutes = np.arange(N_SLOTS) * SLOT_MINUTES + SLOT_MINUTES // 2
            is_known_slot = np.isin(np.arange(N_SLOTS), PAPER_SLOTS) | (not self._model.network.is_paper)
            is_wanted = days.is_gps[chosen, None] | is_known_slot
        index, column = np.nonzero(is_wanted)
        return index, minutes[column]

    def _fill(self, history: History, chosen: np.ndarray) -> pa.Table:
        days, (index, minute) = self._days, self._times(chosen)
        observed = days.place_at(chosen[index], minute)
        is_asked = observed < 0
        asked = Sightings.of(np.bincount(index, minlength=len(chosen)), minute, observed).where(is_asked)
        questions = Questions(chosen, days.observed.take(chosen), asked).take(np.flatnonzero(asked.counts))
        answers = self._model.answer(history, questions, self._request.n_places, self._request.n_threads)
        places = np.full((len(index), answers.places.shape[1]), -1)
        chances = np.zeros(places.shape)
        places[:, 0], chances[:, 0] = observed, 1
        # Rounded down, so that they never add up to more than 1.
        places[is_asked], chances[is_asked] = answers.places, np.floor(answers.probabilities * 1e5) / 1e5

        is_listed = places >= 0
        listed, n_listed = places[is_listed], is_listed.sum(1)
        ends = np.cumsum(n_listed, dtype=np.int32)
        first = pa.array(ends - n_listed, mask=n_listed == 0)
        about = days.about.take(chosen[index])
        columns = {
            "person_id": about["person_id"],
            "date": about["date"],
            "slot": minute // SLOT_MINUTES,
            "local_time": _CLOCK.take(minute),
            "time": _utc(days.date[chosen[index]].astype(np.int64) * DAY_S + minute * 60, about["timezone"]),
            "is_observed": ~is_asked,
        }
        values = days.place_id.take(listed), *map(pa.array, (days.lon[listed], days.lat[listed], chances[is_listed]))
        for name, flat in zip(("place_id", "lon", "lat", "probability"), values, strict=True):
            columns[name] = flat.take(first)
            columns[f"top_{name}"] = pa.ListArray.from_arrays(np.append(np.int32(0), ends), flat)
        return pa.table(columns).select(RECONSTRUCTIONS.arrow.names).cast(RECONSTRUCTIONS.arrow)


def _utc(local_s: np.ndarray, timezones: pa.ChunkedArray) -> pa.Array:
    utc_s = local_s.copy()
    for zone in timezones.unique().to_pylist():
        is_own = pc.equal(timezones, zone).to_numpy()
        local = pa.array(local_s[is_own], pa.timestamp("s"))
        utc_s[is_own] = pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest").cast(pa.int64())
    return pa.array(utc_s, pa.timestamp("s", "UTC"))


def _with_blank_days(visits: pa.Table, people: Sequence[str], dates: Sequence[int]) -> pa.Table:
    """A day with no visit takes its country and the rest from the person's nearest day."""
    own = visits.filter(pc.is_in(visits["person_id"], pa.array(people))) if people else visits
    person = own["person_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    nothing: dict[str, object] = {column.name: [] for column in VISITS.columns if column.per_point}
    blanks = []
    for day in dates:
        away = np.abs(own["date"].cast(pa.int32()).to_numpy() - day)
        order = np.lexsort((away, person))
        nearest = order[np.unique(person[order], return_index=True)[1]]
        for row in own.take(nearest[away[nearest] > 0]).to_pylist():
            blanks.append(row | nothing | {"date": day, "n_points": 0, "day_type": day_type(row["country"], day)})
    return pa.concat_tables([visits, pa.Table.from_pylist(blanks, VISITS.arrow)])
