"""For each time asked, the places worth scoring and the evidence for each.

A day's *pool* holds the places of the person's other days, those seen today, and some that other people visit. Each has
a row of tallies. Some hold for the whole day, some for a gap between two visits, and some for one time.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from worldtrace.model.visits.config import CONTEXTS
from worldtrace.model.visits.days import SLOT_MINUTES, Sightings
from worldtrace.model.visits.history import N_PERIODS, PERIOD_MINUTES, History
from worldtrace.pipelines.visits.anchors import anchor_weights, best_place
from worldtrace.schemas.visits import N_SLOTS

DEMOGRAPHICS, ANCHORS, DATE, HISTORY = range(len(CONTEXTS))  # the columns of `uses`
OTHER_DAYS = 100  # on each side

# Tallies for the day: visits on other days, weighted in several ways; visits today; other people who go there.
VISITS, DAYS, RECENT, FAIRLY_RECENT, WITH_TODAYS, REPEATS, TODAY, VISITORS = range(8)
# For a gap: the person's moves from the place before it and to the place after it, and other people's.
FROM_BEFORE, TO_AFTER, LINKS_BEFORE, LINKS_AFTER = range(8, 12)
# For a time: visits near that time of day, on all days and then on days that resemble this one in some way.
AT_SLOT, AT_HOURS, SAME_TYPE, SAME_WEEKDAY, AT_RECENT, LIKE_BEFORE, LIKE_AFTER, LIKE_BOTH, LIKE_TODAY = range(12, 21)
N_TALLIES = 21
# The pool's other columns.
NIGHTS, WORK, LAST_DAY, DAYS_AWAY, AGE_LIFT, GENDER_LIFT, PULL, BEFORE_M, AFTER_M, OWN = range(21, 31)
_N_COLUMNS = OWN + N_PERIODS

N_LOGGED, N_PLAIN, N_ASKED, N_SEEN = N_TALLIES + 14, N_TALLIES + 7, N_TALLIES + 4, 3
_MOST_LINKS, _REACH_SLOTS, _LONG_MINUTES = 96, 6, 1e5


class Evidence(NamedTuple):
    anchors: np.ndarray  # two places for each day, or -1
    seen: np.ndarray  # for each visit seen: whether it is at either anchor, and its share of the person's visits
    asked: np.ndarray  # for each time asked: logarithms of the gap's size and of the tallies' totals
    places: np.ndarray  # for each time asked, its candidates; -1 where there are too few
    logged: np.ndarray  # for each candidate: logarithms, the first being that of a rule-of-thumb probability
    plain: np.ndarray  # and shares and flags


class _Pool(NamedTuple):
    places: np.ndarray
    table: np.ndarray
    anchors: np.ndarray  # this and the rest name places by their rows
    line: np.ndarray  # today's visits, between the last of an earlier day and the first of a later one; -1 if none
    line_minute: np.ndarray
    moves: np.ndarray  # rows of two places, one straight after the other
    n_by_slot: np.ndarray
    by_slot: np.ndarray  # for each slot, rows of a place and the other day that has it
    day_weights: np.ndarray  # for each other day, a column for each tally from `SAME_TYPE` on


def gather_evidence(
    history: History, days: np.ndarray, seen: Sightings, asked: Sightings, uses: np.ndarray, n_candidates: int
) -> Evidence:
    """The day itself is never read from `history`, so training sees a day as a new one is seen."""
    n_asked = len(asked.minute)
    found = Evidence(
        np.full((len(days), 2), -1),
        np.zeros((len(seen.minute), N_SEEN), np.float32),
        np.ones((n_asked, N_ASKED), np.float32),
        np.full((n_asked, n_candidates), -1),
        np.ones((n_asked, n_candidates, N_LOGGED), np.float32),
        np.zeros((n_asked, n_candidates, N_PLAIN), np.float32),
    )
    _gather(history, days, seen, asked.starts, asked.minute, uses, np.zeros(len(history.lon), np.int32), found)
    for values in (found.asked, found.logged):
        np.log(values, out=values)
    return found


@njit(cache=True, nogil=True)
def _gather(
    history: History,
    days: np.ndarray,
    seen: Sightings,
    asked_starts: np.ndarray,
    asked_minute: np.ndarray,
    uses: np.ndarray,
    row_after: np.ndarray,
    found: Evidence,
) -> None:
    """`row_after` is scratch space: for each place, one more than its row in the pool."""
    for index, day in enumerate(days):
        first, last = seen.starts[index], seen.starts[index + 1]
        pool = _pool(history, day, seen.minute[first:last], seen.place[first:last], uses[index], row_after)
        totals = np.zeros(N_TALLIES, np.float32)
        _add_up(pool.table, totals, VISITS, FROM_BEFORE)
        for side in range(2):
            found.anchors[index, side] = pool.places[pool.anchors[side]] if pool.anchors[side] >= 0 else -1
        for at in range(first, last):
            row = pool.line[at - first + 1]
            found.seen[at, 0], found.seen[at, 1] = row == pool.anchors[0], row == pool.anchors[1]
            found.seen[at, 2] = np.sqrt(pool.table[row, VISITS] / (totals[VISITS] + 1))
        gap = -1
        for at in range(asked_starts[index], asked_starts[index + 1] if found.places.shape[1] else 0):
            minute, before = asked_minute[at], max(gap, 0)
            while pool.line_minute[before + 1] <= minute:
                before += 1
            if before != gap:
                gap = before
                _tally_gap(history, day, pool, gap, row_after)
                _add_up(pool.table, totals, FROM_BEFORE, AT_SLOT)
            _tally_time(pool, minute // SLOT_MINUTES, 0.3 if history.is_gps[day] else 0.65)
            _add_up(pool.table, totals, AT_SLOT, N_TALLIES)
            _describe(history, day, pool, gap, minute, totals, found, at)
        for place in pool.places:
            row_after[place] = 0


@njit(cache=True)
def _row(place: int, places: list[int], row_after: np.ndarray) -> int:
    if place < 0:
        return -1
    if not row_after[place]:
        places.append(place)
        row_after[place] = len(places)
    return row_after[place] - 1


@njit(cache=True)
def _pool(
    history: History, day: int, minute: np.ndarray, place: np.ndarray, uses: np.ndarray, row_after: np.ndarray
) -> _Pool:
    known, person = history.known, history.person[day]
    first_day = max(history.person_starts[person], day - OTHER_DAYS) if uses[HISTORY] else day
    last_day = min(history.person_starts[person + 1], day + OTHER_DAYS + 1) if uses[HISTORY] else day + 1
    places = [0][:0]
    line, line_minute = np.full(len(place) + 2, -1), np.full(len(place) + 2, _LONG_MINUTES)
    line_minute[0] = -_LONG_MINUTES
    for at in range(len(place)):
        line[at + 1], line_minute[at + 1] = _row(np.int64(place[at]), places, row_after), minute[at]
    n_today = len(places)
    for other in range(first_day, last_day):
        for at in range(known.starts[other], known.starts[other + 1] if other != day else 0):
            row = _row(np.int64(known.place[at]), places, row_after)
            if other < day or line[-1] < 0:
                end, away = 0 if other < day else -1, history.date[other] - history.date[day]
                line[end], line_minute[end] = (
                    row,
                    min(max(away * 1440 + known.minute[at], -_LONG_MINUTES), _LONG_MINUTES),
                )
    anchors = np.full(2, -1)
    for side in range(2 * uses[ANCHORS]):
        anchors[side] = _row(history.known_anchors[person, side], places, row_after)
    n_own = len(places)
    for row in range(n_own):
        if row < n_today or row == line[0] or row == line[-1] or row == anchors[0] or row == anchors[1]:
            for near in history.nearby[places[row]]:
                _row(np.int64(near), places, row_after)
            for link in history.links[history.link_starts[places[row]] : history.link_starts[places[row] + 1]][
                :_MOST_LINKS
            ]:
                if link[1] != person:
                    _row(link[0], places, row_after)
    for side in range(3):
        for favourite in history.favourites[history.groups[person, side] * uses[DEMOGRAPHICS] if side < 2 else 0]:
            _row(favourite, places, row_after)

    n_days, pooled = last_day - first_day, np.empty(len(places), np.int64)
    for row in range(len(places)):
        pooled[row] = places[row]
    pool = _Pool(
        pooled,
        np.zeros((len(places), _N_COLUMNS), np.float32),
        anchors,
        line,
        line_minute,
        np.full((known.starts[last_day] - known.starts[first_day], 2), -1),
        np.zeros(N_SLOTS, np.int64),
        np.empty((N_SLOTS, n_days, 2), np.int32),
        np.zeros((n_days, N_TALLIES), np.float32),
    )
    _tally_days(history, day, first_day, pool, uses, row_after)
    _tally_crowd(history, person, pool, n_own, uses, row_after)
    if uses[ANCHORS]:
        lon, lat, other_lon, other_lat = np.empty(n_own), np.empty(n_own), np.nan, np.nan
        for row in range(n_own):
            lon[row], lat[row] = history.lon[places[row]], history.lat[places[row]]
        for side in range(2):
            if anchors[side] < 0:
                anchors[side] = best_place(pool.table[:n_own, NIGHTS + side], lon, lat, other_lon, other_lat)
            if anchors[side] >= 0:
                other_lon, other_lat = lon[anchors[side]], lat[anchors[side]]
    return pool


@njit(cache=True)
def _tally_days(
    history: History, day: int, first_day: int, pool: _Pool, uses: np.ndarray, row_after: np.ndarray
) -> None:
    known, table, weights = history.known, pool.table, pool.day_weights
    for row in range(len(table)):
        table[row, LAST_DAY], table[row, DAYS_AWAY] = -1, 1000
    for at in range(1, len(pool.line) - 1):
        night, work = anchor_weights(int(pool.line_minute[at]) // SLOT_MINUTES, history.day_type[day] == 0)
        table[pool.line[at], TODAY] += 1
        table[pool.line[at], NIGHTS] += night
        table[pool.line[at], WORK] += work
    for index in range(len(weights)):
        other = first_day + index
        if other == day:
            continue
        away, previous = abs(history.date[other] - history.date[day]), -1
        weights[index, SAME_TYPE] = uses[DATE] and (history.day_type[other] == 0) == (history.day_type[day] == 0)
        weights[index, SAME_WEEKDAY] = (uses[DATE] and away % 7 == 0) / (1 + away / 56)
        weights[index, AT_RECENT] = fairly_recent = 1 / (1 + (away / 10) ** 2)
        for at in range(known.starts[other], known.starts[other + 1]):
            row, slot = row_after[known.place[at]] - 1, known.minute[at] // SLOT_MINUTES
            night, work = anchor_weights(slot, history.day_type[other] == 0)
            table[row, VISITS] += 1
            table[row, NIGHTS] += night
            table[row, WORK] += work
            table[row, REPEATS] += row == previous
            if table[row, LAST_DAY] != index:
                table[row, LAST_DAY], table[row, DAYS_AWAY] = index, min(table[row, DAYS_AWAY], away)
                table[row, DAYS] += 1
                table[row, RECENT] += 1 / (1 + (away / 2) ** 2)
                table[row, FAIRLY_RECENT] += fairly_recent
            if previous >= 0 and row != previous:
                pool.moves[at - known.starts[first_day], 0], pool.moves[at - known.starts[first_day], 1] = previous, row
            pool.by_slot[slot, pool.n_by_slot[slot], 0], pool.by_slot[slot, pool.n_by_slot[slot], 1] = row, index
            pool.n_by_slot[slot] += 1
            previous = row

    # A day resembles today if it has today's places, above all the rare ones, or has them at today's times.
    for index in range(len(weights)):
        start, end, shared = known.starts[first_day + index], known.starts[first_day + index + 1], 0.0
        for at in range(start, end if first_day + index != day else 0):
            row = row_after[known.place[at]] - 1
            if table[row, TODAY]:
                shared += 1 / table[row, VISITS]
        for at in range(start, end if shared else 0):
            table[row_after[known.place[at]] - 1, WITH_TODAYS] += shared / np.sqrt(end - start)
    n_seen, likeness = len(pool.line) - 2, np.zeros(len(weights))
    for at in range(1, n_seen + 1):
        _match_days(pool, at, LIKE_TODAY)
        for index in range(len(weights)):
            likeness[index] += weights[index, LIKE_TODAY] / n_seen
    for index in range(len(weights)):
        weights[index, LIKE_TODAY] = likeness[index] ** 4 if n_seen > 8 else likeness[index]


@njit(cache=True)
def _match_days(pool: _Pool, at: int, column: int) -> None:
    """Weigh each other day by whether it has the place of `pool.line[at]` at about the same time."""
    weights, slot = pool.day_weights, int(pool.line_minute[at]) // SLOT_MINUTES
    for index in range(len(weights)):
        weights[index, column] = 0
    for near in range(max(slot - 3, 0), min(slot + 4, N_SLOTS) if 0 < at < len(pool.line) - 1 else 0):
        weight = np.float32(1 / (1 + (near - slot) ** 2))
        for entry in range(pool.n_by_slot[near]):
            if pool.by_slot[near, entry, 0] == pool.line[at]:
                index = pool.by_slot[near, entry, 1]
                weights[index, column] = max(weights[index, column], weight)


@njit(cache=True)
def _tally_crowd(
    history: History, person: int, pool: _Pool, n_own: int, uses: np.ndarray, row_after: np.ndarray
) -> None:
    """The counts of everyone else: the person's own visits, today's among them, are taken out."""
    known, table = history.known, pool.table
    for at in range(known.starts[history.person_starts[person]], known.starts[history.person_starts[person + 1]]):
        row = row_after[known.place[at]] - 1
        if row >= 0:
            table[row, OWN + known.minute[at] // PERIOD_MINUTES] += 1
            table[row, VISITORS] = -1
    for row, place in enumerate(pool.places):
        own = -table[row, VISITORS]
        table[row, VISITORS] = n_visitors = history.n_people[place, 0] - own
        for side in range(2):
            group, lift = history.groups[person, side] * uses[DEMOGRAPHICS], 1.0
            if group:
                lift = (history.n_people[place, group] - own + 0.5) / (n_visitors * history.group_shares[group] + 0.5)
            table[row, AGE_LIFT + side] = lift
        is_allowed = row < n_own or n_visitors > 0
        table[row, PULL] = is_allowed * np.sqrt(n_visitors + 1) * table[row, AGE_LIFT] * table[row, GENDER_LIFT]


@njit(cache=True)
def _tally_gap(history: History, day: int, pool: _Pool, gap: int, row_after: np.ndarray) -> None:
    table, weights = pool.table, pool.day_weights
    for side in range(2):
        end = pool.line[gap + side]
        for row in range(len(table)):
            table[row, FROM_BEFORE + side] = table[row, LINKS_BEFORE + side] = 0
            table[row, BEFORE_M + side] = _apart_m(history, pool, row, end)
        _match_days(pool, gap + side, LIKE_BEFORE + side)
        if end < 0:
            continue
        for move in range(len(pool.moves)):
            if pool.moves[move, side] == end:
                table[pool.moves[move, 1 - side], FROM_BEFORE + side] += 1
        for link in history.links[history.link_starts[pool.places[end]] : history.link_starts[pool.places[end] + 1]][
            :_MOST_LINKS
        ]:
            if link[1] != history.person[day]:
                table[row_after[link[0]] - 1, LINKS_BEFORE + side] += 1
    for index in range(len(weights)):
        weights[index, LIKE_BOTH] = weights[index, LIKE_BEFORE] * weights[index, LIKE_AFTER]


@njit(cache=True, fastmath=True)
def _tally_time(pool: _Pool, slot: int, fading: float) -> None:
    table = pool.table
    for row in range(len(table)):
        for column in range(AT_SLOT, N_TALLIES):
            table[row, column] = 0
    for shift in range(-_REACH_SLOTS, _REACH_SLOTS + 1):
        near, weight = (slot + shift) % N_SLOTS, np.float32(fading ** abs(shift))
        narrow, wide = np.float32(0.35 ** abs(shift)), np.float32(1 - abs(shift) / (_REACH_SLOTS + 1))
        for entry in range(pool.n_by_slot[near]):
            row, index = pool.by_slot[near, entry, 0], pool.by_slot[near, entry, 1]
            table[row, AT_SLOT] += narrow
            table[row, AT_HOURS] += wide
            for column in range(SAME_TYPE, N_TALLIES):
                table[row, column] += weight * pool.day_weights[index, column]


@njit(cache=True, fastmath=True)
def _add_up(table: np.ndarray, totals: np.ndarray, first: int, last: int) -> None:
    for column in range(first, last):
        total = np.float32(0)
        for row in range(len(table)):
            total += table[row, column]
        totals[column] = total


@njit(cache=True, inline="always")
def _apart_m(history: History, pool: _Pool, row: int, other: int) -> float:
    if other < 0:
        return 1e6
    xyz, a, b = history.xyz_m, pool.places[row], pool.places[other]
    return np.sqrt((xyz[a, 0] - xyz[b, 0]) ** 2 + (xyz[a, 1] - xyz[b, 1]) ** 2 + (xyz[a, 2] - xyz[b, 2]) ** 2)


@njit(cache=True, fastmath=True)
def _shortlist(
    pool: _Pool, gap: int, stickiness: tuple[float, float], per: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a rule of thumb favours, the best first, and its odds for them. `per` is one over each total."""
    table, rows, odds = pool.table, np.full(n, -1), np.zeros(n)
    for row in range(len(table)):
        if not table[row, PULL]:
            continue
        nearness = 300 / (300 + min(table[row, BEFORE_M], table[row, AFTER_M]))
        value = 1e-3 * table[row, PULL] * (nearness + 0.02) + 0.03 * min(table[row, TODAY], 1)
        for column, weight in (
            (AT_SLOT, 0.1), (AT_HOURS, 0.1), (SAME_TYPE, 0.1), (LIKE_BOTH, 0.1), (FAIRLY_RECENT, 0.1), (RECENT, 0.03),
            (WITH_TODAYS, 0.05), (FROM_BEFORE, 0.05), (TO_AFTER, 0.05), (LINKS_BEFORE, 0.015), (LINKS_AFTER, 0.015),
        ):  # fmt: skip
            value += weight * table[row, column] * per[column]
        value += 0.02 * (row == pool.anchors[0] or row == pool.anchors[1])
        value *= 0.5 + nearness
        value += stickiness[0] * (row == pool.line[gap]) + stickiness[1] * (row == pool.line[gap + 1])
        if value > odds[-1]:
            at = n - 1
            while at and odds[at - 1] < value:
                rows[at], odds[at] = rows[at - 1], odds[at - 1]
                at -= 1
            rows[at], odds[at] = row, value
    return rows, odds


