"""`worldtrace warm`."""

import argparse
import io
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from worldtrace.commands.demo import lake_steps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> None:
    from worldtrace.cli import main
    from worldtrace.jobs.spark import recording_classes

    print("Running a small job, so that later ones start sooner. It takes a minute or two.", file=sys.stderr)
    with (
        tempfile.TemporaryDirectory() as folder,
        recording_classes(),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        for step in lake_steps(Path(folder), n_fixes=20_000):
            main(list(map(str, step)))
