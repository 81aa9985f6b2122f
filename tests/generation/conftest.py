from functools import partial

import pytest

from benchmarks.models.drives import append_to_lake
from benchmarks.models.mapped import road_columns
from tests.model.conftest import drive_shards, drives, one_thread, splits, town, town_roads  # noqa: F401
from worldtrace.cli import main


@pytest.fixture(scope="session")
def matched_lake(tmp_path_factory, splits, town_roads):  # noqa: F811
    folder = tmp_path_factory.mktemp("matched")
    append_to_lake(folder, splits, rows_per_group=20, more_columns=partial(road_columns, town_roads))
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory, matched_lake):
    out = tmp_path_factory.mktemp("generator")
    main(["finetune", "generation", f"--lake={matched_lake}", f"--out={out}", "--steps=150", "--batch-size=16"])
    return out
