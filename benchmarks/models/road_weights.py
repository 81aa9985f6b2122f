"""Makes the weights of road-aware recovery again: `python -m benchmarks.models.road_weights`."""

import argparse
import itertools
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import DATA
from benchmarks.models.drives import simulated
from benchmarks.models.mapped import network_of, read_mapped
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.model.config import TrainingConfig
from worldtrace.model.evaluation import Protocol, make_cases
from worldtrace.model.inference import Model, load_model
from worldtrace.model.road_recovery.gaps import Gaps
from worldtrace.model.road_recovery.locate import BUNDLED_ROAD_NET, ask
from worldtrace.model.road_recovery.network import KIND, RoadNet, road_loss
from worldtrace.model.road_recovery.routes import Routes
from worldtrace.model.stepper import Runtime
from worldtrace.model.tracks import Tracks, offsets_of
from worldtrace.model.training import Task, train
from worldtrace.pipelines.arrays import ranges
from worldtrace.pipelines.matching.network import RoadNetwork

WIDTH = 48
CONFIG = TrainingConfig(
    steps=2_000, batch_size=256, learning_rate=3e-3, weight_decay=0.1, validate_every=250, patience=0
)
# The interval to thin to, whether to cut gaps of 30 to 60 s, how many times, and the share of hidden fixes to keep.
_DENSE = (
    (0, True, 24, 0.12),
    (3, True, 12, 0.3),
    (8, True, 3, 0.7),
    (3, False, 1, 0.6),
    (8, False, 1, 1),
    (15, False, 4, 1),
    (30, False, 4, 1),
    (60, False, 4, 1),
)
_SOME = ((0, True, 2, 0.2), (3, False, 1, 0.2), (15, False, 1, 1))
_SPARSE = ((0, False, 3, 1), (30, False, 1, 1))
PLANS = {"kubicka": _DENSE, "chicago": _SOME, "porto": _SPARSE, "porto-raw": _SPARSE}
SIMULATED = {"newport_wales.osm.pbf": 100, "porto_alegre_brazil.osm.pbf": 100, "liechtenstein.osm.pbf": 50}
_N_GAP_FIELDS = Gaps._fields.index("gap")


def examples(model: Model, roads: RoadNetwork, tracks: Tracks, plan: tuple, rng: np.random.Generator) -> Iterator[Gaps]:
    for interval_s, has_gaps, n_repeats, kept_share in plan:
        for _ in range(n_repeats):
            late = tracks.where(tracks.seconds >= rng.uniform(0, interval_s + 20 * has_gaps))  # other fixes each time
            late = late._replace(seconds=late.seconds * np.exp(rng.uniform(-0.2, 0.2)))  # and another driver
            cases = make_cases(late, Protocol("recovery", interval_s, has_gaps, seed=int(rng.integers(1 << 30))))
            if not len(cases.source):
                continue
            hidden, routes = (
                cases.hidden.where(rng.random(len(cases.hidden.lon)) < kept_share),
                Routes(roads, cases.visible),
            )
            for indices, before, gaps in ask(model, routes, hidden.seconds, hidden.offsets):
                place = routes.to_plane(hidden.lon[indices], hidden.lat[indices], routes.owners[before])
                yield gaps._replace(
                    target=torch.view_as_real(torch.from_numpy(place - routes.fix_place[before])).float()
                )


def joined(parts: list[Gaps]) -> Gaps:
    starts = offsets_of([len(part.line) for part in parts])
    parts = [part._replace(gap=part.gap + int(start)) for part, start in zip(parts, starts, strict=False)]
    return Gaps(*map(torch.cat, zip(*parts, strict=True)))


def real_examples(model: Model, name: str, split: str) -> Gaps:
    mapped, rng = read_mapped(name, split), np.random.default_rng(0)
    parts = (examples(model, roads, mapped.tracks.take(own), PLANS[name], rng) for roads, own in mapped.by_map())
    return joined(list(itertools.chain.from_iterable(parts)))


def simulated_examples(model: Model, name: str) -> Gaps:
    path = DATA / "roads" / name
    tracks = Tracks.of(simulated(path, SIMULATED[name], 640, seed=1))
    return joined(list(examples(model, network_of(path), tracks, _SOME, np.random.default_rng(0))))


def taken(gaps: Gaps, chosen: np.ndarray) -> Gaps:
    starts, ends = (np.searchsorted(gaps.gap.numpy(), chosen, side) for side in ("left", "right"))
    times = torch.from_numpy(ranges(starts, ends - starts))
    gap = torch.from_numpy(np.repeat(np.arange(len(chosen)), ends - starts))
    by_gap, by_time = gaps[:_N_GAP_FIELDS], gaps[_N_GAP_FIELDS + 1 :]
    return Gaps(*(field[chosen] for field in by_gap), gap, *(field[times] for field in by_time))


def fit(network: RoadNet, training: Gaps, validation: list[Gaps], config: TrainingConfig, run: Path) -> None:
    def batch(number: int) -> Gaps:
        return taken(training, np.random.default_rng(number).integers(len(training.line), size=config.batch_size))

    def stream(start: tuple[int] | None) -> Iterator[tuple[tuple[int], Callable[[], Gaps]]]:
        return (((number + 1,), partial(batch, number)) for number in itertools.count(start[0] if start else 0))

    about = {"kind": KIND, "network": {"width": WIDTH}, "data": "Kubicka, Chicago, Porto and simulated drives"}
    train(
        Task(network, road_loss, stream, validation, about), config, Runtime(bf16=False, restart=True), Checkpoint(run)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/road-weights"), help="for the run")
    parser.add_argument("--out", type=Path, default=BUNDLED_ROAD_NET)
    args = parser.parse_args()
    model = load_model()
    training = [real_examples(model, name, "train") for name in PLANS]
    training += [simulated_examples(model, name) for name in SIMULATED]
    validation = [real_examples(model, name, "validation") for name in ("kubicka", "porto")]
    torch.manual_seed(0)
    fit(RoadNet(WIDTH), joined(training), validation, CONFIG, args.work)
    Checkpoint(args.out).write_config(Checkpoint(args.work).read_config(KIND))
    shutil.copy(args.work / WEIGHTS_NAME, args.out)


if __name__ == "__main__":
    main()
