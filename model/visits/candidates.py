"""For each time asked, the places worth scoring and the evidence for each."""

from typing import NamedTuple

import numpy as np
from numba import njit

from worldtrace.model.visits import tallies as t
from worldtrace.model.visits.days import SLOT_MINUTES, Sightings
from worldtrace.model.visits.history import N_PERIODS, PERIOD_MINUTES, History
from worldtrace.model.visits.tallies import N_TALLIES, Pool, apart_m, plain_kernel
from worldtrace.schemas.visits import N_SLOTS

N_LOGGED, N_PLAIN, N_ASKED, N_SEEN = N_TALLIES + 15, N_TALLIES + 8, N_TALLIES + 4, 3
_MIX = (  # the tallies whose shares make the rule of thumb, with their weights
    *((column, 0.1) for column in (t.AT_SLOT, t.AT_HOURS, t.SAME_TYPE, t.LIKE_BOTH, t.FAIRLY_RECENT)),
    *((column, 0.05) for column in (t.WITH_TODAYS, t.SINCE_BEFORE, t.UNTIL_AFTER)),
    *((column, 0.02) for column in (t.RECENT, t.LINKS_BEFORE, t.LINKS_AFTER)),
)
_MIXED, _MIX_WEIGHTS = (np.array(values) for values in zip(*_MIX, strict=True))


class Evidence(NamedTuple):
    anchors: np.ndarray  # two places for each day, or -1
    seen: np.ndarray  # for each visit seen: whether it is at either anchor, and its share of the person's visits
    asked: np.ndarray  # for each time asked: logarithms of the tallies' totals and of the gap's size
    places: np.ndarray  # for each time asked, its candidates; -1 where there are too few
    logged: np.ndarray  # for each candidate: logarithms, the first being that of its odds by the rule of thumb
    plain: np.ndarray  # and shares and flags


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
    totals, per, odds = (
        np.zeros(N_TALLIES, np.float32),
        np.zeros(N_TALLIES, np.float32),
        np.empty(found.places.shape[1]),
    )
    for index, day in enumerate(days):
        first, last = seen.starts[index], seen.starts[index + 1]
        pool = t.make_pool(history, day, seen.minute[first:last], seen.place[first:last], uses[index], row_after)
        t.add_up(pool.table, totals, np.int64(t.VISITS), np.int64(t.FROM_BEFORE))
        for side in range(2):
            found.anchors[index, side] = pool.places[pool.anchors[side]] if pool.anchors[side] >= 0 else -1
        for at in range(first, last):
            row = pool.line[at - first + 1]
            found.seen[at, 0], found.seen[at, 1] = row == pool.anchors[0], row == pool.anchors[1]
            found.seen[at, 2] = np.sqrt(pool.table[row, t.VISITS] / (totals[t.VISITS] + 1))
        gap = -1
        for at in range(asked_starts[index], asked_starts[index + 1] if len(odds) else 0):
            minute = np.int64(asked_minute[at])
            if gap < 0 or pool.line_minute[gap + 1] <= minute:
                while pool.line_minute[gap + 1] <= minute:
                    gap += 1
                t.tally_gap(history, history.person[day], pool, gap, row_after)
                t.add_up(pool.table, totals, np.int64(t.FROM_BEFORE), np.int64(t.AT_MINUTE))
            t.tally_time(pool, minute, 0.3 if history.is_gps[day] else 0.65)
            t.add_up(pool.table, totals, np.int64(t.AT_MINUTE), np.int64(N_TALLIES))
            for column in range(N_TALLIES):
                per[column], found.asked[at, column] = 1 / (totals[column] + 0.3), totals[column] + 0.1
            _shortlist(pool, gap, minute, 0.8 if history.is_gps[day] else 0.3, per, found.places[at], odds)
            _describe(history, day, pool, gap, minute, per, odds, found, at)
        for place in pool.places:
            row_after[place] = 0


@plain_kernel
def _shortlist(
    pool: Pool, gap: int, minute: int, grip: float, per: np.ndarray, rows: np.ndarray, odds: np.ndarray
) -> None:
    """The rows that a rule of thumb favours, the best first, and its odds for them. `per` is one over each total."""
    table = pool.table
    for rank in range(len(odds)):
        odds[rank] = 0
    for row in range(len(table)):
        if not table[row, t.PULL]:
            continue
        nearness = 300 / (300 + min(table[row, t.BEFORE_M], table[row, t.AFTER_M]))
        value = 1e-3 * table[row, t.PULL] * (nearness + 0.02) + 0.03 * min(table[row, t.TODAY], 1)
        for at in range(len(_MIXED)):
            value += _MIX_WEIGHTS[at] * table[row, _MIXED[at]] * per[_MIXED[at]]
        value = (value + 0.02 * (row == pool.anchors[0] or row == pool.anchors[1])) * (0.5 + nearness)
        for end in range(gap, gap + 2):
            if row == pool.line[end]:
                value += grip * 45 / (45 + abs(pool.line_minute[end] - minute))
        if value > odds[-1]:
            rank = len(odds) - 1
            while rank and odds[rank - 1] < value:
                rows[rank], odds[rank] = rows[rank - 1], odds[rank - 1]
                rank -= 1
            rows[rank], odds[rank] = row, value


