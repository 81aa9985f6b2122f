"""`worldtrace similar`."""

import argparse
import os
import re

from worldtrace.commands.ingest import add_reading_arguments
from worldtrace.commands.model_options import add_model
from worldtrace.commands.options import add_lake, at_least
from worldtrace.commands.table_options import print_rows, read_tracks
from worldtrace.schemas.ids import ID_PATTERN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", help="a trajectory id, or a GPS file with one track or more")
    add_lake(parser)
    parser.add_argument("--top", type=at_least(1), default=10, metavar="N", help="how many (default: %(default)s)")
    parser.add_argument("--by", default="both", help="what must be alike: route, motion or both (the default)")
    add_model(parser)
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from worldtrace.model.embedding.search import Embeddings
    from worldtrace.model.inference import load_model

    model = load_model(args.model)
    embeddings, is_id = Embeddings(args.lake, model), re.match(ID_PATTERN, args.query.lower())
    if is_id and not os.path.exists(args.query):
        print_rows(embeddings.similar(args.query.lower(), args.top, args.by))
    else:
        print_rows(embeddings.similar(model.embed_tracks(read_tracks(args, args.query)), args.top, args.by))
