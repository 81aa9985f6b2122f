"""`worldtrace anomalies`."""

import argparse

from worldtrace.commands.model_options import add_model
from worldtrace.commands.options import add_lake, at_least
from worldtrace.commands.table_options import print_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_lake(parser)
    parser.add_argument("--top", type=at_least(1), default=10, metavar="N", help="how many (default: %(default)s)")
    add_model(parser)


def run(args: argparse.Namespace) -> None:
    from worldtrace.model.embedding.search import Embeddings
    from worldtrace.model.inference import load_model

    print_rows(Embeddings(args.lake, load_model(args.model, "cpu")).anomalies(args.top))
