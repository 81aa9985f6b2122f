"""The classical methods. Each knows the person's history and the visits seen today, and is tuned on validation days."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from worldtrace.model.visits.history import History
from worldtrace.model.visits.questions import Questions
from worldtrace.pipelines.geo import distance_m

_DAY_MINUTES = 1440


class Case(NamedTuple):
    """One day. The person's known visits are in order of time, and name their places by index into `places`."""

    history: History
    places: np.ndarray
    place: np.ndarray
    time: np.ndarray  # minutes from the start of the day
    is_same_type: np.ndarray
    asked: np.ndarray  # minutes

    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The places before and after each time asked; the nearest one where there is none."""
        after = np.searchsorted(self.time, self.asked)
        return self.place[np.maximum(after - 1, 0)], self.place[np.minimum(after, len(self.time) - 1)]

    def clock_gaps(self) -> np.ndarray:
        gaps = np.abs(self.time % _DAY_MINUTES - self.asked[:, None])
        return np.minimum(gaps, _DAY_MINUTES - gaps)

    def votes(self, weights: np.ndarray) -> np.ndarray:
        """From a weight for each time asked and known visit, a sum for each place. Ties go to the most visited."""
        cells = np.arange(len(self.asked))[:, None] * len(self.places) + self.place
        sums = np.bincount(cells.ravel(), weights.ravel() + 1e-9, len(self.asked) * len(self.places))
        return sums.reshape(len(self.asked), -1)


def usual_place(case: Case, bandwidth_minutes: float, other_type_weight: float) -> np.ndarray:
    return case.votes(
        np.exp(-case.clock_gaps() / bandwidth_minutes) * np.where(case.is_same_type, 1, other_type_weight)
    )


def nearest_in_time(case: Case, head_start_minutes: float) -> np.ndarray:
    """The visit before may have a head start, as people stay for a while where they were seen."""
    gaps = case.time - case.asked[:, None]
    scores = np.full((len(case.asked), len(case.places)), -np.inf)
    np.maximum.at(scores.T, case.place, np.where(gaps < 0, gaps + head_start_minutes, -gaps).T)
    return scores


def markov_chain(case: Case, smoothing: float, hindsight: float) -> np.ndarray:
    """The person's first-order chain, from the place before and to the one after. It backs off to everyone's."""
    history, n_places = case.history, len(case.places)
    counts = np.bincount(case.place, minlength=n_places)
    shares, rows = counts / counts.sum(), []
    for before, after in zip(*case.neighbours(), strict=True):
        start, end = history.link_starts[case.places[before] : case.places[before] + 2]
        linked = history.links[start:end, 0]
        at = np.minimum(np.searchsorted(case.places, linked), n_places - 1)
        crowd = np.bincount(at, case.places[at] == linked, n_places) / (len(linked) + 10)
        leaving = np.bincount(case.place[1:][case.place[:-1] == before], minlength=n_places)
        arriving = np.bincount(case.place[:-1][case.place[1:] == after], minlength=n_places)
        onward = (arriving + smoothing * shares[after]) / (counts + smoothing)
        rows.append((leaving + smoothing * (0.8 * shares + 0.2 * crowd)) * onward**hindsight)
    return np.array(rows)


def nearest_neighbours(case: Case, k: int, space_weight: float) -> np.ndarray:
    """A vote of the k known visits most alike in time of day, day type, and where the person was before and after."""
    lon, lat = case.history.lon[case.places], case.history.lat[case.places]
    distances = case.clock_gaps() / 60 + ~case.is_same_type
    around = np.append(case.place[0], case.place[:-1]), np.append(case.place[1:], case.place[-1])
    for own, theirs in zip(case.neighbours(), around, strict=True):
        distances += space_weight * np.log1p(distance_m(lon[own, None], lat[own, None], lon, lat) / 100)[:, theirs]
    kth = min(k, len(case.place)) - 1
    return case.votes((distances <= np.partition(distances, kth)[:, kth, None]) / (1 + distances))


# Each with the values to try for its parameters. The first ones serve when there is no validation day.
RULES: dict[str, tuple[Callable[..., np.ndarray], tuple[tuple[float, ...], ...]]] = {
    "usual_place": (usual_place, ((60, 15, 30, 120, 360), (0.3, 1))),
    "nearest_in_time": (nearest_in_time, ((0, -15, 15, 60),)),
    "markov": (markov_chain, ((5, 1, 25), (1, 0.5, 0))),
    "knn": (nearest_neighbours, ((20, 5, 60), (1, 0.3, 3))),
}


def tuned_rule(name: str, history: History, validation: Questions, questions: Questions, n_places: int) -> np.ndarray:
    """The best places for each time asked, with the parameters that are most often right on `validation`."""
    rule, grid = RULES[name]
    settings = list(product(*grid))
    n_right = (_best_places(rule, settings, history, validation, 1)[..., 0] == validation.asked.place).sum(1)
    return _best_places(rule, [settings[n_right.argmax()]], history, questions, n_places)[0]


def _best_places(rule: Callable, settings: list, history: History, questions: Questions, n_places: int) -> np.ndarray:
    starts = questions.asked.starts
    best = np.full((len(settings), starts[-1], n_places), -1)
    for index in range(len(questions.days)):
        case = _case(history, questions, index)
        for number, values in enumerate(settings):
            order = np.argsort(-rule(case, *values), axis=1, kind="stable")[:, :n_places]
            best[number, starts[index] : starts[index + 1], : order.shape[1]] = case.places[order]
    return best


def _case(history: History, questions: Questions, index: int) -> Case:
    day = questions.days[index]
    others = np.arange(*history.person_starts[history.person[day] : history.person[day] + 2])
    others = others[others != day]
    known, (_, seen, asked) = history.known.take(others), questions.take(np.array([index]))
    days = np.append(others.repeat(known.counts), np.full(len(seen.place), day))
    time = (history.date[days] - history.date[day]) * _DAY_MINUTES + np.append(known.minute, seen.minute)
    order = np.argsort(time)
    places, place = np.unique(np.append(known.place, seen.place)[order], return_inverse=True)
    is_same_type = (history.day_type[days[order]] == 0) == (history.day_type[day] == 0)
    return Case(history, places, place, time[order], is_same_type, asked.minute)
