import json
from datetime import UTC, datetime

import pytest

from tests.made_drives import START_S, varying


def test_points_has_a_row_a_second(built, sql):
    points = sql(built, "SELECT * FROM points WHERE country = 'NO' ORDER BY time")
    assert len(points) == 200
    assert datetime.fromisoformat(points[199]["time"]) == datetime.fromtimestamp(START_S + 199, UTC)
    assert [float(point["speed_mps"]) for point in points[1:100]] == pytest.approx(varying(100)[1:], abs=0.1)
    assert points[0]["speed_mps"] == points[1]["speed_mps"]
    first = {"lon": "10.75", "lat": "59.91", "ele": "12.5", "heading_deg": "90.0", "geometry": "POINT (10.75 59.91)"}
    assert first.items() <= points[0].items()
    assert (points[105]["is_observed"], points[105]["way_id"]) == ("false", str(2**33))
    assert max(float(point["distance_m"]) for point in points if point["is_observed"] == "true") < 1


def test_sedona_measures_the_geometries(built, run):
    query = "SELECT length_m, way_id, ST_LengthSpheroid(geometry) raw, ST_NPoints(matched_geometry) n FROM trajectories"
    rows = list(map(json.loads, run(built, "sql", query, "--format", "json").splitlines()))
    assert len(rows) > 10
    for row in rows:
        assert row["raw"] == pytest.approx(row["length_m"], rel=0.005)
        assert row["n"] == len(list(filter(None, row["way_id"])))


def test_road_tags_join_and_stay_text_in_a_spreadsheet(built, sql):
    query = "SELECT DISTINCT name, speed_limit_kmh, -1 AS `a,b`, 'x,\"y' AS q FROM points JOIN ways USING (way_id)"
    rows = sql(built, f"{query} WHERE country = 'NO';")
    assert rows == [{"name": "'=1+1", "speed_limit_kmh": "60", "a,b": "-1", "q": 'x,"y'}]


def test_a_table_says_when_it_is_cut(built, run):
    lines = run(built, "sql", "SELECT id, NULL AS id FROM range(500)").splitlines()
    assert (lines[2], len(lines)) == (" 0  NULL", 103)
    assert "--format csv" in lines[-1]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELEC 1", "Syntax error"),
        ("SELECT * FROM trips", "There are: traces, trajectories"),
        ("SELECT n_point FROM rejections", "Did you mean"),
        ("DELETE FROM traces", "only reads"),
        ("WITH t AS (SELECT 1) INSERT INTO runs SELECT * FROM t", "only reads"),
        ("SELECT 1 / (id - id) FROM range(3)", "DIVIDE_BY_ZERO"),
    ],
)
def test_a_wrong_query_gets_one_line(built, run, query, cause):
    with pytest.raises(SystemExit, match=cause) as raised:
        run(built, "sql", query)
    assert "\n" not in str(raised.value)


def test_a_large_table_goes_through_delta_and_gives_the_same(built, sql, monkeypatch):
    query = "SELECT trajectory_id, start_time, sum(speed_mps) FROM points JOIN trajectories USING (trajectory_id)"
    query += " GROUP BY ALL ORDER BY ALL"
    as_small = sql(built, query)
    monkeypatch.setattr("worldtrace.jobs.views.SMALL_TABLE_FILES", 0)
    assert sql(built, query) == as_small != []
    assert "DeltaFileIndex" in str(sql(built, "EXPLAIN SELECT max(length_m) FROM trajectories"))
