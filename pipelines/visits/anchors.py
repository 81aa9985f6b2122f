"""A person's primary and secondary anchors: where they spend their nights, and their working hours."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from worldtrace.pipelines.geo import distance_m

SAME_PLACE_M = 75.0  # a known anchor is a place this near; any point of a 100 m cell is as near to its centre
_APART_M = 200.0
_OTHER_HOURS = 0.1


@register_jitable
def anchor_weights(slot: Any, is_weekday: Any) -> tuple[Any, Any]:
    """What a visit in a half-hour slot says for each anchor: most from 20:00 to 08:00, and on weekdays from 9 to 17."""
    return _OTHER_HOURS + ((slot < 16) | (slot >= 40)), _OTHER_HOURS + ((slot >= 18) & (slot < 34) & is_weekday)


@register_jitable
def best_place(weights: np.ndarray, lon: np.ndarray, lat: np.ndarray, other_lon: float, other_lat: float) -> int:
    """The weightiest place that is not next to the other anchor, which may be NaN; -1 if there is none."""
    best, most = -1, 0.0
    for place in range(len(weights)):
        if weights[place] > most and not distance_m(lon[place], lat[place], other_lon, other_lat) < _APART_M:
            best, most = place, weights[place]
    return best
