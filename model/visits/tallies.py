"""A day's *pool*: the places of the person's other days, those seen today, and some that other people visit.

Each place has a row of tallies. Some hold for the whole day, some for a gap between two visits, and some for one time.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from worldtrace.model.visits.config import CONTEXTS
from worldtrace.model.visits.days import SLOT_MINUTES
from worldtrace.model.visits.history import N_PERIODS, PERIOD_MINUTES, History
from worldtrace.pipelines.visits.anchors import anchor_weights, best_place
from worldtrace.schemas.visits import N_SLOTS

DEMOGRAPHICS, ANCHORS, DATE, HISTORY = range(len(CONTEXTS))  # the columns of `uses`
OTHER_DAYS = 100  # on each side

# For the day: visits on other days, weighted in several ways; visits today; other people who go there.
VISITS, DAYS, RECENT, FAIRLY_RECENT, WITH_TODAYS, REPEATS, TODAY, VISITORS = range(8)
# For a gap, each for the place before it and then the one after: the person's moves straight between it and this one,
# their visits here within hours of being near it, and other people's moves.
FROM_BEFORE, TO_AFTER, SINCE_BEFORE, UNTIL_AFTER, LINKS_BEFORE, LINKS_AFTER = range(8, 14)
# For a time: visits near that time of day, on all days and then on days that resemble this one in some way.
AT_MINUTE, AT_SLOT, AT_HOURS = range(14, 17)
SAME_TYPE, SAME_WEEKDAY, AT_RECENT, LIKE_BEFORE, LIKE_AFTER, LIKE_BOTH, LIKE_TODAY = range(17, 24)
N_TALLIES = 24
# The other columns. From `OWN` on are all the person's visits, today's too, in each part of the day.
NIGHTS, WORK, LAST_DAY, DAYS_SINCE, DAYS_UNTIL, AGE_LIFT, GENDER_LIFT, PULL, BEFORE_M, AFTER_M, OWN = range(24, 35)

FAR_M, _LONG_MINUTES, _LONG_DAYS = 1e6, 1e5, 500
_MOST_LINKS, _REACH_SLOTS, _NEAR_M = 96, 6, 300

# Kernels that allocate nothing need no reference counts, which would cost more than their work.
plain_kernel = njit(cache=True, fastmath=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


class Pool(NamedTuple):
    places: np.ndarray
    xyz_m: np.ndarray
    table: np.ndarray
    anchors: np.ndarray  # this and the rest name places by their rows; -1 is none
    line: np.ndarray  # today's visits, between the last of an earlier day and the first of a later one
    line_minute: np.ndarray
    past: np.ndarray  # the visits of the other days, in order: rows of a place, a day and a minute
    n_by_slot: np.ndarray
    by_slot: np.ndarray  # the same rows, for each slot
    day_weights: np.ndarray  # for each other day, in the columns from `SAME_TYPE` on


@njit(cache=True)
def _row(place: Any, places: list[int], row_after: np.ndarray) -> int:
    if place < 0:
        return -1
    if not row_after[place]:
        places.append(place)
        row_after[place] = len(places)
    return row_after[place] - 1


@njit(cache=True)
def make_pool(
    history: History, day: int, minute: np.ndarray, place: np.ndarray, uses: np.ndarray, row_after: np.ndarray
) -> Pool:
    """With its tallies for the day. `row_after`, all zeros, gets one more than the row of each place in the pool."""
    known, person = history.known, history.person[day]
    first_day = max(history.person_starts[person], day - OTHER_DAYS) if uses[HISTORY] else day
    last_day = min(history.person_starts[person + 1], day + OTHER_DAYS + 1) if uses[HISTORY] else day + 1
    places = [0][:0]
    line, line_minute = np.full(len(place) + 2, -1), np.full(len(place) + 2, _LONG_MINUTES)
    line_minute[0] = -_LONG_MINUTES
    for at in range(len(place)):
        line[at + 1], line_minute[at + 1] = _row(np.int64(place[at]), places, row_after), minute[at]
    n_today, n_past = len(places), 0
    past = np.empty((known.starts[last_day] - known.starts[first_day], 3), np.int32)
    for other in range(first_day, last_day):
        for at in range(known.starts[other], known.starts[other + 1] if other != day else 0):
            row = _row(np.int64(known.place[at]), places, row_after)
            past[n_past, 0], past[n_past, 1], past[n_past, 2] = row, other - first_day, known.minute[at]
            n_past += 1
            if other < day or line[-1] < 0:
                end, away = 0 if other < day else -1, (history.date[other] - history.date[day]) * 1440
                line[end], line_minute[end] = row, min(max(away + known.minute[at], -_LONG_MINUTES), _LONG_MINUTES)
    anchors = np.full(2, -1)
    for side in range(2 * uses[ANCHORS]):
        anchors[side] = _row(history.known_anchors[person, side], places, row_after)

    n_own = len(places)
    for row in range(n_own):
        if row < n_today or row == line[0] or row == line[-1] or row == anchors[0] or row == anchors[1]:
            for near in history.nearby[places[row]]:
                _row(np.int64(near), places, row_after)
            for link in _links(history, places[row]):
                if history.links[link, 1] != person:
                    _row(history.links[link, 0], places, row_after)
    for side in range(3):
        for favourite in history.favourites[history.groups[person, side] * uses[DEMOGRAPHICS] if side < 2 else 0]:
            _row(favourite, places, row_after)

    n_places, n_days = len(places), last_day - first_day
    pool = Pool(
        np.empty(n_places, np.int64),
        np.empty((n_places, 3)),
        np.zeros((n_places, OWN + N_PERIODS), np.float32),
        anchors,
        line,
        line_minute,
        past[:n_past],
        np.zeros(N_SLOTS, np.int64),
        np.empty((N_SLOTS, n_days, 3), np.int32),
        np.zeros((n_days, N_TALLIES), np.float32),
    )
    lon, lat = np.empty(n_places), np.empty(n_places)
    for row, own in enumerate(places):
        pool.places[row], lon[row], lat[row] = own, history.lon[own], history.lat[own]
        for axis in range(3):
            pool.xyz_m[row, axis] = history.xyz_m[own, axis]
    _tally_days(history, day, first_day, pool, uses[DATE])
    _tally_likeness(pool)
    _tally_crowd(history, person, pool, n_own, uses[DEMOGRAPHICS], row_after)
    other_lon = other_lat = np.nan
    for side in range(2 * uses[ANCHORS]):
        if anchors[side] < 0:
            anchors[side] = best_place(pool.table[:n_own, NIGHTS + side], lon, lat, other_lon, other_lat)
        if anchors[side] >= 0:
            other_lon, other_lat = lon[anchors[side]], lat[anchors[side]]
    return pool


@plain_kernel
def _links(history: History, place: int) -> range:
    start = history.link_starts[place]
    return range(start, min(history.link_starts[place + 1], start + _MOST_LINKS))


@plain_kernel
def apart_m(xyz_m: np.ndarray, a: int, b: int) -> float:
    if b < 0:
        return FAR_M
    x, y, z = xyz_m[a, 0] - xyz_m[b, 0], xyz_m[a, 1] - xyz_m[b, 1], xyz_m[a, 2] - xyz_m[b, 2]
    return np.sqrt(x * x + y * y + z * z)


@plain_kernel
def _tally_days(history: History, day: int, first_day: int, pool: Pool, uses_date: bool) -> None:
    table, weights, past, is_weekday = pool.table, pool.day_weights, pool.past, history.day_type[day] == 0
    for row in range(len(table)):
        table[row, LAST_DAY], table[row, DAYS_SINCE], table[row, DAYS_UNTIL] = -1, _LONG_DAYS, _LONG_DAYS
    for at in range(1, len(pool.line) - 1):
        night, work = anchor_weights(int(pool.line_minute[at]) // SLOT_MINUTES, is_weekday)
        table[pool.line[at], TODAY] += 1
        table[pool.line[at], NIGHTS] += night
        table[pool.line[at], WORK] += work
    for index in range(len(weights)):
        away = abs(history.date[first_day + index] - history.date[day])
        weights[index, SAME_TYPE] = uses_date and (history.day_type[first_day + index] == 0) == is_weekday
        weights[index, SAME_WEEKDAY] = (uses_date and away % 7 == 0) / (1 + away / 56)
        weights[index, AT_RECENT] = 1 / (1 + (away / 10) ** 2)
    for at in range(len(past)):
        row, index, slot = past[at, 0], past[at, 1], past[at, 2] // SLOT_MINUTES
        night, work = anchor_weights(slot, history.day_type[first_day + index] == 0)
        table[row, VISITS] += 1
        table[row, NIGHTS] += night
        table[row, WORK] += work
        table[row, REPEATS] += at > 0 and past[at - 1, 0] == row and past[at - 1, 1] == index
        if table[row, LAST_DAY] != index:
            away = history.date[first_day + index] - history.date[day]
            side = DAYS_UNTIL if away > 0 else DAYS_SINCE
            table[row, LAST_DAY], table[row, side] = index, min(table[row, side], abs(away))
            table[row, DAYS] += 1
            table[row, RECENT] += 1 / (1 + (away / 2) ** 2)
            table[row, FAIRLY_RECENT] += weights[index, AT_RECENT]
        for column in range(3):
            pool.by_slot[slot, pool.n_by_slot[slot], column] = past[at, column]
        pool.n_by_slot[slot] += 1


@plain_kernel
def _tally_likeness(pool: Pool) -> None:
    """A day resembles today if it has today's places, above all the rare ones, or has them at today's times."""
    table, weights, past, n_seen, start = pool.table, pool.day_weights, pool.past, len(pool.line) - 2, 0
    while start < len(past):
        end, shared = start, 0.0
        while end < len(past) and past[end, 1] == past[start, 1]:
            shared += (table[past[end, 0], TODAY] > 0) / table[past[end, 0], VISITS]
            end += 1
        for at in range(start, end):
            table[past[at, 0], WITH_TODAYS] += shared / np.sqrt(end - start)
        start = end
    for at in range(1, n_seen + 1):
        if at == 1 or pool.line[at] != pool.line[at - 1]:
            _measure_from(pool, at, 0)
        _match_days(pool, at, 0, 1 if n_seen > 8 else 3)
        for index in range(len(weights)):
            weights[index, LIKE_TODAY] += weights[index, LIKE_BEFORE] / n_seen
    for index in range(len(weights) if n_seen > 8 else 0):
        weights[index, LIKE_TODAY] **= 4


@plain_kernel
def _measure_from(pool: Pool, at: int, side: int) -> None:
    for row in range(len(pool.table)):
        pool.table[row, BEFORE_M + side] = apart_m(pool.xyz_m, row, pool.line[at])


@plain_kernel
def _closeness(distance_m: float) -> float:
    return 1.0 if distance_m == 0 else 0.5 / (1 + (distance_m / _NEAR_M) ** 2)


@plain_kernel
def _match_days(pool: Pool, at: int, side: int, reach_slots: int) -> None:
    """Weigh each other day by how near it came to today's visit `at`, at about that time, once that is measured."""
    weights, slot = pool.day_weights, int(pool.line_minute[at]) // SLOT_MINUTES
    for index in range(len(weights)):
        weights[index, LIKE_BEFORE + side] = 0
    if not 0 < at < len(pool.line) - 1:
        return
    for near in range(max(slot - reach_slots, 0), min(slot + reach_slots + 1, N_SLOTS)):
        weight = 1 / (1 + (near - slot) ** 2)
        for entry in range(pool.n_by_slot[near]):
            row, index = pool.by_slot[near, entry, 0], pool.by_slot[near, entry, 1]
            match = weight * _closeness(pool.table[row, BEFORE_M + side])
            weights[index, LIKE_BEFORE + side] = max(weights[index, LIKE_BEFORE + side], match)


