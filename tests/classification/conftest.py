import csv
import io
import shlex

import pytest

from tests.classification.journeys import work_in_a_copy
from worldtrace.cli import main


@pytest.fixture
def folder(spark, tmp_path_factory, monkeypatch):
    """The working folder, with what `journeys.built` makes."""
    return work_in_a_copy(tmp_path_factory, monkeypatch)


@pytest.fixture
def command(folder, capsys):
    """Runs a command line, and returns what it printed."""

    def run(line):
        capsys.readouterr()
        main(shlex.split(line))
        return capsys.readouterr()

    return run


@pytest.fixture
def csv_of(command):
    return lambda line: list(csv.DictReader(io.StringIO(command(line).out)))
