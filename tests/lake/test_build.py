import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.lake.conftest import HANOI, N_TOWN_DRIVES, write_street
from tests.made_drives import START_S, drive, varying
from worldtrace.jobs.process import _by_place
from worldtrace.pipelines.simulation.town import degrees_at
from worldtrace.schemas.tables import TABLES


def last_counts(lake, read_table):
    return dict(max(read_table(lake, "runs").to_pylist(), key=lambda run: run["started_at"])["counts"])


def by_country(lake, read_table):
    return Counter(read_table(lake, "trajectories", ["country"])["country"].to_pylist())


def test_every_fix_is_accounted_for(built, read_table):
    balance = Counter()
    for table, column, sign in (
        ("traces", "n_points", 1),
        ("trajectories", "n_observed", -1),
        ("rejections", "n_points", -1),
    ):
        for row in read_table(built, table, ["trace_id", column]).to_pylist():
            balance[row["trace_id"]] += sign * row[column]
    assert len(balance) == N_TOWN_DRIVES + 5
    assert set(balance.values()) == {0}
    dropped = {row["reason"]: row["n_points"] for row in read_table(built, "rejections").to_pylist()}
    expected = {"no_map": 1000, "far_from_roads": 100, "not_motorized": 300, "unreadable_file": 0}
    assert expected.items() <= dropped.items()
    assert last_counts(built, read_table)["dropped.no_map"] == 1000


def test_a_trajectory_has_the_right_columns(built, read_table):
    (oslo,) = (row for row in read_table(built, "trajectories").to_pylist() if row["country"] == "NO")
    assert (oslo["place"], oslo["timezone"], oslo["clock"]) == ("Oslo", "Europe/Oslo", "utc")
    assert oslo["start_time"] == datetime.fromtimestamp(START_S, UTC)
    assert (oslo["n_points"], oslo["n_observed"], oslo["curated"]) == (200, 190, False)
    assert oslo["is_observed"] == [True] * 100 + [False] * 10 + [True] * 90
    assert oslo["h3_cell"] == 0x870999386FFFFFF
    assert [oslo["length_m"], oslo["displacement_m"]] == pytest.approx([varying(200)[1:].sum()] * 2, rel=1e-3)
    assert (set(oslo["way_id"]), set(oslo["ele_dm"]), oslo["matched_share"]) == ({2**33}, {125}, 1)


def test_a_person_stays_in_one_split(built, read_table):
    people = dict(zip(*read_table(built, "traces", ["trace_id", "person_id"]).to_pydict().values(), strict=True))
    sides = {(people[row["trace_id"]], row["split"]) for row in read_table(built, "trajectories").to_pylist()}
    assert sorted(person for person, _ in sides if person) == ["Ada Secret", "Bob Secret"]


def test_any_reader_opens_the_lake(built, read_table):
    for name in TABLES:
        assert built.delta(name).protocol().min_reader_version == 1
        assert len(pl.read_delta(built.table_url(name))) == read_table(built, name).num_rows
    lon_e6 = pl.scan_delta(built.table_url("trajectories")).filter(country="NO").collect()["lon_e6"][0]
    assert lon_e6[0] == 10_750_000


def test_a_second_run_changes_nothing(copied, inputs, run):
    before = {name: copied.snapshot(name) for name in TABLES if name != "runs"}
    assert "every trace is up to date" in run(copied, *inputs.build)
    assert {name: copied.snapshot(name) for name in before} == before


