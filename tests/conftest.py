import os

import pytest
from hypothesis import settings

import worldtrace  # noqa: F401  (turns the libraries' usage pings off)
from benchmarks.common import DATA

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["UV_OFFLINE"] = "true"  # `make test` has fetched what fastmm runs in
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real traces and roads, which is not part of the repository."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("WORLDTRACE_REQUIRE_DATA") else pytest.skip)(f"no real data at {DATA}")
    return DATA


@pytest.fixture(scope="session")
def spark():
    """One Spark for all tests. A command run by `worldtrace.cli.main` uses it too."""
    from worldtrace.jobs.spark import spark_session

    with spark_session("tests") as session:
        yield session


@pytest.fixture
def lake(tmp_path):
    from worldtrace.pipelines.lake import Lake

    return Lake(tmp_path / "lake")


@pytest.fixture(scope="session")
def read_table():
    """Reads a lake's table with delta-rs, as an Arrow table."""
    return lambda lake, table, columns=None: lake.delta(table).to_pyarrow_table(columns=columns, engine="datafusion")
