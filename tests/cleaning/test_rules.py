from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.made_drives import START_S, Drive, drive, varying
from worldtrace.pipelines.cleaning.clean import clean
from worldtrace.pipelines.cleaning.curation import is_curated
from worldtrace.pipelines.cleaning.pieces import MISSING_I32, summarize
from worldtrace.pipelines.geo import METRES_PER_DEGREE, distance_m
from worldtrace.schemas.rules import FilterSettings
from worldtrace.schemas.settings import Settings

DAY_S = 86_400


def outcome(made, settings=None, **fields):
    """The points of each kept piece, and the fixes dropped by reason. Also checks that they add up."""
    cleaned = clean(made.recording(**fields), settings or Settings())
    dropped = Counter()
    for row in cleaned.rejections:
        dropped[row["reason"]] += row["n_points"]
    assert sum(len(kept.piece.seconds) for kept in cleaned.kept) + dropped.total() == len(made.lon)
    return [kept.piece.n_points for kept in cleaned.kept], dict(dropped)


def only(made, **fields):
    (kept,) = clean(made.recording(**fields), Settings()).kept
    return kept


def north(made, rows, metres):
    made.lat[rows] += metres / METRES_PER_DEGREE
    return made


def test_a_good_drive_is_kept_whole():
    assert outcome(drive(varying(200))) == ([200], {})
    kept = only(drive(varying(200)))
    assert (kept.start_s, kept.clock) == (START_S, "utc")
    assert is_curated(kept.piece, Settings())


def test_unusable_fixes_are_dropped_under_their_own_reasons():
    made = drive(varying(200))
    made.lat[10], made.lon[20], made.lat[30] = np.nan, -180.02, 91
    made.seconds[[0, -1]] = np.nan
    made.lon[100:120] = made.lat[100:120] = 0
    assert outcome(made) == ([198], {"no_position": 1, "out_of_range": 2, "no_time": 2, "null_island": 20})


def test_one_coordinate_may_be_zero():
    assert outcome(drive(varying(100), origin=(0.0, 51.48), heading_deg=0)) == ([100], {})


@pytest.mark.parametrize(
    ("uploaded_after_days", "shift_days", "clock"),
    [(7168 + 2, 7168, "rollover_shifted"), (7168 + 400, 0, "rollover_suspected"), (3000, 0, "utc")],
)
def test_a_week_rollover_is_mended_only_if_the_upload_confirms_it(uploaded_after_days, shift_days, clock):
    early_s = START_S - 7168 * DAY_S
    kept = only(drive(varying(100), start_s=early_s), uploaded_ms=(early_s + uploaded_after_days * DAY_S) * 1000)
    assert (kept.start_s, kept.clock, kept.piece.n_points) == (early_s + shift_days * DAY_S, clock, 100)


def test_a_date_older_than_gpx_is_flagged():
    assert only(drive(varying(100), start_s=940_000_000)).clock == "rollover_suspected"


def test_invented_clocks_stay_out():
    assert outcome(drive(varying(100), start_s=0)) == ([], {"placeholder_clock": 100})
    assert outcome(replace(drive(varying(100)), seconds=np.full(100, START_S))) == ([], {"placeholder_clock": 100})
    assert outcome(drive(np.full(100, 14.0), heading_deg=np.arange(100) / 3)) == ([], {"synthetic": 100})


def test_cruise_control_is_not_an_invented_clock():
    assert outcome(drive(28 + 0.15 * np.sin(np.arange(600) / 9))) == ([600], {})


def test_seconds_from_the_start_are_no_placeholder():
    assert only(drive(varying(100), start_s=0), time_is_relative=True).clock == "relative"


@pytest.mark.parametrize("row", [0, 50, 99])
@pytest.mark.parametrize("wild_s", [-62_135_596_800, 2_320_000_000, 9_300_000_000])
def test_one_wild_date_costs_one_fix(row, wild_s):
    made = drive(varying(100))
    made.seconds[row] = wild_s
    assert outcome(made) == ([100 if row == 50 else 99], {"wild_time": 1})


def test_swapped_fixes_are_put_in_order():
    made = drive(varying(100))
    order = np.r_[0:50, 51, 50, 52:100]
    np.testing.assert_array_equal(only(made[order]).piece.lon_e6, only(made).piece.lon_e6)
    np.testing.assert_array_equal(only(made[::-1]).piece.lon_e6, only(made).piece.lon_e6)


@pytest.mark.parametrize("jump_s", [-3600, 3600, -90, 20 * 365 * DAY_S])
def test_a_lasting_clock_jump_is_a_cut(jump_s):
    made = drive(varying(200))
    made.seconds[120:] += jump_s
    assert outcome(made) == ([120, 80], {})


