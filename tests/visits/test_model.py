import json
from datetime import date, datetime, time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch

from benchmarks.visits.population import Population, Town
from benchmarks.visits.sets import visits_of
from tests.visits.test_days import trace
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.model.visits.baselines import RULES, tuned_rule
from worldtrace.model.visits.config import PRESETS
from worldtrace.model.visits.days import Days, Sightings
from worldtrace.model.visits.evaluation import calibration_error, differs_from_neighbours, evaluate_visits
from worldtrace.model.visits.history import history_of
from worldtrace.model.visits.inference import load_visit_model
from worldtrace.model.visits.network import Space2Vec
from worldtrace.model.visits.questions import Questions, held_out_questions
from worldtrace.model.visits.reconstruction import Reconstruction, Request
from worldtrace.model.visits.training import finetune_visits
from worldtrace.schemas.errors import UserError


@pytest.fixture(scope="module")
def model():
    return load_visit_model(device="cpu")


def filled(model, visits, **request):
    return pa.concat_tables(Reconstruction(model, visits, Request(**request)).rows())


def with_places(days, visits, is_moved):
    """The same days, with some of the slots' places swapped for others."""
    moved = Days(visits)
    others = np.random.default_rng(0).integers(len(days.lon), size=len(is_moved))
    moved.observed = moved.observed._replace(place=np.where(is_moved, others, days.observed.place).astype(np.int32))
    return moved


def test_no_answer_depends_on_hidden_visits_or_on_other_test_days(model, town_days, town_visits):
    questions = held_out_questions(town_days, "test", 200)
    observed = town_days.observed
    is_held_out = ~np.isin(observed.day, town_days.of_split("train"))

    def answers(days, questions):
        history = history_of(days, "train", questions)
        rules = [tuned_rule(name, history, questions.take(np.arange(0)), questions, 5) for name in RULES]
        anchors = model.batch(history, questions).anchor_place.numpy()
        return [*model.answer(history, questions, 5), anchors, *rules]

    truth = answers(town_days, questions)
    blind = questions._replace(asked=questions.asked._replace(place=questions.asked.place[::-1].copy()))
    for same, own in zip(answers(with_places(town_days, town_visits, is_held_out), blind), truth, strict=True):
        np.testing.assert_array_equal(same, own)
    # The check can fail: the training days do count.
    for other, own in zip(answers(with_places(town_days, town_visits, ~is_held_out), blind), truth, strict=True):
        assert not np.array_equal(other, own)


def test_visits_hidden_on_training_days_leave_the_history(town_days):
    questions = held_out_questions(town_days, "all", 10**6)
    known = history_of(town_days, "train", questions).known
    hidden = set(zip(questions.days[questions.asked.day], questions.asked.minute, strict=True))
    assert hidden & set(zip(town_days.observed.day, town_days.observed.minute, strict=True)) == hidden
    assert len(known.place)
    assert not hidden & set(zip(known.day, known.minute, strict=True))


def test_the_tables_inferred_anchors_never_reach_the_model(model, town_visits):
    """They come from all days, test days included."""
    moved = town_visits.set_column(
        town_visits.schema.get_field_index("primary_lon"), "primary_lon", pc.add(town_visits["primary_lon"], 0.01)
    )
    assert filled(model, moved, people=["p1"]) == filled(model, town_visits, people=["p1"])


def test_a_training_day_is_not_in_its_own_evidence(model, town_days):
    questions = held_out_questions(town_days, "train", 300)
    for index in range(0, len(questions.days), 40):
        one = questions.take(np.array([index]))
        with_day, without = (model.batch(history_of(town_days, "train", hidden), one) for hidden in (None, one))
        assert torch.equal(with_day.anchor_place, without.anchor_place)
        assert torch.equal(with_day.logged[:, 0], without.logged[:, 0])


@pytest.mark.parametrize("sensor", ["calls", "phone"])
def test_it_beats_the_rules_on_unseen_people_with_honest_probabilities(model, sensor):
    days = Days(Population(Town(n_people=30, n_days=20, sensor=sensor, seed=2)).visits())
    scores, _ = evaluate_visits(model, days, baselines=RULES, max_visits=1500)
    ours = scores.pop("bert4traj")
    assert ours["accuracy"] > max(other["accuracy"] for other in scores.values()) > 0.3
    assert ours["differing_accuracy"] < ours["accuracy"] < ours["top3"] <= ours["top5"] <= 1
    questions = held_out_questions(days, "test", 1500)
    assert calibration_error(model.answer(history_of(days, "train"), questions, 1), questions.asked.place) < 0.07


def test_differing_visits():
    seen = Sightings.of(np.array([2, 1]), np.array([100, 500, 300]), np.array([1, 2, 3]))
    asked = Sightings.of(np.array([4, 2]), np.array([50, 200, 300, 900, 10, 20]), np.array([2, 2, 7, 3, 2, 3]))
    assert list(differs_from_neighbours(Questions(np.arange(2), seen, asked))) == [True, False, True, True, True, False]


def test_space2vec_is_waves_along_three_directions():
    waves = Space2Vec(n_scales=4, hidden_width=8, width=8).waves.unflatten(1, (3, 4))
    assert np.allclose(1 / waves.norm(dim=0), np.geomspace(50, 40_000, 4), rtol=1e-4)
    assert np.allclose(torch.atan2(waves[1], waves[0])[:, 0].rad2deg() % 360, [0, 120, 240], atol=1e-3)


