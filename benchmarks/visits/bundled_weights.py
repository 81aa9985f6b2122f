"""Trains the bundled BERT4Traj on simulated towns, and copies it into the package.

python -m benchmarks.visits.bundled_weights WORK
"""

import argparse
from pathlib import Path

import pyarrow as pa

from benchmarks.visits.population import Population, Town
from benchmarks.visits.sets import visits_of
from worldtrace.model.checkpoint import CONFIG_NAME, WEIGHTS_NAME, Checkpoint
from worldtrace.model.stepper import Runtime
from worldtrace.model.visits.config import PRESETS
from worldtrace.model.visits.days import Days
from worldtrace.model.visits.inference import BUNDLED
from worldtrace.model.visits.training import finetune_visits

TOWNS = (
    {"sensor": "calls", "n_people": 250, "n_days": 10, "n_venues": 400, "records_a_day": 8},
    {"sensor": "calls", "n_people": 100, "n_days": 40, "n_venues": 3000, "records_a_day": 4, "side_m": 20_000},
    {"sensor": "calls", "n_people": 30, "n_days": 30, "n_venues": 5000, "records_a_day": 20, "curiosity": 0.8},
    {"sensor": "checkins", "n_people": 300, "n_days": 14, "n_venues": 1500, "curiosity": 0.8},
    {"sensor": "checkins", "n_people": 60, "n_days": 120, "n_venues": 8000, "side_m": 15_000},
    {"sensor": "phone", "n_people": 10, "n_days": 60, "n_venues": 80, "side_m": 2000},
    {"sensor": "phone", "n_people": 80, "n_days": 8, "n_venues": 500},
    {"sensor": "logger", "n_people": 150, "n_days": 10, "n_venues": 1000},
    {"sensor": "logger", "n_people": 40, "n_days": 50, "n_venues": 3000, "side_m": 25_000, "curiosity": 0.8},
)


def simulated_visits() -> pa.Table:
    """A third of the people give their age, gender and anchors, a third some of these, and a third nothing."""
    tables = []
    for number, settings in enumerate(TOWNS):
        centre = -6 + 0.6 * number, 40.0
        population = Population(Town(name=f"town{number}-", centre=centre, taste=0.4, seed=100 + number, **settings))
        facts = {}
        for index, (name, known) in enumerate(population.facts.items()):
            known = known | population.anchors[name]
            some = {"age": known["age"]} if index % 2 else {"gender": known["gender"]}
            facts[name] = (known, some, {})[index % 3]
        tables.append(visits_of(population.traces(), facts))
    return pa.concat_tables(tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the run")
    run, about = Checkpoint(parser.parse_args().work), {"data": {"source": "simulated towns"}}
    finetune_visits(
        Days(simulated_visits()), run, PRESETS["default"], runtime=Runtime(restart=True), about=about, steps=1800
    )
    for name in (CONFIG_NAME, WEIGHTS_NAME):
        Checkpoint(BUNDLED).write(name, Path(run.url, name).read_bytes())


if __name__ == "__main__":
    main()
