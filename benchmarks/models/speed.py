"""The loader, training and inference on simulated drives: `python -m benchmarks.models.speed`.

Rates are per CPU second on one thread.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.models.drives import append_to_lake, simulated
from worldtrace.model.batches import Batch
from worldtrace.model.config import PRESETS
from worldtrace.model.corpus import Corpus
from worldtrace.model.inference import load_model
from worldtrace.model.loader import SampleStream
from worldtrace.model.network import UniTraj, reconstruction_loss
from worldtrace.model.prefetch import prefetched
from worldtrace.model.stepper import Runtime, Stepper
from worldtrace.pipelines.simulation.town import write_town

N_TRAJECTORIES = 12_000
PAPER = PRESETS["paper"]
_AUTHORS_SLOTS = 100  # of their 200, half go to the encoder


def write_lake(folder: Path, n_trajectories: int = N_TRAJECTORIES) -> None:
    """Trips of 36 to 1,500 s with a mean of about 360 s, as in the paper's data, cut from longer drives."""
    write_town(folder / "town.osm.pbf")
    drives, rng = list(simulated(folder / "town.osm.pbf", 100, 1500)), np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(5.65, 0.75, n_trajectories), 36, 1500).astype(int)
    append_to_lake(folder, {"train": (tuple(values[:n] for values in drives[i % 100]) for i, n in enumerate(lengths))})
    print(f"{n_trajectories:,} simulated trajectories of {lengths.mean():.0f} points on average")


def stream_of(lake: Path, preset: str, batch_size: int, seed: int = 0) -> SampleStream:
    chosen = PRESETS[preset]  # the pool is smaller than the lake, so that every epoch reads the files again
    return SampleStream(Corpus(lake), chosen.sampling, chosen.network.motion, batch_size, seed, pool_points=4_000_000)


def loader(lake: Path) -> None:
    for preset in ("paper", "default"):
        next(stream_of(lake, preset, 64)())[1]()  # compiles the kernels
        started, n_samples, n_real, n_slots = time.process_time(), 0, 0, 0
        stream = stream_of(lake, preset, PRESETS[preset].training.batch_size)
        for (epoch, *_), job in stream():
            if epoch == 2:
                break
            batch = job()
            n_samples += len(batch.visible)
            n_real += int(batch.is_visible.sum() + batch.is_hidden.sum())
            n_slots += batch.is_visible.numel() + batch.is_hidden.numel()
        seconds = time.process_time() - started
        print(
            f"loader, {preset}: {2 * N_TRAJECTORIES / seconds:,.0f} trajectories/s, "
            f"{n_samples / seconds:,.0f} samples/s, {1 - n_real / n_slots:.1%} padding"
        )


def padded_like_the_authors(batch: Batch) -> Batch:
    """To 200 slots, of which the encoder takes 100. Only the shapes matter here."""

    def padded(tensor: Tensor) -> Tensor:
        return functional.pad(tensor, (0, 0) * (tensor.ndim - 2) + (0, _AUTHORS_SLOTS - tensor.shape[1]))

    return Batch(*map(padded, batch[:-1]), batch.unit_m)


def rate(step: Callable[[Batch, int], Tensor], batches: Iterable[Batch]) -> float:
    started, n_samples = time.process_time(), 0
    for number, batch in enumerate(batches):
        step(batch, number)
        n_samples += len(batch.visible)
    return n_samples / (time.process_time() - started)


def training(lake: Path) -> None:
    """The three ways take turns, and each is timed on batches that it has not seen, with the loader running."""
    batch_size, loss = 32, partial(reconstruction_loss, squared=True)
    ways = {
        "the authors' way (fp32, eager, padded to 200)": (
            Runtime("cpu", bf16=False, compile=False),
            padded_like_the_authors,
        ),
        "ours, eager": (Runtime("cpu", compile=False), lambda batch: batch),
        "ours, compiled": (Runtime("cpu", compile=True), lambda batch: batch),
    }
    runs = {}
    for name, (runtime, reshape) in ways.items():
        stream = prefetched(stream_of(lake, "paper", batch_size)(), 1)
        stepper = Stepper(UniTraj(PAPER.network), loss, replace(PAPER.training, batch_size=batch_size), runtime)
        batches = map(reshape, (batch for _, batch in stream))
        warm_up = islice(stream_of(lake, "paper", batch_size, seed=1)(), 20 if runtime.compile else 1)
        rate(stepper.step, (reshape(job()) for _, job in warm_up))
        runs[name] = stepper, batches, 4 if reshape is padded_like_the_authors else 16
    with torch.compiler.set_stance("eager_on_recompile"):  # no compiling while the clock runs
        turns = [[rate(s.step, islice(batches, n)) for s, batches, n in runs.values()] for _ in range(4)]
    rates = 1 / np.mean(1 / np.array(turns), axis=0)
    for name, found in zip(ways, rates, strict=True):
        print(f"paper preset, {name}: {found:,.0f} trajectories/s, {found / rates[0]:.2f} times")


def inference(lake: Path) -> None:
    corpus, model = Corpus(lake), load_model(device="cpu")
    tracks = corpus.tracks(corpus.sample(200_000))
    is_shown = tracks.seconds % 3 == 0
    shown, asked = tracks.where(is_shown), tracks.where(~is_shown)
    lon, lat, seconds = shown.track(0)
    calls = {
        "recover, many tracks: {:,.0f} points/s": (lambda: model.locate(shown, *asked[2:]), len(asked.lon), 1),
        "encode, many tracks: {:,.0f} points/s": (lambda: model.encode_tracks(tracks), len(tracks.lon), 1),
        "predict, one track: {:,.0f} calls/s": (lambda: model.predict(lon, lat, seconds, seconds[-1] + 3), 1, 200),
    }
    model.recover(lon, lat, seconds, at=[1])
    for line, (call, size, repeats) in calls.items():
        started = time.process_time()
        for _ in range(repeats):
            call()
        print(line.format(size * repeats / (time.process_time() - started)))


def main() -> None:
    parts = {part.__name__: part for part in (loader, inference, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        write_lake(Path(folder))
        for name in args.only:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