def test_every_slot_is_filled_and_marked(model, town_visits, town_days):
    rows = filled(model, town_visits)
    assert len(rows) == 48 * len(town_visits)
    observed = rows.filter(rows["is_observed"])
    assert observed["place_id"].to_pylist() == town_days.place_id.take(town_days.observed.place).to_pylist()
    assert set(observed["probability"].to_pylist()) == {1}
    chances = np.array(rows.filter(pc.invert(rows["is_observed"]))["top_probability"].to_pylist())
    assert chances.shape[1] == 5
    assert (np.diff(chances) <= 0).all()
    assert 0 < chances.sum(1).min() <= chances.sum(1).max() <= 1


def test_an_answer_does_not_depend_on_what_else_is_asked(model, town_visits):
    day = date(2024, 1, 16)
    whole = filled(model, town_visits).filter((pc.field("person_id") == "p3") & (pc.field("date") == day)).to_pylist()
    for request in ({"dates": [day], "times": [time(3, 15)]}, {"moments": [datetime(2024, 1, 16, 3, 15)]}):
        (row,) = filled(model, town_visits, people=["p3"], **request).to_pylist()
        assert (row["time"].isoformat(), row["is_observed"]) == ("2024-01-16T02:15:00+00:00", False)
        assert row["top_place_id"] == whole[6]["top_place_id"]
        assert row["top_probability"] == pytest.approx(whole[6]["top_probability"], abs=1e-4)


def test_a_day_with_no_visit_is_filled_from_the_others(model, town_visits):
    (row,) = filled(model, town_visits, people=["p3"], moments=[datetime(2024, 2, 6, 3)]).to_pylist()
    assert row["place_id"] == town_visits.filter(pc.field("person_id") == "p3")["primary_place_id"][0].as_py()
    with pytest.raises(UserError, match="no person 'nobody'"):
        filled(model, town_visits, people=["nobody"])


def test_one_record_is_enough_to_train_and_fill(model, tmp_path):
    visits = visits_of([trace([9], [0], place_id=["only"])])
    finetune_visits(Days(visits), Checkpoint(tmp_path), PRESETS["default"], split="all", steps=2)
    assert set(filled(load_visit_model(tmp_path), visits)["place_id"].to_pylist()) == {"only"}
    with pytest.raises(UserError, match="two slots"):
        evaluate_visits(model, Days(visits), "all")


def test_the_papers_form_learns_and_fills_its_34_slots(town_days, town_visits, tmp_path):
    progress = finetune_visits(town_days, Checkpoint(tmp_path), PRESETS["paper"], steps=40, batch_size=32)
    assert progress.best_loss < 0.9 * progress.history[0]["validation_loss"]
    strangers = Population(Town(n_people=2, n_days=3, name="q")).visits()
    rows = filled(load_visit_model(tmp_path), pa.concat_tables([town_visits.slice(0, 3), strangers]))
    assert sorted(set(rows["local_time"].to_pylist()))[::33] == ["06:15", "22:45"]
    # Its vocabulary's other places are not in this table, as after `forget`.
    named = set(pc.list_flatten(rows.filter(pc.invert(rows["is_observed"]))["top_place_id"]).to_pylist())
    assert named <= set(pc.list_flatten(town_visits.slice(0, 3)["place_id"]).to_pylist())


@pytest.mark.parametrize("preset", PRESETS)
def test_100_000_places(town_visits, tmp_path, preset):
    rng, n_days = np.random.default_rng(0), 2500
    rows = town_visits.take(np.zeros(n_days, int))
    lists = {
        "start_s": np.tile(np.arange(40) * 1800, n_days),
        "end_s": np.tile(np.arange(40) * 1800, n_days),
        "place_id": np.arange(40 * n_days).astype(str),
        "lon": rng.uniform(-4, -3, 40 * n_days),
        "lat": rng.uniform(40, 41, 40 * n_days),
    }
    columns = {name: pa.ListArray.from_arrays(np.arange(n_days + 1) * 40, flat) for name, flat in lists.items()}
    columns |= {"person_id": np.arange(n_days).astype(str), "n_points": np.full(n_days, 40)}
    visits = pa.table({name: columns.get(name, rows[name]) for name in rows.column_names}).cast(rows.schema)
    finetune_visits(Days(visits), Checkpoint(tmp_path), PRESETS[preset], split="all", steps=1)
    assert filled(load_visit_model(tmp_path), visits, people=["7"])["place_id"].null_count == 0
    assert ((tmp_path / WEIGHTS_NAME).stat().st_size < 300_000) == (preset == "default")


def test_a_context_left_out_of_training_is_never_read(town_days, town_visits, tmp_path):
    finetune_visits(town_days, Checkpoint(tmp_path), PRESETS["default"], ["demographics"], steps=2, batch_size=8)
    assert json.loads((tmp_path / "config.json").read_text())["without"] == ["demographics"]
    at = town_visits.schema.get_field_index("age")
    older = town_visits.set_column(at, "age", pc.add(town_visits["age"], pa.scalar(30, pa.int32())))
    for model, is_same in ((load_visit_model(tmp_path), True), (load_visit_model(), False)):
        assert (filled(model, older, people=["p1"]) == filled(model, town_visits, people=["p1"])) == is_same
