"""Hides visits, and scores BERT4Traj and the baselines on the same ones."""

from collections.abc import Collection

import numpy as np
from tqdm import tqdm

from worldtrace.model.scores import Scores, with_interval
from worldtrace.model.visits.baselines import RULES, tuned_rule
from worldtrace.model.visits.config import BASELINES, CONTEXTS
from worldtrace.model.visits.days import Days
from worldtrace.model.visits.history import history_of
from worldtrace.model.visits.inference import KIND, Answers, VisitModel
from worldtrace.model.visits.questions import Questions, held_out_questions
from worldtrace.model.visits.recurrent import trained_recurrent
from worldtrace.schemas.errors import UserError

_N_PLACES, _TUNING_VISITS, _FEW_PEOPLE = 5, 2000, 10


def evaluate_visits(
    model: VisitModel,
    days: Days,
    split: str = "test",
    baselines: Collection[str] = BASELINES,
    ablation: bool = False,
    max_visits: int = 20_000,
    seed: int = 0,
) -> tuple[Scores, str]:
    """The scores, and a line on what was scored. Every method knows the training days, less what is hidden."""
    questions = held_out_questions(days, split, max_visits, seed)
    if not len(questions.days):
        hint = "" if split == "all" else ": try --split all"
        raise UserError(f"no day of the split `{split}` has visits in two slots, one to hide and one to see{hint}")
    history = history_of(days, "train", questions)
    validation = held_out_questions(days, "validation", _TUNING_VISITS, seed + 1)

    model.meet(days)
    answers = model.answer(history, questions, _N_PLACES)
    places = {KIND: answers.places}
    for name in tqdm(baselines, desc="baselines", disable=None, leave=False):
        if name in RULES:
            places[name] = tuned_rule(name, history, validation, questions, _N_PLACES)
        elif len(history.known.place):
            trained = trained_recurrent(name, days, history, validation, str(model.network.calibration.device))
            places[name] = trained.answer(history, questions, _N_PLACES).places
    for name in CONTEXTS if ablation else ():
        lacking = model._replace(without=(*model.without, name))
        places[f"{KIND}_without_{name}"] = lacking.answer(history, questions, _N_PLACES).places

    truth, differs, day = questions.asked.place, differs_from_neighbours(questions), questions.days[questions.asked.day]
    n_people = len(np.unique(days.person[day]))
    groups = days.person[day] if n_people >= _FEW_PEOPLE else day
    scores = {name: _scores(found == truth[:, None], differs, groups) for name, found in places.items()}
    return scores, (
        f"{len(truth):,} hidden visits, of which {differs.sum():,} differ from both neighbours, "
        f"on {len(np.unique(day)):,} days of {n_people:,} people; "
        f"the probabilities are off by {calibration_error(answers, truth):.3f} on average"
    )


def differs_from_neighbours(questions: Questions) -> np.ndarray:
    """Whether a hidden visit is at neither the place seen last before it that day, nor the first seen after it."""
    _, seen, asked = questions
    after = np.searchsorted(seen.day * 1440 + seen.minute, asked.day * 1440 + asked.minute)
    day, place = np.append(seen.day, -1), np.append(seen.place, -1)
    return ~np.any([(day[at] == asked.day) & (place[at] == asked.place) for at in (after - 1, after)], axis=0)


def calibration_error(answers: Answers, truth: np.ndarray) -> float:
    """The mean gap between the first place's probability and how often it is right, over ten bands of probability."""
    claimed, is_right = answers.probabilities[:, 0], answers.places[:, 0] == truth
    return float(np.abs(np.bincount(np.minimum(claimed * 10, 9).astype(int), claimed - is_right)).sum() / len(truth))


def _scores(is_right: np.ndarray, differs: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    within = {name: is_right[:, :n].max(1) for name, n in (("accuracy", 1), ("top3", 3), ("top5", 5))}
    scores = with_interval("accuracy", within["accuracy"].astype(float), groups)
    scores |= {name: float(hits.mean()) for name, hits in within.items()}
    return scores | {f"differing_{name}": float(hits[differs].mean()) for name, hits in within.items() if differs.any()}
