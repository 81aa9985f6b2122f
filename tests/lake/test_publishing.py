import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest

from worldtrace.jobs import gate, publish
from worldtrace.jobs.run import open_run
from worldtrace.jobs.tasks import TaskOutput
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.ledger import REJECTIONS
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.trajectories import TRAJECTORIES


class Killed(BaseException):
    """Like a kill, it gives the job no chance to tidy up."""


def stage(run, table, rows):
    output = TaskOutput(run.lake, run.run_id)
    output.writer(table).write(pa.Table.from_pylist(rows, table.arrow))
    run.added += output.finish()


def test_a_corrupted_batch_stays_unpublished(spark, copied, read_table):
    before = copied.snapshot("trajectories")
    row = read_table(copied, "trajectories").to_pylist()[0]
    corrupted = [row | {"lat_e6": [91_000_000] * row["n_points"]}, row | {"way_id": [1], "split": "dev"}]
    with pytest.raises(gate.QualityError) as raised, open_run(spark, copied, "process") as run:
        stage(run, TRAJECTORIES, corrupted)
    failed = {
        "expect_column_values_to_be_between on array_max(lat_e6) of trajectories",
        "expect_column_values_to_be_between on array_min(lat_e6) of trajectories",
        "expect_column_values_to_be_in_set on length of way_id of trajectories",
        "expect_column_values_to_be_in_set on split of trajectories",
        "expect_column_values_to_be_unique on trajectory_id of trajectories",
    }
    assert all(name in str(raised.value) for name in failed)
    assert copied.snapshot("trajectories") == before
    assert not list(Path(copied.table_url("trajectories")).glob(f"*{run.run_id}*"))
    (record,) = (record for record in read_table(copied, "runs").to_pylist() if record["status"] == "failed")
    assert {name for name, held in record["quality"] if not held} == failed


def test_a_ledger_that_does_not_balance_is_not_published(spark, copied, run, read_table, tmp_path):
    trace_id = read_table(copied, "trajectories")["trace_id"][0].as_py()
    with open_run(spark, copied, "ingest") as extra:
        stage(extra, REJECTIONS, [Reason.BAD_ROWS.row(trace_id, 1)])
    before = copied.snapshot("trajectories")
    with pytest.raises(SystemExit, match="fixes unaccounted for"):
        run(copied, "process", "--no-roads")
    assert copied.snapshot("trajectories") == before


@pytest.mark.parametrize("n_commits", range(4))
def test_a_run_killed_between_two_commits_is_finished_by_the_next(spark, copied, read_table, monkeypatch, n_commits):
    commit, n_before = publish._commit, read_table(copied, "runs").num_rows
    calls = iter(range(99))

    def commit_or_die(*arguments):
        if next(calls) == n_commits + 1:
            raise Killed
        commit(*arguments)

    def empty_two_tables():
        with open_run(spark, copied, "process") as run:
            run.remove_files(run.published_files(TRAJECTORIES) + run.published_files(REJECTIONS))
            monkeypatch.setattr(publish, "_commit", commit_or_die)

    with pytest.raises(Killed):
        empty_two_tables()
    monkeypatch.undo()
    with open_run(spark, copied, "next"):
        pass
    assert (copied.has_rows("trajectories"), copied.has_rows("rejections")) == (False, False)
    assert read_table(copied, "runs").num_rows == n_before + 2


def test_a_second_writer_is_told_why_it_stops(spark, copied):
    with (
        open_run(spark, copied, "process"),
        pytest.raises(UserError, match="another job"),
        open_run(spark, copied, "x"),
    ):
        pass


def test_spark_submit_killed_midway_then_run_again_gives_the_rows_of_a_clean_run(built, inputs, lake, contents):
    """Also in a time zone with daylight saving, which must not move any time."""
    programs, job = Path(sys.executable).parent, Path(__file__).parents[2] / "jobs" / "build.py"
    command = [programs / "spark-submit", "--master", "local[2]", job, *inputs.build[1:], "--lake", lake.url]
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "TZ": "America/New_York"}
    with subprocess.Popen(command, env=environment, start_new_session=True) as first:
        while first.poll() is None and not list(Path(lake.url).glob("processed/part-*")):
            time.sleep(0.05)
        os.killpg(first.pid, signal.SIGKILL)
    assert lake.has_rows("traces")
    assert not lake.has_rows("processed")
    second = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert second.returncode == 0, second.stdout + second.stderr
    assert contents(lake) == contents(built)
    on_disk = {path.name for path in Path(lake.url).glob("processed/part-*")}
    assert on_disk == {file.name for file in lake.snapshot("processed").files}
