"""BERT4Traj against the baselines, on the test days of four real sets and of a simulated town.

python -m benchmarks.visits.accuracy WORK [SET...]
"""

import argparse
import json
import time
from pathlib import Path

import torch

from benchmarks.visits.population import Population, Town
from benchmarks.visits.sets import REAL_SETS, real_visits
from worldtrace.model.checkpoint import Checkpoint
from worldtrace.model.scores import Scores, format_scores
from worldtrace.model.stepper import Runtime
from worldtrace.model.visits.config import PRESETS
from worldtrace.model.visits.days import Days
from worldtrace.model.visits.evaluation import evaluate_visits
from worldtrace.model.visits.inference import VisitModel, load_visit_model
from worldtrace.model.visits.training import finetune_visits

SIMULATED = Town(n_people=5000, n_days=2, n_venues=150, sensor="checkins", curiosity=0.9, seed=7)


def trained(days: Days, folder: Path, preset: str = "default", without: tuple[str, ...] = ()) -> VisitModel:
    """As `finetune visits` does it."""
    started_s, parent = time.process_time(), load_visit_model() if preset == "default" else None
    finetune_visits(days, Checkpoint(folder), PRESETS[preset], without, parent, runtime=Runtime(restart=True))
    print(f"{folder.name}: trained in {time.process_time() - started_s:.0f} CPU seconds", flush=True)
    return load_visit_model(folder)


def alone(model: VisitModel, days: Days) -> dict[str, float]:
    scores, note = evaluate_visits(model, days, baselines=())
    print(note)
    return scores["bert4traj"]


def real_scores(name: str, work: Path) -> Scores:
    days = Days(real_visits(name, work))
    scores, note = evaluate_visits(trained(days, work / name), days, ablation=True)
    print(note, flush=True)
    paper = trained(days, work / f"{name}-paper", "paper")
    return scores | {"paper_preset": alone(paper, days), "bundled": alone(load_visit_model(), days)}


def simulated_scores(work: Path) -> Scores:
    """Age and gender steer where these people go, and two days are too few for their own history to show it."""
    days = Days(Population(SIMULATED).visits())
    runs = {"bert4traj": (), "trained_without_demographics": ("demographics",)}
    return {name: alone(trained(days, work / name, without=without), days) for name, without in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the days, the checkpoints and the scores")
    parser.add_argument("sets", nargs="*", default=[*REAL_SETS, "simulated"])
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    for name in args.sets:
        scores = simulated_scores(args.work) if name == "simulated" else real_scores(name, args.work)
        (args.work / f"{name}.json").write_text(json.dumps(scores))
        print(name, format_scores(scores, "table", 3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
