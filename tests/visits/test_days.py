from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.visits.sets import visits_of
from worldtrace.model.visits.days import Days
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.simulation.town import degrees_at
from worldtrace.pipelines.sources.trace import Trace
from worldtrace.pipelines.visits.calendar import EPOCH, day_type
from worldtrace.pipelines.visits.people import read_people
from worldtrace.pipelines.visits.stays import grid_cells
from worldtrace.schemas.errors import UserError

TOKYO, NEW_YORK = (139.70, 35.68), (-73.98, 40.75)


def trace(hours, east_m, day="2024-03-12", origin=TOKYO, zone="Asia/Tokyo", **about):
    """`hours` have passed since the day's local midnight."""
    midnight_s = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)).timestamp()
    lon, lat = degrees_at(origin, np.asarray(east_m, float), np.zeros(len(hours)))
    time_us = np.rint(midnight_s + np.asarray(hours) * 3600).astype(np.int64) * 10**6
    return Trace(time_us, lon, lat, lon * np.nan, **{"person_id": "ann"} | about)


def spans_h(day):
    return [(round(a / 3600, 1), round(b / 3600, 1)) for a, b in zip(day["start_s"], day["end_s"], strict=True)]


@pytest.mark.parametrize("step_s", [1, 60, 300])
def test_stays_are_found_at_any_rate_and_journeys_are_not(step_s):
    hours = np.arange(0, 24, step_s / 3600)
    east_m = np.interp(hours, [8, 8.5, 17, 17.5], [0, 9000, 9000, 0])
    east_m += np.random.default_rng(0).normal(0, 8, len(hours))
    east_m[len(hours) // 2] += 3000 * (step_s < 100)  # a stray fix
    (day,) = visits_of([trace(hours, east_m)]).to_pylist()
    assert np.allclose(spans_h(day), [(0, 8), (8.5, 17), (17.5, 24)], atol=0.11)
    assert (day["date"], day["timezone"], day["country"], day["kind"]) == (date(2024, 3, 12), "Asia/Tokyo", "JP", "gps")
    assert day["place_id"] == [day["primary_place_id"], day["secondary_place_id"], day["primary_place_id"]]
    assert distance_m(day["primary_lon"], day["primary_lat"], *TOKYO) < 75


def test_a_silence_is_not_observed_but_its_ends_are():
    hours = np.r_[np.linspace(8, 8.5, 200), np.linspace(17, 17.5, 200)]
    visits = visits_of([trace(hours, np.interp(hours, [8, 8.5, 17, 17.5], [0, 9000, 9000, 0]))])
    (day,) = visits.to_pylist()
    assert spans_h(day) == [(8.5, 8.5), (17, 17)]
    assert list(Days(visits).place_at(np.zeros(3, int), np.array([8 * 60 + 40, 12 * 60, 16 * 60 + 50]))) == [0, -1, 0]


def test_a_stay_is_cut_at_local_midnight_when_the_clocks_change():
    hours = np.arange(22, 30.1, 0.25)
    days = visits_of([trace(hours, hours * 0, "2024-03-09", NEW_YORK, "America/New_York")]).to_pylist()
    assert [(day["date"].day, spans_h(day)) for day in days] == [(9, [(22, 24)]), (10, [(0, 7)])]


def test_records_keep_their_places_and_lose_only_what_is_unusable():
    records = trace(
        [9, 9.01, 9.01, 13, 15, -500_000], [0, 20, 20, 5000, 0, 0], place_id=["a", "b", "b", None, "c", "d"]
    )
    records.lon[4] = np.nan
    (day,) = visits_of([records]).to_pylist()
    assert day["place_id"] == ["a", "b", f"{records.lat[3]:.6f},{records.lon[3]:.6f}"]
    assert (day["kind"], day["start_s"]) == ("records", day["end_s"])
    assert day["lon"] == pytest.approx(records.lon[[0, 1, 3]], abs=1e-7)


def test_the_order_and_division_of_traces_make_no_difference():
    hours = np.arange(0, 48, 0.1)
    east_m = np.where(hours % 24 > 12, 700, 0)
    parts = [trace(hours[part], east_m[part]) for part in (slice(300, None), slice(0, 320))]
    assert visits_of(parts) == visits_of([trace(hours, east_m)])


@pytest.mark.parametrize(
    ("country", "when", "expected"),
    [
        ("US", "2024-07-04", "holiday"),
        ("DE", "2024-07-04", "weekday"),
        ("DE", "2024-07-06", "weekend"),
        ("EG", "2024-08-02", "weekend"),  # a Friday
        ("CN", "2012-09-29", "weekday"),  # a Saturday, worked in exchange for the week after
        ("??", "2024-07-07", "weekend"),
    ],
)
def test_day_types(country, when, expected):
    assert day_type(country, (date.fromisoformat(when) - EPOCH).days) == expected


def test_grid_cells_are_100_m_wide_everywhere():
    rng = np.random.default_rng(0)
    lon, lat = np.r_[rng.uniform(-180, 180, 2000), 180, -180], np.r_[rng.uniform(-85, 85, 2000), 10, 10]
    ids, *centres = grid_cells(lon, lat, 100)
    assert 65 < distance_m(lon, lat, *centres).max() < 71
    assert ids[-1] == ids[-2]
    assert list(grid_cells(*centres, 100)[0]) == list(ids)


def test_known_anchors_win_and_the_rest_is_inferred():
    calls = trace([2, 3, 11, 23], [0, 0, 5000, 0], place_id=["bed", "bed", "desk", "bed"])
    facts = {"ann": {"age": 30, "primary_lon": calls.lon[2], "primary_lat": calls.lat[2]}}
    (day,) = visits_of([calls], facts).to_pylist()
    assert (day["age"], day["gender"]) == (30, None)
    assert (day["primary_place_id"], day["primary_is_known"]) == ("desk", True)
    assert (day["secondary_place_id"], day["secondary_is_known"]) == ("bed", False)


def test_towers_of_two_cities_may_share_an_id():
    there = trace([9, 10], [0, 900], origin=NEW_YORK, person_id="bob", place_id=["1", "2"])
    days = Days(visits_of([trace([9, 10], [0, 900], place_id=["1", "2"]), there]))
    assert len(set(days.observed.place)) == 4


PEOPLE = "person_id,age,gender,home_lon,home_lat\n007,30,female,11.5,48.25\nbob,,male,,\n"


@pytest.mark.parametrize(
    "content",
    [
        PEOPLE.encode("utf-16"),
        b"Survey\r\n\r\nUser ID;Sex;Age (years);Home Lat;Home Longitude\r\n007;F;25-35;48,25;11,5\r\n;;\r\nbob;M;NA",
        b"uid\tage\tgender\tlon_home\tlat_home\tnote\n 007\t30.0\tWoman\t11.5\t48.25\tx\nbob\t\tman\t\t\t\n",
    ],
)
def test_people_as_they_are_saved(tmp_path, content):
    (tmp_path / "clean.csv").write_text(PEOPLE)
    (tmp_path / "other.csv").write_bytes(content)
    clean = read_people(tmp_path / "clean.csv")
    assert clean.select(["person_id", "age", "primary_lat"]).to_pylist()[0] == {
        "person_id": "007",
        "age": 30,
        "primary_lat": 48.25,
    }
    assert read_people(tmp_path / "other.csv") == clean
    pq.write_table(clean.append_column("extra", pa.array([1, 2])), tmp_path / "people.parquet")
    assert read_people(tmp_path / "people.parquet") == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs a header"),
        ("name,age\nann,3", "needs a header"),
        ("id,age\nann,1984", "row 2: the age '1984'"),
        ("id,age\nann,-4", "row 2: the age '-4'"),
        ("id,gender\nann,f\nbob,1", "row 3: the gender '1'"),
        ("id,home_lon,home_lat\nann,11.5,", "home needs a longitude and a latitude"),
        ("id,work_lon,work_lat\nann,35,139", "work needs a longitude and a latitude"),
        ("id,age\nann,3\nann,4", "listed before"),
    ],
)
def test_unclear_people_are_refused(tmp_path, content, message):
    (tmp_path / "people.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        read_people(tmp_path / "people.csv")
