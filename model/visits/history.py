"""All that a method may know besides the day in hand. It holds a copy of the permitted visits, and no others."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from worldtrace.model.visits.days import N_AGES, N_GENDERS, SLOT_MINUTES, Days, Sightings
from worldtrace.model.visits.questions import Questions
from worldtrace.pipelines.geo import cartesian_m
from worldtrace.pipelines.visits.anchors import SAME_PLACE_M
from worldtrace.schemas.visits import N_SLOTS

N_PERIODS, PERIOD_MINUTES = 8, 180
_N_NEAR, _N_NEARBY, _N_FAVOURITES = 32, 10, 6


class History(NamedTuple):
    """A named tuple, which compiled kernels take as it is."""

    known: Sightings
    person: np.ndarray  # of each day, as are the next three
    date: np.ndarray
    day_type: np.ndarray
    is_gps: np.ndarray
    person_starts: np.ndarray  # each person's first day
    groups: np.ndarray  # each person's age band and gender, as columns of `n_people`; 0 where unknown
    known_anchors: np.ndarray  # each person's two places, or -1
    lon: np.ndarray  # of each place
    lat: np.ndarray
    xyz_m: np.ndarray

    n_by_period: np.ndarray  # for each place, its visits in each part of the day
    n_people: np.ndarray  # for each place, its visitors: all of them, and then those of each group
    group_shares: np.ndarray  # of all people
    nearby: np.ndarray  # for each place, well-visited ones near it
    favourites: np.ndarray  # for each group, the places with most visitors from it
    link_starts: np.ndarray  # for each place, its rows of `links`
    links: np.ndarray  # rows of another place, and a person who went straight between the two
    presence_starts: np.ndarray  # for each place, its rows of the next two
    presence_slot: np.ndarray  # half hours since 1970, in order
    presence_person: np.ndarray


def history_of(days: Days, split: str, questions: Questions | None = None) -> History:
    """From the days of a split, less the visits that `questions` hides."""
    observed = days.observed
    is_known = np.isin(observed.day, days.of_split(split))
    if questions is not None:
        hidden = questions.days[questions.asked.day] * 1440 + questions.asked.minute
        is_known &= ~np.isin(observed.day * 1440 + observed.minute, hidden)
    known, n_places = observed.where(is_known), len(days.lon)
    day, place = known.day, known.place.astype(np.int64)
    person = days.person[day]

    groups = np.column_stack([days.age_band, np.where(days.gender > 0, N_AGES - 1 + days.gender, 0)])
    n_groups = N_AGES + N_GENDERS - 1
    visited, visitor = np.divmod(np.unique(place * len(groups) + person), len(groups))
    n_people = _count(np.tile(visited, 2), groups[visitor].T.ravel(), n_places, n_groups)
    n_people[:, 0] = np.bincount(visited, minlength=n_places)

    xyz_m = cartesian_m(days.lon, days.lat)
    nearby, known_anchors = _neighbours(days, xyz_m, n_people[:, 0])
    favourites = np.argsort(-n_people.T, axis=1, kind="stable")[:, :_N_FAVOURITES].copy()
    favourites[np.take_along_axis(n_people.T, favourites, 1) == 0] = -1

    step = np.flatnonzero((day[1:] == day[:-1]) & (place[1:] != place[:-1]))
    ends = np.r_[step, step + 1], np.r_[step + 1, step]
    # By person, so that the first rows of a busy place are a fair sample of where people go from it.
    links = np.unique(np.column_stack([place[ends[0]], person[ends[0]], place[ends[1]]]), axis=0)
    slot = days.date[day].astype(np.int64) * N_SLOTS + known.minute // SLOT_MINUTES
    by_place = np.lexsort((slot, place))
    return History(
        known,
        days.person,
        days.date,
        days.day_type,
        days.is_gps,
        days.person_starts,
        groups,
        known_anchors,
        days.lon,
        days.lat,
        xyz_m,
        _count(place, known.minute // PERIOD_MINUTES, n_places, N_PERIODS),
        n_people,
        np.bincount(groups.ravel(), minlength=n_groups) / len(groups),
        nearby,
        favourites,
        np.searchsorted(links[:, 0], np.arange(n_places + 1)),
        links[:, [2, 1]].copy(),
        np.searchsorted(place[by_place], np.arange(n_places + 1)),
        slot[by_place],
        person[by_place],
    )


def _count(rows: np.ndarray, columns: np.ndarray, n_rows: int, n_columns: int) -> np.ndarray:
    counts = np.bincount(rows * n_columns + columns, minlength=n_rows * n_columns)
    return counts.reshape(n_rows, n_columns).astype(np.float32)


def _neighbours(days: Days, xyz_m: np.ndarray, n_visitors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`nearby` and `known_anchors`. A known anchor is the visited place at its position, or else its grid cell."""
    visited = np.flatnonzero(n_visitors)
    tree, or_none = KDTree(xyz_m[visited]), np.append(visited, -1)
    away_m, near = tree.query(xyz_m, _N_NEAR)
    best = np.argsort(-n_visitors[or_none[near]] / (away_m + 100) ** 2, axis=1, kind="stable")[:, :_N_NEARBY]
    anchors, is_known = days.known_cell.copy(), days.known_cell >= 0
    away_m, nearest = tree.query(cartesian_m(days.known_lon[is_known], days.known_lat[is_known]))
    anchors[is_known] = np.where(away_m <= SAME_PLACE_M, or_none[nearest], anchors[is_known])
    return or_none[np.take_along_axis(near, best, 1)].astype(np.int32), anchors
