"""`finetune` and `evaluate` for classification."""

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

_BASELINES = ("gradient_boosting", "gru", "lstm")


def add_classifier(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="DIR", help="the --out of `finetune classification`")


def _add_labels(parser: argparse.ArgumentParser, default: str) -> None:
    ids = "trajectory_id, trace_id, source_id or person_id"
    parser.add_argument("--labels", metavar="FILE", help=f"a CSV of {ids}, and label (default: {default})")


def add_finetune(parser: argparse.ArgumentParser, task: str) -> None:
    add_model(parser)
    _add_labels(parser, "the modes that were ingested")
    parser.add_argument(
        "--classes", help="such as walk,bike,driving=car+taxi (default: every label; for GeoLife, the paper's four)"
    )
    encoder = parser.add_mutually_exclusive_group()
    encoder.add_argument("--frozen", dest="encoder", action="store_const", const="frozen", help="train only the head")
    encoder.add_argument(
        "--from-scratch", dest="encoder", action="store_const", const="untrained", help="start from random weights"
    )
    add_training(parser)
    parser.set_defaults(run=_finetune, encoder="tuned")


def add_evaluate(parser: argparse.ArgumentParser, task: str) -> None:
    add_corpus(parser, "test")
    add_classifier(parser)
    _add_labels(parser, "those that it was trained with")
    parser.add_argument(
        "--baselines",
        nargs="*",
        choices=_BASELINES,
        default=_BASELINES,
        metavar="NAME",
        help=f"which to train and score beside it (default: {' '.join(_BASELINES)})",
    )
    parser.add_argument("--format", choices=("table", "json"), default="table")
    add_device(parser)
    parser.set_defaults(run=_evaluate)


def _finetune(args: argparse.Namespace) -> None:
    from worldtrace.model.classification.training import finetune_classifier

    options = {"encoder": args.encoder, "labels": args.labels, "classes": args.classes} | training_options(args)
    print_outcome(finetune_classifier(args.lake, args.out, args.model, **options), args.out)


def _evaluate(args: argparse.Namespace) -> None:
    from worldtrace.model.classification.evaluation import evaluate_classifier
    from worldtrace.model.scores import format_scores

    options = {"labels": args.labels, "version": args.version, "methods": args.baselines, "device": args.device}
    scores, note = evaluate_classifier(args.model, args.lake, args.split, **options)
    print(note, file=sys.stderr)
    print(format_scores(scores, args.format, decimals=3))
