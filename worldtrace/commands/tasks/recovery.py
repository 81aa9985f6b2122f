"""`finetune` and `evaluate` for recovery and prediction."""

import argparse
import sys

from worldtrace.commands.model_options import (
    add_corpus,
    add_device,
    add_model,
    add_training,
    print_outcome,
    training_options,
)


def add_finetune(parser: argparse.ArgumentParser, task: str) -> None:
    add_model(parser)
    add_training(parser)
    parser.set_defaults(run=_finetune)


def add_evaluate(parser: argparse.ArgumentParser, task: str) -> None:
    if task == "recovery":
        parser.add_argument("--gaps", action="store_true", help="hide blocks of 30 to 60 s, not half the points")
        parser.add_argument("--roads", metavar="FILE", help="an OSM extract: also score the methods that use a map")
    else:
        parser.add_argument("--rolling", action="store_true", help="forecast from every tenth point, not just the end")
    add_corpus(parser, "test")
    add_model(parser)
    parser.add_argument(
        "--interval",
        type=float,
        default=3.0,
        metavar="SECONDS",
        help="thin the fixes to this; 0 keeps the data's own rate (default: %(default)g)",
    )
    parser.add_argument(
        "--max-points", type=int, default=2_000_000, metavar="N", help="score a sample (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sample and the masks")
    parser.add_argument("--format", choices=("table", "json"), default="table")
    add_device(parser)
    parser.set_defaults(run=_evaluate, gaps=False, rolling=False, roads=None)


def _finetune(args: argparse.Namespace) -> None:
    from worldtrace.model.pretraining import finetune

    print_outcome(finetune(args.task, args.lake, args.out, args.model, **training_options(args)), args.out)


def _evaluate(args: argparse.Namespace) -> None:
    from worldtrace.model.evaluation import Protocol, evaluate
    from worldtrace.model.inference import load_model
    from worldtrace.model.scores import format_scores
    from worldtrace.pipelines.matching.network import RoadNetwork

    protocol = Protocol(args.task, args.interval, args.gaps, args.rolling, args.seed)
    model = load_model(args.model, args.device)
    roads = RoadNetwork.from_osm(args.roads) if args.roads else None
    scores, note = evaluate(model, args.lake, protocol, args.split, args.version, args.max_points, roads)
    print(note, file=sys.stderr)
    print(format_scores(scores, args.format))
