"""`finetune` and `evaluate` for hidden visits."""

import argparse
import sys

from worldtrace.commands import options
from worldtrace.commands.model_options import (
    add_corpus,
    add_device,
    add_model,
    add_training,
    print_outcome,
    training_options,
)
from worldtrace.model.visits.config import BASELINES, CONTEXTS, PRESETS
from worldtrace.schemas.errors import UserError


def add_finetune(parser: argparse.ArgumentParser, task: str) -> None:
    parser.add_argument("--preset", choices=PRESETS, default="default", help="`paper` always starts from scratch")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--model", metavar="DIR", help="the checkpoint to start from (default: the bundled weights)")
    start.add_argument("--from-scratch", action="store_true", help="start from random weights")
    parser.add_argument("--without", nargs="+", choices=CONTEXTS, default=[], help="never use this context")
    add_training(parser)
    parser.set_defaults(run=_finetune)


def add_evaluate(parser: argparse.ArgumentParser, task: str) -> None:
    add_corpus(parser, "test")
    add_model(parser)
    parser.add_argument(
        "--baselines", nargs="*", choices=BASELINES, default=BASELINES, help="only these; rnn and lstm take minutes"
    )
    parser.add_argument("--ablation", action="store_true", help="also score the model with each context withheld")
    parser.add_argument(
        "--max-visits",
        type=options.at_least(1),
        default=20_000,
        metavar="N",
        help="hide about this many (default: %(default)s)",
    )
    parser.add_argument("--seed", type=options.at_least(0), default=0, help="of the sample and the masks")
    parser.add_argument("--format", choices=("table", "json"), default="table")
    add_device(parser)
    parser.set_defaults(run=_evaluate)


def _finetune(args: argparse.Namespace) -> None:
    from worldtrace.model.checkpoint import Checkpoint, weights_id
    from worldtrace.model.pretraining import parent_checkpoint, pinned_version
    from worldtrace.model.visits.days import Days, read_visits
    from worldtrace.model.visits.inference import BUNDLED, KIND, load_visit_model
    from worldtrace.model.visits.training import finetune_visits

    lake, chosen, parent = options.existing_lake(args), training_options(args), None
    if args.model or not (args.from_scratch or args.preset == "paper"):
        parent = load_visit_model(parent_checkpoint(args.model or BUNDLED, args.out).url, "cpu")
        if parent.network.is_paper or args.preset == "paper":
            raise UserError("the paper's form is tied to the places of its training, so it cannot go with --model")
    visits, version = read_visits(
        lake, pinned_version(lake.url, chosen.pop("version"), args.out, chosen["runtime"], KIND)
    )
    about = {"data": {"source": lake.url, "table_version": version}, "parent": parent and weights_id(parent.network)}
    out, preset = Checkpoint(args.out), PRESETS[args.preset]
    print_outcome(finetune_visits(Days(visits), out, preset, args.without, parent, about=about, **chosen), args.out)


def _evaluate(args: argparse.Namespace) -> None:
    from worldtrace.model.scores import format_scores
    from worldtrace.model.visits.days import Days, read_visits
    from worldtrace.model.visits.evaluation import evaluate_visits
    from worldtrace.model.visits.inference import load_visit_model

    days = Days(read_visits(options.existing_lake(args), args.version)[0])
    model = load_visit_model(args.model, args.device)
    scores, note = evaluate_visits(model, days, args.split, args.baselines, args.ablation, args.max_visits, args.seed)
    print(note, file=sys.stderr)
    print(format_scores(scores, args.format, decimals=3))
