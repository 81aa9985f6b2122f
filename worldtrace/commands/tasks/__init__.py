"""The tasks of `finetune` and `evaluate`. A task's module has `add_finetune` and `add_evaluate`, which set `run`."""

import argparse
import importlib

TASKS = {  # the module, and what the task is
    "recovery": ("recovery", "fill in the hidden points of a track"),
    "prediction": ("recovery", "forecast a track's next points"),
    "generation": ("generation", "drive given routes as real trips do"),
    "classification": ("classification", "label a track, such as by mode of travel"),
    "visits": ("visits", "infer the hidden visits of people's days"),
}


def add_tasks(parser: argparse.ArgumentParser, command: str) -> None:
    tasks = parser.add_subparsers(title="tasks", dest="task", metavar="TASK", required=True)
    for name, (module, summary) in TASKS.items():
        add = getattr(importlib.import_module(f"{__name__}.{module}"), f"add_{command}")
        add(tasks.add_parser(name, help=summary), name)