def test_a_track_written_twice_counts_once():
    assert outcome(drive(varying(100))[np.r_[0:100, 0:100]]) == ([100], {"repeated": 100})


def test_the_first_fix_of_each_second_is_kept():
    made = drive(varying(1000, hz=10), hz=10)
    assert outcome(made) == ([100], {"thinned": 900})
    np.testing.assert_allclose(only(made).piece.lon, made.lon[::10], atol=6e-7)
    assert outcome(replace(made, seconds=np.floor(made.seconds))) == ([100], {"thinned": 900})


def test_two_fixes_a_moment_apart_make_no_speed():
    made = drive(varying(100))
    made.seconds[49] += 0.999
    assert outcome(made) == ([100], {})


def test_a_leap_second_leaves_time_rising():
    made = drive(varying(100))
    made.seconds[50:] -= 1
    assert outcome(made) == ([99], {"thinned": 1})


def test_the_grid_is_whole_seconds_through_an_irregular_gap():
    made = drive(varying(400, hz=1 / 0.3), hz=1 / 0.3)[np.r_[0:150, 175:400]]
    piece = only(made).piece
    assert piece.seconds.tolist() == [*range(45), *range(52, 120)]
    filled = piece.filled()
    assert len(filled.lon) == 120
    np.testing.assert_allclose(filled.lon[44:53], np.linspace(piece.lon[44], piece.lon[45], 9), atol=6e-7)


@pytest.mark.parametrize(("gap_s", "pieces"), [(30, [200]), (31, [81, 89])])
def test_a_long_gap_is_cut_and_not_filled(gap_s, pieces):
    assert outcome(drive(varying(200))[np.r_[0:81, 80 + gap_s : 200]]) == (pieces, {})


def test_a_gap_between_segments_is_not_filled():
    made = drive(varying(200))
    assert outcome(made[np.r_[0:80, 85:200]], segment_starts=np.array([0, 80])) == ([80, 115], {})
    assert outcome(made, segment_starts=np.array([0, 80])) == ([200], {})


def test_elevation_is_filled_only_between_known_values():
    ele_dm = np.full(100, MISSING_I32, np.int32)
    ele_dm[[10, 20]] = 100, 200
    filled = only(drive(varying(100)), ele_dm=ele_dm).piece.filled()
    assert filled.ele_dm[[9, 10, 15, 20, 21]].tolist() == [MISSING_I32, 100, 150, 200, MISSING_I32]


@pytest.mark.parametrize(
    ("rows", "metres", "n_points"),
    [([0], 5e5, 199), ([199], 5e5, 199), ([90], 5e5, 200), ([90], 40, 200), ([90, 91, 92], 300, 200), ([1], 900, 200)],
)
def test_stray_fixes_go_and_the_drive_stays(rows, metres, n_points):
    assert outcome(north(drive(varying(200)), rows, metres)) == ([n_points], {"spike": len(rows)})


@given(st.floats(5, 28), st.floats(0, 360), st.floats(45, 500))
def test_a_stray_in_any_direction_costs_only_itself(speed_mps, heading_deg, metres):
    made = north(drive(varying(200, speed_mps), heading_deg), [90], metres)
    assert outcome(made, tags=["car"]) == ([200], {"spike": 1})
    assert 90 not in only(made, tags=["car"]).piece.seconds


@pytest.mark.parametrize("metres", [150, 5e5])
def test_a_lasting_jump_is_a_cut(metres):
    assert outcome(north(drive(varying(200)), slice(120, None), metres)) == ([120, 80], {})


def test_a_u_turn_is_no_spike_even_when_sparse():
    made = drive(varying(400), heading_deg=np.where(np.arange(400) <= 210, 90, 270))
    assert outcome(made[::15]) == ([391], {})


def test_copies_of_an_old_position_are_not_fixes():
    made = drive(varying(241))
    held = np.arange(241) // 12 * 12
    assert outcome(Drive(made.seconds, made.lon[held], made.lat[held])) == ([241], {"repeated": 220})


def test_a_short_stop_stays_and_a_long_one_is_cut_out():
    def with_stop(stop_s):
        return drive(np.r_[varying(100), np.zeros(stop_s), varying(100)])

    assert outcome(with_stop(150)) == ([350], {})
    assert not is_curated(only(with_stop(150)).piece, Settings())
    pieces, dropped = outcome(with_stop(400))
    assert pieces == pytest.approx([100, 100], abs=2)
    assert dropped == {"long_stop": pytest.approx(400, abs=3)}