@njit(cache=True, fastmath=True)
def _describe(
    history: History, day: int, pool: _Pool, gap: int, minute: int, totals: np.ndarray, found: Evidence, at: int
) -> None:
    """Fill row `at` of the evidence. Small numbers are added to what becomes a logarithm."""
    table, line, before, after = pool.table, pool.line, pool.line[gap], pool.line[gap + 1]
    since, until = minute - pool.line_minute[gap], pool.line_minute[gap + 1] - minute
    span_m = table[after, BEFORE_M] if after >= 0 else 1e6
    per, asked, logged, plain = np.empty(N_TALLIES, np.float32), found.asked, found.logged, found.plain
    for column in range(N_TALLIES):
        per[column], asked[at, column] = 1 / (totals[column] + 0.3), totals[column] + 0.1
    for column, value in enumerate((since / 120 + 0.02, until / 120 + 0.02, span_m / 1000 + 0.02, len(line) / 6)):
        asked[at, N_TALLIES + column] = value

    grip = 0.8 if history.is_gps[day] else 0.3
    rows, odds = _shortlist(pool, gap, (grip * 45 / (45 + since), grip * 45 / (45 + until)), per, logged.shape[1])
    minutes_away = np.full(len(table), 2880.0)
    for index in range(1, len(line) - 1):
        minutes_away[line[index]] = min(minutes_away[line[index]], abs(pool.line_minute[index] - minute))
    period, slot = minute // PERIOD_MINUTES, history.date[day] * N_SLOTS + minute // SLOT_MINUTES
    for rank, row in enumerate(rows):
        if row < 0:
            break
        found.places[at, rank] = place = pool.places[row]
        before_m, after_m, others = np.float64(table[row, BEFORE_M]), np.float64(table[row, AFTER_M]), 0.0
        for part in range(N_PERIODS):
            others += history.n_by_period[place, part] - table[row, OWN + part]
        others_now = np.float64(history.n_by_period[place, period] - table[row, OWN + period])
        share = since / (since + until)
        # The distance to where a straight journey would be by now, from the triangle's three sides.
        astray_m = np.sqrt(max((1 - share) * before_m**2 + share * after_m**2 - share * (1 - share) * span_m**2, 0.0))
        for column, value in enumerate((
            odds[rank],
            before_m / 1000 + 0.02,
            after_m / 1000 + 0.02,
            astray_m / 1000 + 0.02,
            max(before_m + after_m - span_m, 0.0) / 1000 + 0.02,
            _apart_m(history, pool, row, pool.anchors[0]) / 1000 + 0.02,
            _apart_m(history, pool, row, pool.anchors[1]) / 1000 + 0.02,
            minutes_away[row] / 500 + 0.01,
            table[row, DAYS_AWAY] / 20.0,
            others + 0.3,
            (others_now + 0.5) / (others + 4) * N_PERIODS,
            _company(history, place, slot, history.person[day]) + 0.3,
            np.float64(table[row, AGE_LIFT]) ** 3,
            np.float64(table[row, GENDER_LIFT]) ** 3,
        )):  # fmt: skip
            logged[at, rank, column] = value
        for column in range(N_TALLIES):
            logged[at, rank, N_LOGGED - N_TALLIES + column] = table[row, column] + np.float32(0.05)
            plain[at, rank, column] = table[row, column] * per[column]
        for column, flag in enumerate((
            row == before,
            row == after,
            gap > 0 and row == line[gap - 1],
            gap + 2 < len(line) and row == line[gap + 2],
            row == pool.anchors[0],
            row == pool.anchors[1],
            table[row, VISITS] == 0,
        )):  # fmt: skip
            plain[at, rank, N_TALLIES + column] = flag


@njit(cache=True, inline="always")
def _company(history: History, place: int, slot: int, person: int) -> int:
    """How many visits other people made there within an hour of that very time, up to a few."""
    start, end = history.presence_starts[place], history.presence_starts[place + 1]
    at, n = start + np.searchsorted(history.presence_slot[start:end], slot - 2), 0
    while at < end and history.presence_slot[at] <= slot + 2 and n < 16:
        n += history.presence_person[at] != person
        at += 1
    return n
