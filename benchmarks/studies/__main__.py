"""Trains and scores a small model for each of the paper's studies: `python -m benchmarks.studies`.

Run it again to carry on: finished models are kept, and one that was killed is resumed.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch

from benchmarks.studies import report, rivals
from benchmarks.studies.data import SETS, drawn, mix_lake, read_split, set_lake
from benchmarks.studies.runs import STUDIES, Run
from worldtrace.model import baselines
from worldtrace.model.checkpoint import Checkpoint
from worldtrace.model.config import TrainingConfig
from worldtrace.model.corpus import Corpus
from worldtrace.model.evaluation import Cases, Protocol, make_cases, tuned_kalman
from worldtrace.model.inference import Model
from worldtrace.model.network import UniTraj
from worldtrace.model.pretraining import fit
from worldtrace.model.stepper import Runtime
from worldtrace.pipelines import storage
from worldtrace.pipelines.hashing import content_id

TASKS = {
    "recovery": Protocol("recovery"),
    "gaps": Protocol("recovery", gaps=True),
    "prediction": Protocol("prediction", rolling=True),
}
_NETWORKS = {"unitraj": UniTraj, "transformer": rivals.Transformer, "gru": rivals.Recurrent}
_SCORED_FIXES = 40_000  # of each set


@cache
def cases_of(work: Path, name: str, task: str) -> Cases:
    return make_cases(drawn(read_split(set_lake(work, name), "test"), _SCORED_FIXES), TASKS[task])


def score_kalman(work: Path) -> dict:
    def mae_m(name: str, task: str) -> float:
        kalman = tuned_kalman(drawn(read_split(set_lake(work, name), "validation"), _SCORED_FIXES), TASKS[task])
        return cases_of(work, name, task).errors_of_baseline(partial(baselines.kalman, kalman)).mean()

    return {"mae_m": {task: {name: mae_m(name, task) for name in SETS} for task in TASKS}}


def train_and_score(work: Path, run: Run, steps: int, out: Path) -> dict:
    corpus, is_rival, started_s = Corpus(mix_lake(work, run.mix)), run.kind != "unitraj", time.process_time()
    torch.manual_seed(run.seed)
    network = _NETWORKS[run.kind](run.network)
    config = TrainingConfig(steps, run.batch_size, 4e-3, 0.05, validate_every=-(-steps // 6), patience=0, seed=run.seed)
    runtime = Runtime(bf16=False if is_rival else None)  # torch's own layers are slower in bf16 on a CPU
    loss = rivals.rival_loss if is_rival else None
    fit(network, run.sampling, config, None, corpus, runtime, out, {"kind": run.kind}, loss)
    Checkpoint(out).load_weights(network)
    cpu_s, model = time.process_time() - started_s, Model(network, run.sampling.max_visible)
    return {
        "mae_m": {task: {n: cases_of(work, n, task).errors_of_model(model).mean() for n in SETS} for task in TASKS},
        "weights": sum(weight.numel() for weight in network.parameters()),
        "fixes": int(corpus.n_observed.sum()),
        "cpu_s": cpu_s,
    }


def kept(path: Path, compute: Callable[[], dict]) -> dict:
    if not path.exists():
        storage.write_bytes(storage.normalize(path), json.dumps(compute()).encode())
    return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/studies"), help="for the lakes, runs and scores")
    parser.add_argument("--steps", type=int, default=1_200, help="for each model (default: %(default)s)")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=STUDIES, metavar="NAME")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="default: studies.png in --work")
    args = parser.parse_args()

    def result(run: Run) -> dict:
        folder = args.work / "runs" / content_id(repr(run), str(args.steps))
        return kept(folder / "scores.json", partial(train_and_score, args.work, run, args.steps, folder))

    results = {study: {label: result(run) for label, run in STUDIES[study].items()} for study in args.studies}
    kalman = kept(args.work / "kalman.json", partial(score_kalman, args.work))
    print(report.table(results, kalman))
    report.plot(results, kalman, args.plot or args.work / "studies.png")


if __name__ == "__main__":
    main()
