"""Generators beside constant speed, in their own city and in others: `python -m benchmarks.models.generation`.

With `--bundle`, it makes the bundled generator again instead. Finished lakes and runs are kept, and killed runs resume.
"""

import argparse
import shutil
from functools import partial
from pathlib import Path

import torch

from benchmarks.models.drives import append_to_lake
from benchmarks.models.mapped import read_mapped, road_columns
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.model.corpus import Corpus
from worldtrace.model.generation.evaluation import crowds_of, draw_heat_maps, score
from worldtrace.model.generation.generator import BUNDLED_GENERATOR, load_generator
from worldtrace.model.generation.network import KIND
from worldtrace.model.generation.sources import sample_trips
from worldtrace.model.generation.training import finetune_generation
from worldtrace.model.inference import load_network

CENTRES = {"porto": (-8.69, 41.135, -8.56, 41.19)}  # the city itself, without the few trips to the airport and beyond
_NEVER_TRAINED_ON = ("columbus",)
_SCORED_KM = {"porto": 5_000, "chicago": 5_000, "columbus": 600}
_BUNDLED_COPIES = {"kubicka": 2, "chicago": 1, "porto": 1}


def write_lake(lake: Path, copies: dict[str, int]) -> Path:
    if not lake.exists():
        shutil.rmtree(unfinished := lake.with_suffix(".unfinished"), ignore_errors=True)
        for name, n_copies in copies.items():
            shares = {"train": ["train"], "validation": ["validation"], "test": ["test"]}
            for split, sources in ({"test": list(shares)} if name in _NEVER_TRAINED_ON else shares).items():
                mapped = read_mapped(name, *sources)
                for roads, own in mapped.by_map():
                    tracks = {split: [mapped.tracks.track(index) for index in own] * n_copies}
                    append_to_lake(unfinished, tracks, more_columns=partial(road_columns, roads))
        unfinished.rename(lake)
    return lake


def blind_encoder(folder: Path) -> Path:
    """A UniTraj whose encoding is always zero, to show what the real one adds."""
    network, config = load_network(Checkpoint())
    for weight in network.encoder_norm.parameters():
        torch.nn.init.zeros_(weight)
    Checkpoint(folder).write_config(config)
    Checkpoint(folder).write_tensors(WEIGHTS_NAME, network.state_dict())
    return folder


def bundle(work: Path) -> None:
    run = work / "run-bundled"
    finetune_generation(write_lake(work / "mixed", _BUNDLED_COPIES), run, remember_places=False)
    config = Checkpoint(run).read_config(KIND)
    config["data"]["source"] = "Kubicka, Chicago and Porto; see the model card"
    Checkpoint(BUNDLED_GENERATOR).write_config(config)
    shutil.copy(run / WEIGHTS_NAME, BUNDLED_GENERATOR)


def report(work: Path, city: str, generators: dict[str, Path | None], split: str) -> None:
    trips, rows = sample_trips(Corpus(write_lake(work / city, {city: 1}), split), _SCORED_KM[city]), {}
    for label, path in generators.items():
        tracks = crowds_of(load_generator(path), trips)
        scores, in_centre = score(tracks), score(tracks, CENTRES.get(city))
        for method, values in scores.items():
            centre = f"{in_centre[method]['density_error']:.4f}" * (city in CENTRES)
            density, *motions = (f"{value:.4f}" for value in values.values())
            rows.setdefault(label if method == "unitraj" else f"`{method}`", [density, centre, *motions])
        if label == next(iter(generators)):
            draw_heat_maps(tracks, CENTRES.get(city), work / f"{city}.png")
    for index, label in enumerate(sorted(rows, key=lambda label: label not in generators)):
        print("|", " | ".join([f"{city}, {len(trips)} trips" * (not index), label, *rows[label]]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/generation"), help="for lakes, runs and heat maps")
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    parser.add_argument("--bundle", action="store_true")
    args = parser.parse_args()
    work = args.work
    if args.bundle:
        return bundle(work)
    porto, chicago = (write_lake(work / city, {city: 1}) for city in ("porto", "chicago"))
    finetune_generation(porto, work / "run-porto")
    finetune_generation(porto, work / "run-blind", blind_encoder(work / "blind"))
    finetune_generation(chicago, work / "run-chicago")
    on_porto = {"trained on Porto": work / "run-porto"}
    compared = on_porto | {"the same without UniTraj": work / "run-blind", "bundled": None}
    print("| Scored on | Method | Density | Density in the centre | Speed | Step | Acceleration |")
    print("|---|---" + "|--:" * 5 + "|")
    report(work, "porto", compared, args.split)
    report(work, "chicago", {"trained on Chicago": work / "run-chicago"} | on_porto, args.split)
    report(work, "columbus", compared, "test")


if __name__ == "__main__":
    main()
