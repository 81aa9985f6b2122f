import json
import shlex
import shutil
from itertools import islice

import numpy as np
import pytest
import torch

import worldtrace
from tests.classification.journeys import N_PEOPLE, journey
from tests.lake.test_docs import blocks, commands
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.model.classification.crops import crop_stream
from worldtrace.model.classification.examples import read_examples
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.errors import UserError


def test_walks_are_learned_from_though_the_lake_drops_them(folder, read_table):
    kept = read_table(Lake("lake"), "trajectories")
    assert "walk" not in kept["mode"].to_pylist()
    examples = read_examples("lake")
    assert list(examples.classes) == ["bike", "bus", "driving", "walk"]
    assert np.bincount(examples.targets).tolist() == [N_PEOPLE, N_PEOPLE, 2 * N_PEOPLE, N_PEOPLE]
    assert examples.left_out == {"subway": N_PEOPLE}
    person_of = dict(
        zip(*read_table(Lake("lake"), "traces", ["trace_id", "person_id"]).to_pydict().values(), strict=True)
    )
    in_lake = {(person_of[row["trace_id"]], row["split"]) for row in kept.select(["trace_id", "split"]).to_pylist()}
    assert set(zip(examples.people, examples.splits, strict=True)) == in_lake


def test_evaluate_scores_it_beside_the_baselines(command):
    printed = command("evaluate classification --lake lake --model modes --format json")
    scores = json.loads(printed.out)
    assert list(scores) == ["unitraj", "gradient_boosting", "gru", "lstm", "commonest_class"]
    assert scores["commonest_class"]["accuracy"] == 0.4
    assert all(0.75 <= scores[name]["accuracy"] <= 1 for name in list(scores)[:4])
    assert "flatters" not in printed.err
    assert "flatters" in command("evaluate classification --lake lake --model modes --split all --baselines").err


def test_a_new_track_is_labelled_anywhere_and_at_any_rate(folder):
    classifier = worldtrace.load_classifier("modes")
    for mode, label in {"walk": "walk", "bike": "bike", "bus": "bus", "taxi": "driving"}.items():
        made = journey(mode, seed=9)
        assert classifier.classify(made.lon, made.lat, made.seconds) == label
        assert classifier.classify(made.lon[::7] + 169.25, -made.lat[::7], made.seconds[::7]) == label
    with pytest.raises(UserError, match="needs 10 or more fixes"):
        classifier.classify(made.lon[:9], made.lat[:9], made.seconds[:9])


def test_only_a_frozen_encoder_keeps_its_weights(command):
    command("finetune classification --lake lake --out frozen --frozen --steps 3")
    name, bundled = "encoder.0.query.weight", Checkpoint().read_tensors(WEIGHTS_NAME)
    for model, is_kept in (("frozen", True), ("modes", False)):
        weights = Checkpoint(model).read_tensors(WEIGHTS_NAME)
        assert torch.equal(weights[f"backbone.unitraj.{name}"], bundled[name]) == is_kept


def test_a_stream_resumes_where_it_stopped(folder):
    examples = read_examples("lake")
    whole = list(islice(crop_stream(examples, True, 8, (0,), None), 10))
    rest = crop_stream(examples, True, 8, (0,), whole[5][0])
    assert all(
        torch.equal(job().visible, again().visible) for (_, job), (_, again) in zip(whole[6:], rest, strict=False)
    )


@pytest.mark.parametrize("key", ["trajectory_id", "trace_id"])
def test_labels_may_come_from_a_file(folder, read_table, key):
    ids = sorted(set(read_table(Lake("lake"), "trajectories")[key].to_pylist()))[:6]
    (folder / "own.csv").write_text(f"{key},label\n" + "\n".join(f"{id_},{'ab'[n < 2]}" for n, id_ in enumerate(ids)))
    examples = read_examples("lake", "own.csv")
    per_id = 1 if key == "trajectory_id" else 6  # a trace is cut between its six journeys
    assert (list(examples.classes), np.bincount(examples.targets).tolist()) == (["a", "b"], [4 * per_id, 2 * per_id])


def test_another_lake_is_scored_when_the_first_is_gone(command, folder):
    config = json.loads((path := folder / "modes/config.json").read_text())
    path.write_text(json.dumps(config | {"data": config["data"] | {"source": str(folder / "gone")}}))
    printed = command("evaluate classification --lake lake --model modes --baselines gradient_boosting")
    assert "are gone" in printed.err
    assert "gradient_boosting" in printed.out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("finetune classification --lake lake --out new --labels one.csv --split all", "every labelled track is a"),
        ("finetune classification --lake lake --out new --labels none.csv", "has no track .* that .*none.csv names"),
        ("finetune classification --lake lake --out new --classes walk,bike,tram", "names tram, but no track"),
        ("finetune classification --lake lake --out new --classes ship,tram", "no label is one of ship, tram"),
        ("finetune classification --lake lake --out new --model modes", "holds a classifier model"),
        ("finetune classification --lake geolife --out new", "is not a lake"),
        ("evaluate classification --lake lake --model bundled", "holds a unitraj model"),
        ("classify short.gpx --model modes", "needs 10 or more fixes, and the longest in short.gpx has 5"),
        ("embed --lake lake --model modes", "holds a classifier model"),
    ],
)
def test_mistakes_get_one_line(command, folder, line, message):
    (folder / "one.csv").write_text("person_id,label\n100,a\n101,A")
    (folder / "none.csv").write_text("person_id,label\nnobody,a")
    (folder / "short.gpx").write_bytes(journey("walk")[:5].gpx())
    shutil.copytree(Checkpoint().url, "bundled")
    with pytest.raises(SystemExit, match=rf"^error: .*{message}.*\Z"):
        command(line)


def test_the_manual_runs(command, csv_of, folder):
    shutil.rmtree("modes")
    for words in commands("classification.md"):
        if words[0] not in ("ingest", "process"):  # the fixture has
            printed = command(shlex.join(words) + " --steps 2" * (words[0] == "finetune"))
            (folder / "own.csv").write_text(printed.out)
    made = journey("bus")
    for program in blocks("classification.md", "python"):
        exec(program, {"lon": made.lon, "lat": made.lat, "seconds": made.seconds})
    [counts] = csv_of("sql 'SELECT count(label) AS n, count(*) AS total FROM classifications' --lake lake --format csv")
    assert int(counts["n"]) == int(counts["total"]) == 4 * N_PEOPLE
