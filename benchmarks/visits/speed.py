"""Person-days filled in a second of CPU time on one thread, from the `visits` rows to a Parquet file.

python -m benchmarks.visits.speed WORK
"""

import argparse
import io
import time
from pathlib import Path

import torch

from benchmarks.visits.sets import REAL_SETS, real_visits
from worldtrace.model.visits.inference import load_visit_model
from worldtrace.model.visits.reconstruction import Reconstruction, Request
from worldtrace.pipelines.visits.outputs import write_parquet

_MOST_PEOPLE = 110


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the days")
    work, model = parser.parse_args().work, load_visit_model(device="cpu")
    work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    for name in REAL_SETS:
        visits = real_visits(name, work)
        people = visits["person_id"].unique().to_pylist()[:_MOST_PEOPLE]
        next(Reconstruction(model, visits.slice(0, 5), Request()).rows())  # loads the kernels
        started_s, filled = time.process_time(), Reconstruction(model, visits, Request(people))
        write_parquet(filled.rows(), io.BytesIO())
        print(
            f"{name}: {len(filled.days):,} days, {len(filled.days) / (time.process_time() - started_s):,.0f} a second"
        )


if __name__ == "__main__":
    main()
