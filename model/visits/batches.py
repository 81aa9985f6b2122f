"""Questions and their evidence as tensors."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldtrace.model.visits.candidates import gather_evidence
from worldtrace.model.visits.days import N_AGES
from worldtrace.model.visits.history import History
from worldtrace.model.visits.questions import Questions
from worldtrace.model.visits.tallies import DATE, DEMOGRAPHICS
from worldtrace.pipelines.geo import east_north_m


class Batch(NamedTuple):
    """Visits seen and times asked are not padded: each is a row, and `*_day` says whose. In labels, 0 is unknown."""

    person: Tensor
    age_band: Tensor
    gender: Tensor
    day_type: Tensor
    weekday: Tensor
    is_gps: Tensor
    anchor_place: Tensor
    anchor_m: Tensor  # east and north of the origin
    seen_day: Tensor
    seen_minute: Tensor
    seen_place: Tensor
    seen_m: Tensor
    seen_features: Tensor
    asked_day: Tensor
    asked_minute: Tensor
    asked_features: Tensor
    candidates: Tensor
    logged: Tensor
    plain: Tensor
    answer: Tensor


def make_batch(
    history: History, questions: Questions, uses: np.ndarray, n_candidates: int, centre: list[float] | None
) -> Batch:
    """`uses` has a row of `CONTEXTS` for each day. With no centre, a day's origin is an anchor or its first visit."""
    days, seen, asked = questions
    evidence = gather_evidence(history, days, seen, asked, uses, n_candidates)
    anchors, person = evidence.anchors, history.person[days]
    origin = np.where(anchors[:, 0] < 0, np.append(seen.place, 0)[seen.starts[:-1]], anchors[:, 0])
    lon, lat = (history.lon[origin], history.lat[origin]) if centre is None else np.tile(centre, (len(days), 1)).T

    def offsets_m(day: np.ndarray, place: np.ndarray) -> np.ndarray:
        return np.stack(east_north_m(lon[day], lat[day], history.lon[place], history.lat[place]), -1, dtype=np.float32)

    age_band, gender = history.groups[person].T * uses[:, DEMOGRAPHICS]
    arrays = (
        person,
        age_band,
        np.maximum(gender - N_AGES + 1, 0),
        (history.day_type[days] + 1) * uses[:, DATE],
        (history.date[days].astype(np.int64) % 7 + 1) * uses[:, DATE],
        history.is_gps[days],
        anchors,
        offsets_m(np.arange(len(days))[:, None], anchors),
        seen.day,
        seen.minute,
        seen.place.astype(np.int64),
        offsets_m(seen.day, seen.place),
        evidence.seen,
        asked.day,
        asked.minute,
        *evidence[2:],
        asked.place.astype(np.int64),
    )
    return Batch(*map(torch.from_numpy, arrays))
