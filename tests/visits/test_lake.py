"""The commands, on Spark."""

import csv
import io
import json
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pytest

from benchmarks.visits.population import Population, Town
from benchmarks.visits.sets import visits_of
from tests.lake.test_docs import blocks, commands
from tests.lake.test_upkeep import all_on_disk
from worldtrace.cli import main
from worldtrace.jobs.lock import writer_lock
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.sources.files import read_traces
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.tables import TABLES

HEADER = "user,time,tower,lon,lat\n"


def write_inputs(folder):
    """Simulated calls of p0 to p7, a second file of p0 at a secret place, and a phone's log that names nobody."""
    with open(folder / "calls.csv", "w") as file:
        file.write(HEADER)
        for trace in Population(Town(n_people=8, n_days=14, n_venues=30)).traces():
            for row in zip(trace.time_us // 10**6, trace.place_id, trace.lon, trace.lat, strict=True):
                print(trace.person_id, *row, sep=",", file=file)
    secret = (f"p0,{1_704_700_000 + hour * 3600},secret-clinic,-3.7,40.42\n" for hour in range(0, 200, 3))
    (folder / "more-calls.csv").write_text(HEADER + "".join(secret))
    (log,) = Population(Town(n_people=1, n_days=5, sensor="phone", seed=3)).traces()
    fixes = (
        f"{time_us // 10**6},{lon},{lat}\n" for time_us, lon, lat in zip(log.time_us, log.lon, log.lat, strict=True)
    )
    (folder / "phone.csv").write_text("time,lon,lat\n" + "".join(fixes))
    (folder / "people.csv").write_text("person_id,age,gender\np0,34,female\np1,71,\nstranger,20,male\n")


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    """Where the commands of the manual have been run."""
    folder = tmp_path_factory.mktemp("visits")
    write_inputs(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for words in commands("visits.md"):
            quick = {"finetune": ["--steps", "3"], "evaluate": ["--baselines", "knn"]}.get(words[0], [])
            main([*words, *quick])
    return folder


@pytest.fixture
def read_table(read_table):
    return lambda lake, name: read_table(lake, name).cast(TABLES[name].arrow)


@pytest.fixture
def copied(folder, lake):
    shutil.copytree(folder / "lake", lake.url)
    return lake


@pytest.fixture
def run(spark, capfd):
    def run(lake, *words):
        capfd.readouterr()
        main([*map(str, words), "--lake", lake.url])
        return capfd.readouterr().out

    return run


def test_the_job_builds_the_same_days_as_its_steps_alone(folder, read_table):
    calls = (trace for path in folder.glob("*calls.csv") for trace in read_traces(path, SourceOptions("calls")))
    facts = {"p0": {"age": 34, "gender": "female"}, "p1": {"age": 71}}
    expected = visits_of([*calls, *read_traces(folder / "phone.csv")], facts)
    found = read_table(Lake(folder / "lake"), "visits").sort_by([("person_id", "ascending"), ("date", "ascending")])
    assert found.to_pylist() == expected.to_pylist()
    assert set(found["kind"].to_pylist()) == {"gps", "records"}


def test_the_manuals_queries_and_files(folder, run):
    for query in blocks("visits.md", "sql"):
        assert list(csv.DictReader(io.StringIO(run(Lake(folder / "lake"), "sql", query, "--format", "csv"))))
    assert (folder / "day.png").read_bytes().startswith(b"\x89PNG")
    with open(folder / "times.csv") as file:
        assert [row["local_time"] for row in csv.DictReader(file)][:3] == ["09:00", "21:30", "09:00"]


def test_evaluate_prints_each_baseline(folder, run):
    scores = json.loads(run(Lake(folder / "lake"), "evaluate", "visits", "--format", "json"))
    assert list(scores) == ["bert4traj", "usual_place", "nearest_in_time", "markov", "knn", "rnn", "lstm"]
    assert all(0.1 < row["accuracy"] <= row["top3"] <= row["top5"] <= 1 for row in scores.values())


def test_reconstruct_replaces_its_days_under_the_lock(copied, run, read_table):
    before = read_table(copied, "reconstructions")
    assert len(before) == 48 * len(read_table(copied, "visits"))
    run(copied, "reconstruct", "--person", "p2", "--date", "2024-01-10", "--top", 2)
    after = read_table(copied, "reconstructions")
    assert len(after) == len(before)
    assert {row["person_id"] for row in after.to_pylist() if len(row["top_place_id"]) == 2} == {"p2"}
    with writer_lock(copied.url), pytest.raises(SystemExit, match="is writing"):
        run(copied, "reconstruct")


def test_a_resumed_run_reads_the_days_that_it_began_with(copied, run, tmp_path):
    words = "finetune", "visits", "--steps", 2, "--out", tmp_path / "run"
    first = run(copied, *words)
    (tmp_path / "people.csv").write_text("person_id,age\np1,20\n")
    version = copied.delta("visits").version()
    run(copied, "visits", "--people", tmp_path / "people.csv")
    assert copied.delta("visits").version() > version
    assert run(copied, *words) == first


def test_forget_reaches_all_that_came_from_a_trace(copied, run, read_table):
    traces = {Path(row["source_file"]).name: row["trace_id"] for row in read_table(copied, "traces").to_pylist()}
    rows = read_table(copied, "reconstructions").to_pylist()
    assert any("secret-clinic" in row["top_place_id"] for row in rows if row["person_id"] != "p0")
    assert "nothing new" in run(copied, "visits")

    run(copied, "forget", "--trace", traces["more-calls.csv"], "--person", "p1", traces["phone.csv"])
    left = all_on_disk(copied)
    assert not [text for text in ("secret-clinic", "'p1'", traces["phone.csv"]) if text in left]
    others = {f"p{number}" for number in range(2, 8)}
    assert set(read_table(copied, "visits")["person_id"].to_pylist()) == others
    assert set() < set(read_table(copied, "reconstructions")["person_id"].to_pylist()) <= others

    assert "of 1 people" in run(copied, "visits")
    rebuilt = read_table(copied, "visits").filter(pc.field("person_id") == "p0")
    assert set(rebuilt["age"].to_pylist()) == {34}
    assert "secret-clinic" not in all_on_disk(copied)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("visits --people missing.csv", "there is no file"),
        ("reconstruct --out day.png", "a picture shows one day"),
        ("reconstruct --out day.txt", "must end in"),
        ("reconstruct --at 12:00 2024-01-10T12:00", "either as whole dates"),
        ("evaluate visits --split tset", "there is no split"),
        ("finetune visits --out run --preset paper --model model", "cannot go with --model"),
    ],
)
def test_mistakes_get_one_line(folder, run, monkeypatch, words, message):
    monkeypatch.chdir(folder)
    with pytest.raises(SystemExit, match=message):
        run(Lake("lake"), *words.split())
