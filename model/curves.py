"""A run's losses, as a table and a picture."""

import io
from typing import Any

import pyarrow as pa
import pyarrow.csv

from worldtrace.model.checkpoint import Checkpoint

CURVE_NAMES = TABLE_NAME, PICTURE_NAME = "losses.csv", "losses.svg"


def write_curves(out: Checkpoint, history: list[dict[str, Any]], draw: bool) -> None:
    table, text = pa.Table.from_pylist(history), io.BytesIO()
    pyarrow.csv.write_csv(table, text)
    out.write(TABLE_NAME, text.getvalue())
    if draw:
        out.write(PICTURE_NAME, _picture(table))


def _picture(table: pa.Table) -> bytes:
    from matplotlib.figure import Figure

    figure, picture = Figure((6, 3.5), layout="constrained"), io.BytesIO()
    axes = figure.add_subplot(xlabel="step", ylabel="loss", yscale="log")
    for name in ("train", "validation"):
        if not table[f"{name}_loss"].null_count:
            axes.plot(table["step"], table[f"{name}_loss"], ".-", label=name)
    axes.legend(frameon=False)
    figure.savefig(picture, format="svg")
    return picture.getvalue()
