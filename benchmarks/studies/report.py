"""The studies' scores as a table and a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

Results = dict[str, dict[str, dict]]  # study, variant, what was measured


def gain_pct(result: dict, kalman: dict, task: str) -> float:
    """How far the MAE is below the tuned Kalman smoother's, as a mean over the sets."""
    return 100 * np.mean([1 - mae_m / kalman["mae_m"][task][name] for name, mae_m in result["mae_m"][task].items()])


def table(results: Results, kalman: dict) -> str:
    """Recovery MAE in metres on each set, then the gain in each task."""
    tasks, sets = list(kalman["mae_m"]), list(kalman["mae_m"]["recovery"])
    rows = [["Study", "Variant", *sets, *(f"{task}, %" for task in tasks)], ["---"] * 2 + ["--:"] * len(sets + tasks)]
    for study, variants in ({"": {"Kalman": kalman}} | results).items():
        for index, (label, result) in enumerate(variants.items()):
            errors = [f"{result['mae_m']['recovery'][name]:.2f}" for name in sets]
            gains = [f"{gain_pct(result, kalman, task):.1f}" for task in tasks]
            rows.append(["" if index else study, label, *errors, *gains])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot(results: Results, kalman: dict, path: Path) -> None:
    n_columns = min(len(results), 3)
    n_rows = -(-len(results) // n_columns)
    figure = Figure((4.2 * n_columns, 2.9 * n_rows + 0.4), layout="constrained")
    for number, (study, variants) in enumerate(results.items(), 1):
        axes = figure.add_subplot(n_rows, n_columns, number, title=study)
        is_series = next(iter(variants))[0].isdigit()
        for task, marker in zip(kalman["mae_m"], "os^", strict=True):
            gains = [gain_pct(result, kalman, task) for result in variants.values()]
            labels = [label.replace(" ", "\n") for label in variants]
            axes.plot(labels, gains, marker + "-" * is_series, label=task)
        axes.axhline(0, color="0.5", linewidth=0.8)
        axes.margins(x=0.15)
        axes.grid(axis="y", color="0.92")
    figure.supylabel("MAE below the tuned Kalman smoother's, % (mean of the sets)", fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)
