"""`worldtrace pretrain`."""

import argparse

from worldtrace.commands.model_options import add_training, print_outcome, training_options
from worldtrace.model.config import PRESETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=PRESETS, default="default", help="tiny takes seconds (default: default)")
    add_training(parser)


def run(args: argparse.Namespace) -> None:
    from worldtrace.model.pretraining import pretrain

    print_outcome(pretrain(args.lake, args.out, args.preset, **training_options(args)), args.out)
