"""`worldtrace classify`."""

import argparse

from worldtrace.commands.ingest import add_reading_arguments
from worldtrace.commands.model_options import add_device
from worldtrace.commands.table_options import add_track_or_lake, print_by_track, read_tracks, run_over_lake
from worldtrace.commands.tasks.classification import add_classifier
from worldtrace.schemas.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_track_or_lake(parser, "classifications")
    add_classifier(parser)
    add_device(parser)
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from worldtrace.model.classification.classifier import load_classifier
    from worldtrace.model.classification.examples import MIN_FIXES
    from worldtrace.model.embedding.table_work import classification

    if args.lake:
        return run_over_lake(args, "classify", classification(load_classifier(args.model, "cpu"), args.device))
    classifier, tracks = load_classifier(args.model, args.device), read_tracks(args, args.track)
    if (longest := tracks.lengths.max()) < MIN_FIXES:
        raise UserError(f"a track needs {MIN_FIXES} or more fixes, and the longest in {args.track} has {longest}")
    print_by_track(classification(classifier).rows(tracks))
