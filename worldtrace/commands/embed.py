"""`worldtrace embed`."""

import argparse

from worldtrace.commands.ingest import add_reading_arguments
from worldtrace.commands.model_options import add_device, add_model
from worldtrace.commands.table_options import add_track_or_lake, print_by_track, read_tracks, run_over_lake


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_track_or_lake(parser, "embeddings")
    add_model(parser)
    add_device(parser)
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from worldtrace.model.embedding.table_work import embedding
    from worldtrace.model.inference import load_model

    if args.lake:
        run_over_lake(args, "embed", embedding(load_model(args.model, "cpu"), args.device))
    else:
        print_by_track(embedding(load_model(args.model, args.device)).rows(read_tracks(args, args.track)))
