import shlex
import shutil

import numpy as np
import pytest

import worldtrace
from tests.classification.journeys import N_PEOPLE, journey
from tests.lake.test_docs import blocks, commands
from worldtrace.model.checkpoint import WEIGHTS_NAME, Checkpoint
from worldtrace.model.corpus import observed_tracks
from worldtrace.model.embedding import search
from worldtrace.model.embedding.anomaly import anomalies
from worldtrace.model.embedding.neighbours import BeatenWays
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.tables import TABLES

N_TRAJECTORIES = 4 * N_PEOPLE


@pytest.fixture
def rows(folder, read_table):
    return lambda table: read_table(Lake("lake"), table).cast(TABLES[table].arrow).sort_by("trajectory_id")


def test_embeddings_follow_the_lake_and_the_model(command, rows, folder):
    assert command("embed --lake lake").out.startswith(f"{N_TRAJECTORIES} trajectories added")
    expected = worldtrace.load_model().embed_tracks(observed_tracks(rows("trajectories")))
    np.testing.assert_allclose(rows("embeddings")["embedding"].to_pylist(), expected, atol=1e-4)

    command("build track.gpx --lake lake")
    assert command("embed --lake lake").out.startswith("1 trajectories added")

    other = Checkpoint(shutil.copytree(Checkpoint().url, "other"))
    other.write_tensors(WEIGHTS_NAME, {name: 0.9 * value for name, value in other.read_tensors(WEIGHTS_NAME).items()})
    command("embed --lake lake --model other")
    assert len(rows("embeddings")) == 2 * (N_TRAJECTORIES + 1)
    assert command("embed --lake lake --drop-others").out.startswith("0 trajectories added")
    assert set(rows("embeddings")["model_version"].to_pylist()) == {worldtrace.load_model().version}

    command("forget --owner 100 --lake lake")
    assert rows("embeddings")["trajectory_id"] == rows("trajectories")["trajectory_id"]
    (folder / "stricter.toml").write_text("[cuts]\nspike_min_m = 5")
    command("process --lake lake --settings stricter.toml")
    assert not len(rows("embeddings"))


def test_the_manual_runs_and_its_tables_hold_the_models_answers(command, csv_of, rows, monkeypatch):
    trajectories, model = rows("trajectories"), worldtrace.load_model()
    ids, tracks = trajectories["trajectory_id"].to_pylist(), observed_tracks(trajectories)
    for words in commands("embeddings.md"):
        assert command(shlex.join(words).replace("TRAJECTORY_ID", ids[0])).out
    made = journey("bus")
    for program in blocks("embeddings.md", "python"):
        exec(program, {"lon": made.lon, "lat": made.lat, "seconds": made.seconds})
    for query in blocks("embeddings.md", "sql"):
        assert csv_of(f'sql "{query}" --lake lake --format csv')

    track, recovered, predicted = tracks.track(7), rows("recoveries").to_pylist()[7], rows("predictions").to_pylist()[7]
    for row, at in ((recovered, np.arange(300)), (predicted, 299 + 3 * np.arange(1, 6))):
        np.testing.assert_allclose([row["lon_e6"], row["lat_e6"]], np.array(model.recover(*track, at)) * 1e6, atol=1)

    vectors = model.embed_tracks(tracks)
    monkeypatch.setattr(search, "_MOST_PRODUCTS", 50)  # so that results are merged across many batches
    found = worldtrace.Embeddings("lake", model).similar(vectors[:4], top=5)
    assert found["trajectory_id"].to_pylist() == [ids[i] for i in np.argsort(-vectors[:4] @ vectors.T)[:, :5].ravel()]
    others = [row["trajectory_id"] for row in csv_of(f"similar {ids[0]} --lake lake --top 4")]
    assert others == found["trajectory_id"].to_pylist()[1:5]
    assert len(csv_of("similar track.gpx --lake lake --top 1000")) == N_TRAJECTORIES
    scores = anomalies(tracks, model.locate).score + BeatenWays([tracks]).straying(tracks)
    oddest = [row["trajectory_id"] for row in csv_of("anomalies --lake lake --top 3")]
    assert oddest == [ids[index] for index in np.argsort(-scores)[:3]]
    with pytest.raises(SystemExit, match=r"no trajectory 0{24} is embedded"):
        command(f"similar {'0' * 24} --lake lake")


def test_a_lake_without_the_table_says_what_makes_it(command, csv_of):
    shutil.rmtree("lake/embeddings")
    assert csv_of("sql 'SELECT count(*) AS n FROM embeddings' --lake lake --format csv") == [{"n": "0"}]
    with pytest.raises(SystemExit, match="no embeddings by this model: run `worldtrace embed`"):
        command("similar track.gpx --lake lake")
