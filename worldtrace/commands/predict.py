"""`worldtrace predict`."""

import argparse
import sys

from worldtrace.commands.ingest import reading_options
from worldtrace.commands.model_options import add_track_file, check_track_out, seconds
from worldtrace.commands.options import at_least
from worldtrace.commands.table_options import run_over_lake


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--points", type=at_least(1), default=5, metavar="N", help="how many (default: 5)")
    parser.add_argument(
        "--interval", type=seconds, metavar="SECONDS", help="between them (default: the track's usual one, 1 or more)"
    )
    add_track_file(parser, "predictions")


def _run_over_lake(args: argparse.Namespace) -> None:
    from worldtrace.model.embedding.table_work import prediction
    from worldtrace.model.inference import load_model

    work = prediction(load_model(args.model, "cpu"), args.points, args.interval or 1.0, args.device)
    run_over_lake(args, "predict", work)


def run(args: argparse.Namespace) -> None:
    if args.lake:
        return _run_over_lake(args)
    check_track_out(args)

    from worldtrace.model.inference import load_model
    from worldtrace.model.track_files import predict_file, read_track_file, write_points

    file = read_track_file(args.track, reading_options(args))
    write_points(predict_file(load_model(args.model, args.device), file, args.points, args.interval), args.out)
    for note in file.notes:
        print(note, file=sys.stderr)
