"""A simulated town whose people have ages, genders and habits, seen through calls, check-ins or GPS."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from benchmarks.visits.sets import visits_of
from worldtrace.pipelines.simulation.town import degrees_at
from worldtrace.pipelines.sources.trace import Trace

FIRST_MIDNIGHT_S = 1_704_668_400  # Monday 8 January 2024, in Madrid
_N_KINDS = 8  # of venue. Each age group and gender has a kind that it prefers


@dataclass(frozen=True)
class Town:
    n_people: int = 200
    n_days: int = 14
    sensor: str = "calls"  # or checkins, phone (GPS all day) or logger (GPS on trips)
    n_venues: int = 300
    side_m: float = 8000
    records_a_day: float = 6
    curiosity: float = 0.5  # how readily someone tries a new venue
    taste: float = 0.8  # the share of new venues that are of the kind preferred
    name: str = "p"
    centre: tuple[float, float] = (-3.70, 40.42)
    seed: int = 0


class Stay(NamedTuple):
    start_s: float
    end_s: float
    place: int


class Population:
    def __init__(self, town: Town) -> None:
        self.town, self._rng = town, np.random.default_rng(town.seed)
        rng = self._rng
        # Venues, and then homes.
        self._spots_m = rng.normal(0, town.side_m / 4, (town.n_venues + town.n_people, 2))
        self._venues = KDTree(self._spots_m[: town.n_venues])
        self._kind, self._appeal = rng.integers(_N_KINDS, size=town.n_venues), rng.lognormal(0, 0.8, town.n_venues)
        self.facts = {
            f"{town.name}{number}": {"age": int(rng.integers(12, 85)), "gender": str(rng.choice(["female", "male"]))}
            for number in range(town.n_people)
        }
        self.stays: dict[str, list[Stay]] = {}
        self.anchors: dict[str, dict[str, float]] = {}
        for home, (name, facts) in enumerate(self.facts.items(), town.n_venues):
            kind = 2 * int(np.searchsorted([25, 45, 65], facts["age"], "right")) + (facts["gender"] == "male")
            work = self._new_venue(home, kind, 4000)
            self.stays[name] = self._life(home, work, kind, facts["age"])
            lon, lat = degrees_at(town.centre, *self._spots_m[[home, work]].T)
            self.anchors[name] = {"primary_lon": lon[0], "primary_lat": lat[0]}
            if facts["age"] < 65:
                self.anchors[name] |= {"secondary_lon": lon[1], "secondary_lat": lat[1]}

    def traces(self) -> Iterator[Trace]:
        for name, stays in self.stays.items():
            time_s, spots_m, places = getattr(self, f"_{self.town.sensor}")(*map(np.array, zip(*stays, strict=True)))
            lon, lat = degrees_at(self.town.centre, *spots_m.T)
            ids = None if places is None else [f"{self.town.name}-venue{place}" for place in places]
            if len(lon):
                yield Trace(time_s.astype(np.int64) * 10**6, lon, lat, lon * np.nan, person_id=name, place_id=ids)

    def visits(self) -> pa.Table:
        return visits_of(self.traces(), self.facts)

    def _life(self, home: int, work: int, kind: int, age: int) -> list[Stay]:
        rng, begins_h = self._rng, self._rng.normal(8.5, 1)
        works_h, diligence = (6 if age < 18 else rng.uniform(4, 9)), rng.uniform(0.5, 1) * (age < 65)
        outings: list[int] = []
        stays, here, since_h = [], home, 0.0
        for day in range(self.town.n_days):
            hour, plan = begins_h + rng.normal(0, 0.5), []
            if day % 7 < 5 and rng.random() < diligence:
                plan.append((hour, work))
                hour += works_h + rng.normal(0, 0.7)
                if rng.random() < 0.4:
                    plan.append((hour - works_h / 2, self._outing(work, kind, outings)))
                    plan.append((hour - works_h / 2 + rng.uniform(0.6, 1.2), work))
            else:
                hour += rng.uniform(1, 6)
            for _ in range(rng.poisson(1.5)):
                if hour < 22:
                    is_break = plan and plan[-1][1] != home and rng.random() < 0.25
                    plan.append(
                        (hour, home if is_break else self._outing(plan[-1][1] if plan else home, kind, outings))
                    )
                    hour += 0.4 + rng.exponential(1.5)
            for leaves_h, place in sorted([*plan, (min(hour, 25), home)]):
                if place != here and 24 * day + leaves_h > since_h + 0.2:
                    stays.append(Stay(since_h * 3600, (24 * day + leaves_h) * 3600, here))
                    travel_h = 0.1 + min(np.hypot(*(self._spots_m[place] - self._spots_m[here])) / 20_000, 0.5)
                    here, since_h = place, 24 * day + leaves_h + travel_h
        stays.append(Stay(since_h * 3600, max(24 * self.town.n_days - 0.01, since_h) * 3600, here))
        return [Stay(start + FIRST_MIDNIGHT_S, end + FIRST_MIDNIGHT_S, place) for start, end, place in stays]

    def _outing(self, here: int, kind: int, outings: list[int]) -> int:
        """Exploration and preferential return, with a leaning to recent places."""
        rng = self._rng
        if not outings or rng.random() < self.town.curiosity * len(set(outings)) ** -0.2:
            outings.append(self._new_venue(here, kind, 1500))
        else:
            outings.append(outings[-1 - int(len(outings) * rng.random() ** 2)])
        return outings[-1]

    def _new_venue(self, here: int, kind: int, reach_m: float) -> int:
        rng = self._rng
        away_m, near = self._venues.query(self._spots_m[here], min(self.town.n_venues, 100))
        weights = self._appeal[near] * (1 + away_m / reach_m * 3) ** -2.0 * (away_m > 0)
        if rng.random() < self.town.taste:
            weights *= np.where(self._kind[near] == kind, 1, 1e-6)
        return int(rng.choice(near, p=weights / weights.sum()))

    def _calls(self, start_s: np.ndarray, end_s: np.ndarray, place: np.ndarray) -> tuple:
        """Venues stand in for towers. Now and then the second nearest takes the call."""
        rng, town = self._rng, self.town
        n_calls = rng.poisson(town.records_a_day * town.n_days * rng.lognormal(-0.1, 0.45))
        hours = 24 * rng.integers(town.n_days, size=n_calls) + rng.normal(15, 4.5, n_calls) % 24
        time_s = np.sort(FIRST_MIDNIGHT_S + hours * 3600)
        spots_m = self._spots_m[place[np.searchsorted(start_s, time_s, "right") - 1]]
        towers = self._venues.query(spots_m, 2)[1][np.arange(n_calls), (rng.random(n_calls) < 0.12).astype(int)]
        return time_s, self._spots_m[towers], towers

    def _checkins(self, start_s: np.ndarray, end_s: np.ndarray, place: np.ndarray) -> tuple:
        rng = self._rng
        is_told = rng.random(len(place)) < np.where(place < self.town.n_venues, rng.uniform(0.4, 1), rng.random() ** 2)
        return start_s[is_told], self._spots_m[place[is_told]], place[is_told]

    def _phone(self, start_s: np.ndarray, end_s: np.ndarray, place: np.ndarray) -> tuple:
        """A fix every ten minutes, but for outages of two hours."""
        time_s = np.arange(start_s[0], end_s[-1], 600)
        is_on = self._rng.random(len(time_s) // 12 + 1).repeat(12)[: len(time_s)] > self._rng.uniform(0, 0.4)
        return self._gps(time_s[is_on], start_s, end_s, place)

    def _logger(self, start_s: np.ndarray, end_s: np.ndarray, place: np.ndarray) -> tuple:
        is_logged = self._rng.random(len(place) - 1) < 0.85
        trips = np.linspace(end_s[:-1], start_s[1:], 8)[:, is_logged]
        return self._gps(np.sort(trips.ravel()), start_s, end_s, place)

    def _gps(self, time_s: np.ndarray, start_s: np.ndarray, end_s: np.ndarray, place: np.ndarray) -> tuple:
        knots_s, spots_m = np.column_stack([start_s, end_s]).ravel(), self._spots_m[place.repeat(2)]
        path_m = np.column_stack([np.interp(time_s, knots_s, axis) for axis in spots_m.T])
        return time_s, path_m + self._rng.normal(0, 25, path_m.shape), None
