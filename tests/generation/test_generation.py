import json
from pathlib import Path

import numpy as np
import pytest
import shapely

import worldtrace
from benchmarks.models.drives import cleaned
from tests.generation.test_routes import CORNER
from tests.lake.test_docs import blocks, commands
from worldtrace.cli import main
from worldtrace.model.checkpoint import BUNDLED, WEIGHTS_NAME
from worldtrace.model.generation.training import finetune_generation
from worldtrace.model.plane import to_plane
from worldtrace.model.stepper import Stepper
from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.sources.files import read_traces
from worldtrace.schemas.errors import UserError


@pytest.fixture
def route_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("route.geojson").write_text(json.dumps({"type": "LineString", "coordinates": CORNER}))
    return "route.geojson"


def test_a_trip_follows_its_route_at_a_changing_speed():
    generator, line = worldtrace.load_generator(), np.transpose(CORNER)
    lon, lat, seconds = generator.generate(*line)
    metres = np.transpose(to_plane(lon, lat, 9, 50))
    route = shapely.LineString(np.transpose(to_plane(*line, 9, 50)))
    assert shapely.distance(route, shapely.points(metres)).mean() < 10
    assert distance_m(lon[[0, -1]], lat[[0, -1]], *line[:, [0, -1]]).max() < 30
    np.testing.assert_array_equal(seconds, np.arange(len(lon)))
    speed_mps = np.hypot(*np.diff(metres, axis=0).T)
    assert 1 < speed_mps.std() < speed_mps.max() < 40
    np.testing.assert_array_equal(generator.generate(*line)[0], lon)
    assert not np.array_equal(generator.generate(*line, seed=1)[0], lon)


def test_trips_slow_down_for_a_corner():
    generator, at_corner, elsewhere = worldtrace.load_generator(), [], []
    for seed in range(12):
        lon, lat, _ = generator.generate(*np.transpose(CORNER), seed=seed)
        speed_mps = distance_m(lon[1:], lat[1:], lon[:-1], lat[:-1])
        at_corner.append(speed_mps[distance_m(lon[1:], lat[1:], *CORNER[1]).argmin()])
        elsewhere.append(speed_mps[distance_m(lon[1:], lat[1:], 9.005, 50).argmin()])
    assert np.mean(at_corner) < 0.75 * np.mean(elsewhere)


@pytest.mark.parametrize("out", ["trips", "trips.csv", "trips.gpx"])
def test_the_files_are_marked_and_a_lake_would_keep_them(route_file, out):
    main(["generate", route_file, "--count=3", "--out", out])
    files = sorted(Path(out).iterdir()) if out == "trips" else [Path(out)]
    traces = [trace for file in files for trace in read_traces(file)]
    assert sum(file.read_text().count("synthetic") for file in files) >= sum(map(len, traces))
    assert len(list(cleaned(traces))) == 3


def test_a_lakes_routes_lose_their_ends(matched_lake, splits, tmp_path):
    starts = np.array([(lon[0], lat[0]) for lon, lat, _ in splits["test"]])

    def n_starting_at_a_real_start(*options):
        main(["generate", f"--lake={matched_lake}", "--split=test", f"--out={tmp_path}/trips.csv", *options])
        traces = list(read_traces(tmp_path / "trips.csv"))
        assert len(traces) > 20
        return sum(distance_m(trace.lon[0], trace.lat[0], *starts.T).min() < 30 for trace in traces)

    assert n_starting_at_a_real_start() < 5 < 22 < n_starting_at_a_real_start("--trim=0")


def test_a_trained_generator_beats_constant_speed(matched_lake, trained, tmp_path, capsys):
    options = [f"--model={trained}", f"--heat-maps={tmp_path}/maps.png", "--format=json"]
    main(["evaluate", "generation", f"--lake={matched_lake}", *options])
    scores = json.loads(capsys.readouterr().out)
    for metric in ("speed_divergence", "step_divergence", "acceleration_divergence"):
        assert scores["unitraj"][metric] < scores["constant_speed"][metric] / 4
    assert scores["unitraj"]["density_error"] < scores["real_against_real"]["density_error"] / 2
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")


def test_a_killed_run_on_unmatched_shards_resumes_to_the_same_weights(drive_shards, tmp_path, monkeypatch):
    options, step = {"steps": 4, "validate_every": 2, "batch_size": 4, "remember_places": False}, Stepper.step
    finetune_generation(drive_shards, tmp_path / "whole", **options)
    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "step", lambda self, batch, number: step(self, batch, number) if number < 3 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            finetune_generation(drive_shards, tmp_path / "killed", **options)
    finetune_generation(drive_shards, tmp_path / "killed", **options)
    assert (tmp_path / "killed" / WEIGHTS_NAME).read_bytes() == (tmp_path / "whole" / WEIGHTS_NAME).read_bytes()
    assert not len(worldtrace.load_generator(tmp_path / "whole").network.places.keys)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([f"--model={BUNDLED}"], "holds a unitraj model"),
        (["--out=trips.kml"], "must be a folder"),
        (["--out=route.geojson"], "must be a folder"),
    ],
)
def test_mistakes_get_one_line(route_file, options, message):
    with pytest.raises(SystemExit, match=message):
        main(["generate", route_file, *options])


@pytest.mark.parametrize(("lon", "lat"), [([9], [50]), ([9, 9], [50, 50]), ([9, 10], [50]), ([50, 50], [120, 121])])
def test_a_bad_route_is_refused(lon, lat):
    with pytest.raises(UserError):
        worldtrace.load_generator().generate(lon, lat)


def test_the_manuals_examples_run(route_file, matched_lake, town, capsys):
    Path("lake").symlink_to(matched_lake)
    Path("city.osm.pbf").symlink_to(town)
    quick = {"finetune": ["--steps=2"], "generate": ["--count=2"], "evaluate": ["--max-km=10"]}
    for words in commands("generation.md"):
        main(words + quick[words[0]])
    exec("\n".join(blocks("generation.md", "python")), {})
    assert "constant_speed" in capsys.readouterr().out
