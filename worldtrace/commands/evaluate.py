"""`worldtrace evaluate`."""

import argparse

from worldtrace.commands.tasks import add_tasks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tasks(parser, "evaluate")