@plain_kernel
def _tally_crowd(
    history: History, person: int, pool: Pool, n_own: int, uses_groups: bool, row_after: np.ndarray
) -> None:
    """The counts of everyone else: the person's own visits, today's among them, are taken out."""
    known, table = history.known, pool.table
    for at in range(known.starts[history.person_starts[person]], known.starts[history.person_starts[person + 1]]):
        row = row_after[known.place[at]] - 1
        if row >= 0:
            table[row, OWN + known.minute[at] // PERIOD_MINUTES] += 1
            table[row, VISITORS] = -1
    for row in range(len(table)):
        place, own = pool.places[row], -table[row, VISITORS]
        table[row, VISITORS] = n_visitors = history.n_people[place, 0] - own
        for side in range(2):
            group, lift = history.groups[person, side] * uses_groups, 1.0
            if group:
                lift = (history.n_people[place, group] - own + 0.5) / (n_visitors * history.group_shares[group] + 0.5)
            table[row, AGE_LIFT + side] = lift
        is_allowed = row < n_own or n_visitors > 0
        table[row, PULL] = is_allowed * np.sqrt(n_visitors + 1) * table[row, AGE_LIFT] * table[row, GENDER_LIFT]


@plain_kernel
def tally_gap(history: History, person: int, pool: Pool, gap: int, row_after: np.ndarray) -> None:
    """For the times between `pool.line[gap]` and the next."""
    table, weights, past = pool.table, pool.day_weights, pool.past
    for side in range(2):
        end = pool.line[gap + side]
        for row in range(len(table)):
            table[row, FROM_BEFORE + side] = table[row, SINCE_BEFORE + side] = table[row, LINKS_BEFORE + side] = 0
        _measure_from(pool, gap + side, side)
        _match_days(pool, gap + side, side, 3)
        if end < 0:
            continue
        memory = 0.0
        for step in range(1, len(past)):  # forwards in time from the place before, backwards from the one after
            at = len(past) - 1 - step if side else step
            last = at + 1 if side else at - 1
            if past[at, 1] != past[last, 1]:
                memory = 0.0
            elif past[at, 0] != past[last, 0]:
                memory = max(memory, _closeness(table[past[last, 0], BEFORE_M + side]))
                memory *= 120 / (120 + abs(past[at, 2] - past[last, 2]))
                table[past[at, 0], SINCE_BEFORE + side] += memory
                table[past[at, 0], FROM_BEFORE + side] += past[last, 0] == end
        for link in _links(history, pool.places[end]):
            if history.links[link, 1] != person:
                table[row_after[history.links[link, 0]] - 1, LINKS_BEFORE + side] += 1
    for index in range(len(weights)):
        weights[index, LIKE_BOTH] = weights[index, LIKE_BEFORE] * weights[index, LIKE_AFTER]


@plain_kernel
def tally_time(pool: Pool, minute: int, fading: float) -> None:
    """A visit counts `fading` times less for each slot that it is away."""
    table, by_slot, weights = pool.table, pool.by_slot, pool.day_weights
    for cleared in range(len(table)):
        for column in range(AT_MINUTE, N_TALLIES):
            table[cleared, column] = 0
    weight = narrow = np.float32(1)
    for shift in range(_REACH_SLOTS + 1):
        wide = np.float32(1 - shift / (_REACH_SLOTS + 1))
        for sign in range(-1, 2 if shift else 0, 2):
            near = (minute // SLOT_MINUTES + sign * shift) % N_SLOTS
            for entry in range(pool.n_by_slot[near]):
                row, index = np.uint32(by_slot[near, entry, 0]), np.uint32(by_slot[near, entry, 1])
                if shift < 2:
                    table[row, AT_MINUTE] += 100 / (100 + (by_slot[near, entry, 2] - minute) ** 2)
                table[row, AT_SLOT] += narrow
                table[row, AT_HOURS] += wide
                for column in range(SAME_TYPE, N_TALLIES):
                    table[row, column] += weight * weights[index, column]
        weight, narrow = np.float32(weight * fading), np.float32(narrow * 0.35)


@plain_kernel
def add_up(table: np.ndarray, totals: np.ndarray, first: int, last: int) -> None:
    for column in range(first, last):
        total = np.float32(0)
        for row in range(len(table)):
            total += table[row, column]
        totals[column] = total