def test_new_roads_redo_only_the_traces_on_them(copied, run, read_table, tmp_path):
    before = by_country(copied, read_table)
    middle = degrees_at(HANOI, np.array([5000]), np.array([0]))
    run(copied, "roads", write_street(tmp_path / "hanoi.osm", (middle[0][0], middle[1][0]), 7))
    assert "1 again" in run(copied, "process")
    assert by_country(copied, read_table) == before + Counter(VN=1)

    # The street covers under a third of the drive, and that stretch is kept.
    (hanoi,) = (row for row in read_table(copied, "trajectories").to_pylist() if row["country"] == "VN")
    first = int(hanoi["start_time"].timestamp()) - START_S
    assert hanoi["lon_e6"][0] / 1e6 == pytest.approx(drive(varying(1000), origin=HANOI).lon[first], abs=1e-6)
    assert (hanoi["length_m"], hanoi["displacement_m"]) == pytest.approx((4000, 4000), abs=100)
    own = [row for row in read_table(copied, "rejections").to_pylist() if row["trace_id"] == hanoi["trace_id"]]
    assert sorted(row["n_points"] for row in own) == sorted([first, 1000 - first - hanoi["n_observed"]])
    assert {row["reason"] for row in own} == {"no_map"}


def test_new_settings_redo_what_they_affect(built, copied, run, read_table, contents, tmp_path):
    (settings := tmp_path / "settings.toml").write_text("[fit]\nmin_matched_share = 0\n")
    run(copied, "process", "--settings", settings)
    assert last_counts(copied, read_table)["traces_redone"] == N_TOWN_DRIVES + 3  # not the walk or the junk
    assert by_country(copied, read_table)["NO"] == 2
    run(copied, "process")
    assert contents(copied) == contents(built)


def test_a_lake_without_roads_stays_one_and_takes_countries_from_outlines(lake, run, read_table, tmp_path, sql):
    (tmp_path / "hanoi.gpx").write_bytes(drive(varying(100), origin=HANOI).gpx())
    (tmp_path / "oslo.gpx").write_bytes(drive(varying(100)).gpx())
    funnel = run(lake, "build", tmp_path / "*.gpx", "--no-roads")
    assert "trajectories  2 kept, 200 points" in funnel
    square = {"type": "Polygon", "coordinates": [[[10, 59], [11, 59], [11, 60], [10, 60], [10, 59]]]}
    outlines = tmp_path / "outlines.json"
    outlines.write_text(json.dumps({"features": [{"geometry": square, "properties": {"ISO_A2": "SE"}}]}))
    run(lake, "process", "--countries", outlines)
    assert by_country(lake, read_table) == {"SE": 1, "VN": 1}
    query = "SELECT count(*) AS n, count(way_id) AS matched, count(matched_geometry) AS drawn FROM points"
    assert sql(lake, query) == [{"n": "200", "matched": "0", "drawn": "0"}]


def test_a_newer_format_is_refused(copied, run):
    first = Path(copied.table_url("traces"), "_delta_log", f"{0:020}.json")
    first.write_text(first.read_text().replace('"worldtrace.formatVersion":"1"', '"worldtrace.formatVersion":"2"'))
    with pytest.raises(SystemExit, match=r"has format 2.*upgrade"):
        run(copied, "process")


def test_a_log_that_has_grown_replaces_its_shorter_self(lake, run, read_table, tmp_path):
    log, whole = tmp_path / "log.gpx", drive(varying(200))
    log.write_bytes(whole[:100].gpx())
    run(lake, "build", log, "--no-roads")
    log.write_bytes(whole.gpx())
    assert "1 in place of a shorter copy" in run(lake, "ingest", log)
    assert (read_table(lake, "traces")["n_points"].to_pylist(), lake.has_rows("trajectories")) == ([200], False)
    log.write_bytes(drive(varying(300), origin=HANOI).gpx())  # another drive under the same name loses nothing
    run(lake, "ingest", log)
    assert sorted(read_table(lake, "traces")["n_points"].to_pylist()) == [200, 300]


def test_one_busy_city_is_spread_over_all_tasks(spark):
    pieces = spark.range(4000).selectExpr("'NO' AS country", "'u4xsud' AS geohash", "md5(string(id)) AS trajectory_id")
    sizes = Counter(task for (task,) in _by_place(pieces, 10**6).selectExpr("spark_partition_id()").collect())
    assert len(sizes) > 1
    assert max(sizes.values()) < 2 * 4000 / len(sizes)