def test_the_antimeridian_is_crossed_the_short_way():
    made = drive(varying(100), origin=(179.9935, -16.8))
    piece = only(made[np.abs(np.abs(made.lon) - 180) > 0.0005]).piece
    summary = summarize(piece)
    assert summary["length_m"] == pytest.approx(varying(100)[1:].sum(), rel=1e-3)
    assert (summary["min_lon"], summary["max_lon"]) == pytest.approx((179.9935, made.lon[-1]), abs=1e-6)
    assert np.abs(piece.filled().lon).min() > 179.99


def test_distances_are_true_metres_far_from_the_equator():
    assert distance_m(10.0, 60.0, 11.0, 60.0) == pytest.approx(55_597, rel=1e-3)
    assert distance_m(10.0, 60.0, 10.0, 61.0) == pytest.approx(111_195, rel=1e-3)


@pytest.mark.parametrize(
    ("made", "reason"),
    [
        (drive(varying(60)), "short_trace"),
        (drive(varying(600))[::60], "too_few_points"),
        (drive(varying(20, 0.1), hz=1 / 200_000), "too_few_points"),
        (drive(varying(90, 1.0)), "too_short"),
        (drive(varying(200, 78.0)), "too_fast"),
        (drive(varying(1200, 0.12)), "too_slow"),
        (drive(varying(600, 1.4)), "not_motorized"),
        (drive(varying(600, 5.5)), "not_motorized"),
        (drive(varying(220), heading_deg=np.arange(220) * 360 / 219), "loop"),
        (drive(varying(250), heading_deg=np.arange(250) * 3.6), "loop"),
    ],
)
def test_filters_name_their_reason(made, reason):
    assert outcome(made) == ([], {reason: len(made.lon)})


def test_each_piece_is_judged_alone():
    made = drive(np.r_[varying(100), varying(100, 45.0), varying(31)])
    made.seconds[100:] += 100
    made.seconds[200:] += 100
    assert outcome(made) == ([100], {"too_fast": 100, "too_few_points": 31})


def test_a_round_trip_with_a_destination_is_no_loop():
    heading_deg = np.arange(220) * 360 / 219
    made = drive(np.insert(varying(220), 110, np.zeros(90)), np.insert(heading_deg, 110, np.zeros(90)))
    assert outcome(made) == ([310], {})
    assert not is_curated(only(made).piece, Settings())


def test_labels_are_hints_that_speed_must_confirm():
    assert outcome(drive(varying(600, 1.4)), tags=["Car"]) == ([], {"not_motorized": 600})
    assert outcome(drive(varying(600, 5.5)), tags=["bus"]) == ([600], {})
    assert outcome(drive(varying(600, 9.0)), tags=["bike"]) == ([], {"not_motorized": 600})
    assert outcome(drive(varying(600, 22.0)), tags=["bike"]) == ([600], {})


def test_pieces_carry_one_mode_each():
    start_ms = START_S * 1000
    labels = [
        {"start_ms": start_ms, "end_ms": start_ms + 199_000, "mode": "walk"},
        {"start_ms": start_ms + 200_000, "end_ms": start_ms + 299_000, "mode": "bus"},
    ]
    recording = drive(np.r_[varying(200, 1.4), varying(200)]).recording(mode_labels=labels)
    kept = clean(recording, Settings(filters=FilterSettings(motorized_only=False))).kept
    assert [(one.mode, one.piece.n_points) for one in kept] == [("walk", 200), ("bus", 100), (None, 100)]


_FAULTS = st.tuples(
    st.sampled_from(["seconds", "lon", "lat"]),
    st.integers(0, 399),
    st.sampled_from([1, 2, 5, 400]),
    st.sampled_from([np.nan, 1e-4, -1e-3, 0.4, -1, 7, -40]),
)


@given(st.lists(_FAULTS, max_size=12), st.sampled_from([0.2, 1, 5]))
def test_whatever_the_faults_every_fix_is_counted_and_kept_pieces_obey_the_rules(faults, hz):
    made = drive(varying(400, hz=hz), hz=hz, origin=(10.0, 0.0))
    for column, first, length, error in faults:
        getattr(made, column)[first : first + length] += error
    made.lon, made.lat = np.clip(made.lon, -200, 200), np.clip(made.lat, -200, 200)
    outcome(made)
    kept = clean(made.recording(), Settings()).kept
    assert len({one.trajectory_id for one in kept}) == len(kept)
    for one in kept:
        assert one.piece.n_points >= 32
        assert set(np.diff(one.piece.seconds)) <= set(range(1, 31))
        assert summarize(one.piece)["length_m"] >= 100
