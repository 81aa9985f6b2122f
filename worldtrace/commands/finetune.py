"""`worldtrace finetune`."""

import argparse

from worldtrace.commands.model_options import add_model, add_training, print_outcome, training_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", choices=("recovery", "prediction"))
    add_model(parser)
    add_training(parser)


def run(args: argparse.Namespace) -> None:
    from worldtrace.model.pretraining import finetune

    print_outcome(finetune(args.task, args.lake, args.out, args.model, **training_options(args)), args.out)
