"""Scores with intervals, and how `evaluate` prints them. Nothing here is particular to a task."""

import json
from collections.abc import Callable

import numpy as np

Scores = dict[str, dict[str, float]]  # method, metric, value
_RESAMPLES = 1000


def resampled_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean of `values` in each of many bootstrap draws of whole groups. The same groups give the same draws."""
    _, members = np.unique(groups, return_inverse=True)
    sums, counts = np.bincount(members, values), np.bincount(members)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    return np.array([sums[draw].sum() / counts[draw].sum() for draw in draws])


def with_interval(
    name: str, values: np.ndarray, groups: np.ndarray, finish: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> dict[str, float]:
    """`finish` of the mean, as `name`, with its 95 % interval as `name_low` and `name_high`."""
    low, high = finish(np.quantile(resampled_means(values, groups), [0.025, 0.975]))
    return {name: float(finish(values.mean())), f"{name}_low": float(low), f"{name}_high": float(high)}


def format_scores(scores: Scores, form: str, decimals: int = 2) -> str:
    """As `json`, or as a `table` with a row for each method."""
    if form == "json":
        return json.dumps(scores, indent=2)
    metrics = [name for name in next(iter(scores.values())) if not name.endswith(("_low", "_high"))]

    def cell(values: dict[str, float], name: str) -> str:
        interval = f" ({values[f'{name}_low']:.2f} to {values[f'{name}_high']:.2f})" if f"{name}_low" in values else ""
        return f"{values[name]:.{decimals}f}{interval}"

    rows = [["method", *metrics], *([name, *(cell(row, m) for m in metrics)] for name, row in scores.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
