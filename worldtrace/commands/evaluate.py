"""`worldtrace evaluate`."""

import argparse
import sys

from worldtrace.commands.model_options import add_corpus, add_device, add_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tasks = parser.add_subparsers(dest="task", metavar="TASK", required=True)
    recovery = tasks.add_parser("recovery", help="fill in half the points, hidden at random")
    recovery.add_argument("--gaps", action="store_true", help="hide blocks of 30 to 60 s instead")
    prediction = tasks.add_parser("prediction", help="forecast the last five points")
    prediction.add_argument("--rolling", action="store_true", help="forecast from every tenth point as well")
    parser.set_defaults(gaps=False, rolling=False)
    for task in (recovery, prediction):
        add_corpus(task, "test")
        add_model(task)
        task.add_argument(
            "--interval",
            type=float,
            default=3.0,
            metavar="SECONDS",
            help="thin the fixes to this; 0 keeps the data's own rate (default: %(default)g)",
        )
        task.add_argument(
            "--max-points", type=int, default=2_000_000, metavar="N", help="score a sample (default: %(default)s)"
        )
        task.add_argument("--seed", type=int, default=0, help="of the sample and the masks")
        task.add_argument("--format", choices=("table", "json"), default="table")
        add_device(task)


def run(args: argparse.Namespace) -> None:
    from worldtrace.model.evaluation import Protocol, evaluate
    from worldtrace.model.inference import load_model
    from worldtrace.model.scores import format_scores

    protocol = Protocol(args.task, args.interval, args.gaps, args.rolling, args.seed)
    model = load_model(args.model, args.device)
    scores, note = evaluate(model, args.lake, protocol, args.split, args.version, args.max_points)
    print(note, file=sys.stderr)
    print(format_scores(scores, args.format))
