"""`finetune` and `evaluate` for generation."""

import argparse
import sys
from pathlib import Path

from worldtrace.commands.model_options import (
    add_corpus,
    add_device,
    add_model,
    add_training,
    print_outcome,
    training_options,
)
from worldtrace.commands.options import at_least, box_edges
from worldtrace.schemas.errors import UserError


def add_finetune(parser: argparse.ArgumentParser, task: str) -> None:
    add_model(parser)
    parser.add_argument("--no-places", action="store_true", help="keep no location in the checkpoint")
    add_training(parser)
    parser.set_defaults(run=_finetune)


def add_evaluate(parser: argparse.ArgumentParser, task: str) -> None:
    add_corpus(parser, "test")
    add_model(parser)
    add = parser.add_argument
    add("--bbox", type=box_edges, metavar="W,S,E,N", help="the density grid (default: round all the real points)")
    add("--heat-maps", type=Path, metavar="FILE", help="draw the densities in a .png or .svg file")
    add("--max-km", type=at_least(1), default=5_000, metavar="N", help="score a sample (default: %(default)s)")
    add("--seed", type=at_least(0), default=0, help="of the sample and the generated trips")
    add("--format", choices=("table", "json"), default="table")
    add_device(parser)
    parser.set_defaults(run=_evaluate)


def _finetune(args: argparse.Namespace) -> None:
    from worldtrace.model.generation.training import finetune_generation

    options = training_options(args)
    progress = finetune_generation(args.lake, args.out, args.model, remember_places=not args.no_places, **options)
    print_outcome(progress, args.out)


def _evaluate(args: argparse.Namespace) -> None:
    if args.heat_maps and args.heat_maps.suffix.lower() not in (".png", ".svg"):
        raise UserError("--heat-maps must end in .png or .svg, which sets its format")

    from worldtrace.model.generation.evaluation import evaluate_generation
    from worldtrace.model.generation.generator import load_generator
    from worldtrace.model.scores import format_scores

    options = {"most_km": args.max_km, "box": args.bbox, "heat_maps": args.heat_maps, "seed": args.seed}
    generator = load_generator(args.model, args.device)
    scores, note = evaluate_generation(generator, args.lake, args.split, args.version, **options)
    print(note, file=sys.stderr)
    print(format_scores(scores, args.format, decimals=4))