@plain_kernel
def _describe(
    history: History,
    day: int,
    pool: Pool,
    gap: int,
    minute: int,
    per: np.ndarray,
    odds: np.ndarray,
    found: Evidence,
    at: int,
) -> None:
    """Fill row `at` of the evidence, and turn its shortlist into places. What becomes a logarithm is kept above 0."""
    table, line, before, after = pool.table, pool.line, pool.line[gap], pool.line[gap + 1]
    since, until = minute - pool.line_minute[gap], pool.line_minute[gap + 1] - minute
    span_m, share = table[after, t.BEFORE_M] if after >= 0 else t.FAR_M, since / (since + until)
    for column, value in enumerate((since / 120 + 0.02, until / 120 + 0.02, span_m / 1000 + 0.02, len(line) / 6)):
        found.asked[at, N_TALLIES + column] = value
    period, slot = minute // PERIOD_MINUTES, history.date[day] * N_SLOTS + minute // SLOT_MINUTES
    for rank in range(len(odds)):
        row = found.places[at, rank]
        if row < 0:
            break
        found.places[at, rank] = place = pool.places[row]
        tally, logged, plain = table[row], found.logged[at, rank], found.plain[at, rank]
        before_m, after_m, others, minutes_away = (
            np.float64(tally[t.BEFORE_M]),
            np.float64(tally[t.AFTER_M]),
            0.0,
            2880.0,
        )
        for part in range(N_PERIODS):
            others += history.n_by_period[place, part] - tally[t.OWN + part]
        for index in range(1, len(line) - 1 if tally[t.TODAY] else 0):
            if line[index] == row:
                minutes_away = min(minutes_away, abs(pool.line_minute[index] - minute))
        # The distance to where a straight journey would be by now, from the triangle's three sides.
        astray_m = np.sqrt(max((1 - share) * before_m**2 + share * after_m**2 - share * (1 - share) * span_m**2, 0.0))
        logged[0] = odds[rank]
        logged[1] = before_m / 1000 + 0.02
        logged[2] = after_m / 1000 + 0.02
        logged[3] = astray_m / 1000 + 0.02
        logged[4] = max(before_m + after_m - span_m, 0.0) / 1000 + 0.02
        logged[5] = apart_m(pool.xyz_m, row, pool.anchors[0]) / 1000 + 0.02
        logged[6] = apart_m(pool.xyz_m, row, pool.anchors[1]) / 1000 + 0.02
        logged[7] = minutes_away / 500 + 0.01
        logged[8] = tally[t.DAYS_SINCE] / 20
        logged[9] = tally[t.DAYS_UNTIL] / 20
        logged[10] = others + 0.3
        logged[11] = (history.n_by_period[place, period] - tally[t.OWN + period] + 0.5) / (others + 4) * N_PERIODS
        logged[12] = (_company(history, place, slot, history.person[day]) if others else 0) + 0.3
        logged[13] = tally[t.AGE_LIFT] ** 3
        logged[14] = tally[t.GENDER_LIFT] ** 3
        for column in range(N_TALLIES):
            logged[N_LOGGED - N_TALLIES + column] = tally[column] + np.float32(0.05)
            plain[column] = tally[column] * per[column]
        plain[N_TALLIES] = row == before
        plain[N_TALLIES + 1] = row == after
        plain[N_TALLIES + 2] = gap > 0 and row == line[gap - 1]
        plain[N_TALLIES + 3] = gap + 2 < len(line) and row == line[gap + 2]
        plain[N_TALLIES + 4] = row == pool.anchors[0]
        plain[N_TALLIES + 5] = row == pool.anchors[1]
        plain[N_TALLIES + 6] = tally[t.VISITS] == 0
        plain[N_TALLIES + 7] = row == before and row == after


@plain_kernel
def _company(history: History, place: int, slot: int, person: int) -> int:
    """How many visits other people made there within an hour of that very time, up to a few."""
    at, end = history.presence_starts[place], history.presence_starts[place + 1]
    beyond, n = end, 0
    while at < beyond:
        middle = (at + beyond) // 2
        at, beyond = (middle + 1, beyond) if history.presence_slot[middle] < slot - 2 else (at, middle)
    while at < end and history.presence_slot[at] <= slot + 2 and n < 16:
        n += history.presence_person[at] != person
        at += 1
    return n
