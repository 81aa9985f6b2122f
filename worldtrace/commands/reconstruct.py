"""`worldtrace reconstruct`."""

import argparse
import re
import sys
from datetime import date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING

from worldtrace.commands import options
from worldtrace.commands.model_options import add_device, add_model
from worldtrace.schemas.errors import UserError

if TYPE_CHECKING:
    from worldtrace.model.visits.reconstruction import Reconstruction

_PICTURES = (".png", ".svg")
_MOST_PLACES, _MOST_THREADS = 24, 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_lake(parser)
    add_model(parser)
    for flag, kind, metavar, meaning in (
        ("--person", str, "ID", "only these people"),
        ("--date", _date, "DATE", "only these local dates, even where a person has no visit on them"),
        ("--at", _moment, "TIME", "instead of every slot: local times as 13:30, or as 2024-03-15T13:30"),
    ):
        parser.add_argument(flag, type=kind, nargs="+", action="extend", default=[], metavar=metavar, help=meaning)
    parser.add_argument("--top", type=options.at_least(1), default=5, metavar="N", help="places a row (default: 5)")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="instead of the lake's table: a .csv or .parquet file, - for CSV on standard output, "
        "or a .png or .svg of one day",
    )
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    moments = [at for at in args.at if isinstance(at, datetime)]
    if moments and (args.date or len(moments) < len(args.at)):
        raise UserError("give --at either as whole dates and times, or as clock times that go with --date")
    if args.top > _MOST_PLACES:
        raise UserError(f"--top must be at most {_MOST_PLACES}")
    if args.out and args.out.name != "-" and args.out.suffix.lower() not in (".csv", ".parquet", *_PICTURES):
        raise UserError("--out must end in .csv, .parquet, .png or .svg; without it, the rows go into the lake")
    lake = options.existing_lake(args)

    import torch

    from worldtrace.jobs.changes import Changes
    from worldtrace.jobs.reconstructions import replace_days
    from worldtrace.model.checkpoint import weights_id
    from worldtrace.model.visits.days import read_visits
    from worldtrace.model.visits.inference import load_visit_model
    from worldtrace.model.visits.reconstruction import Reconstruction, Request

    model = load_visit_model(args.model, args.device)
    n_threads = min(torch.get_num_threads(), _MOST_THREADS)
    torch.set_num_threads(1)  # the tensors are small, so the cores take a batch each
    request = Request(args.person, args.date, [] if moments else args.at, moments, args.top, n_threads)
    if args.out:
        _write_file(Reconstruction(model, read_visits(lake)[0], request), args.out)
        return
    # `visits` is read under the lock, so that nobody is forgotten between the reading and the writing.
    settings = {"model": weights_id(model.network), "top": args.top}
    with Changes(lake, "reconstruct", settings).publishing() as changes, changes.timed("fill"):
        visits, changes.settings["visits_version"] = read_visits(lake)
        filled = Reconstruction(model, visits, request)
        replace_days(changes, filled.days, filled.rows())
    print(f"reconstructions  {changes.counts['rows']:,} rows for {len(filled.days):,} days")


def _write_file(filled: Reconstruction, path: Path) -> None:
    from worldtrace.pipelines.visits import outputs

    if path.name == "-":
        outputs.write_csv(filled.rows(), sys.stdout.buffer)
        return
    suffix = path.suffix.lower()
    if suffix in _PICTURES and len(filled.days) > 1:
        raise UserError(f"a picture shows one day, and this selects {len(filled.days):,}: give one --person and --date")
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix in _PICTURES:
        outputs.draw_day(next(filled.rows()), path)
    else:
        with path.open("wb") as stream:
            (outputs.write_csv if suffix == ".csv" else outputs.write_parquet)(filled.rows(), stream)
    print(f"wrote {path}. It is as private as the lake, and `forget` does not reach it")


def _date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as 2024-03-15, not {text!r}") from None


def _moment(text: str) -> time | datetime:
    padded = re.sub(r"(?<![\d:])(\d:)", r"0\1", text.strip())
    try:
        moment = (datetime if re.match(r"\d{4}-", padded) else time).fromisoformat(padded)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo or ":" not in text:
        raise argparse.ArgumentTypeError(f"write a local time, as 13:30 or 2024-03-15T13:30, not {text!r}")
    return moment
