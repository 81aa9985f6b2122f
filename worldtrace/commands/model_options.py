"""Options that the models' commands share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from worldtrace.commands.ingest import add_reading_arguments
from worldtrace.commands.options import at_least
from worldtrace.commands.table_options import add_track_or_lake
from worldtrace.schemas.errors import UserError

if TYPE_CHECKING:
    from worldtrace.model.training import Progress

_TRAINING_FIELDS = ("steps", "batch_size", "learning_rate", "validate_every", "patience", "seed")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="DIR", help="a checkpoint folder (default: the bundled weights)")


def add_device(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")


def add_corpus(parser: argparse.ArgumentParser, split: str) -> None:
    parser.add_argument(
        "--lake", "--shards", required=True, help="a lake, or a folder of exported shards; local or s3a://"
    )
    parser.add_argument("--version", type=int, help="of the table that is read (default: the latest)")
    parser.add_argument("--split", default=split, help="train, validation, test or all (default: %(default)s)")


def add_training(parser: argparse.ArgumentParser) -> None:
    add_corpus(parser, "train")
    parser.add_argument("--out", required=True, metavar="DIR", help="the checkpoint folder; a run in it is resumed")
    parser.add_argument("--restart", action="store_true", help="discard the run in --out")
    group = parser.add_argument_group("training (defaults are the preset's)")
    length = group.add_mutually_exclusive_group()
    length.add_argument("--steps", type=int)
    length.add_argument("--epochs", type=float, help="passes over the data, instead of --steps")
    group.add_argument("--batch-size", type=int, help="for each process")
    group.add_argument("--learning-rate", type=float, help="at its peak")
    group.add_argument("--validate-every", type=int, metavar="STEPS", help="also how often a checkpoint is written")
    group.add_argument("--patience", type=int, help="stop after this many validations with no new best; 0 never stops")
    group.add_argument("--seed", type=int)
    group = parser.add_argument_group("hardware (defaults suit the machine)")
    add_device(group)
    group.add_argument("--bf16", action=argparse.BooleanOptionalAction)
    group.add_argument("--compile", action=argparse.BooleanOptionalAction, help="use torch.compile")
    group.add_argument("--loader-threads", type=at_least(0), metavar="N")


def training_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `pretrain` and `finetune`."""
    from worldtrace.model.stepper import Runtime

    runtime = Runtime(args.device, args.bf16, args.compile, args.loader_threads, args.restart)
    changes = {name: value for name in _TRAINING_FIELDS if (value := getattr(args, name)) is not None}
    return {"split": args.split, "version": args.version, "epochs": args.epochs, "runtime": runtime, **changes}


def print_outcome(progress: Progress, out: str) -> None:
    if int(os.environ.get("RANK", 0)) == 0:
        loss = "" if progress.best_loss is None else f", validation loss {progress.best_loss:.4g}"
        print(f"{out} holds the weights of step {progress.best_step:,} of {progress.step:,}{loss}")
        if not progress.best_step:
            print("Those are the ones that it started with: on held-out data, no later ones did better.")


def seconds(text: str) -> float:
    """An argument type: a time span of a millisecond or more."""
    if not 0.001 <= float(text) <= 1e9:
        raise argparse.ArgumentTypeError(f"must be from 0.001 to 1e9 seconds, not {text}")
    return float(text)


def add_track_file(parser: argparse.ArgumentParser, table: str) -> None:
    add_track_or_lake(parser, table)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="a .csv or .gpx file (default: CSV on standard output)"
    )
    add_model(parser)
    add_device(parser)
    add_reading_arguments(parser)


def check_track_out(args: argparse.Namespace) -> None:
    if args.out and args.out.suffix.lower() not in (".csv", ".gpx"):
        raise UserError("--out must end in .csv or .gpx, which sets its format")
    if args.out and args.out.exists() and os.path.exists(args.track) and args.out.samefile(args.track):
        raise UserError("--out is the track itself: give another name, so that the recording is kept")
