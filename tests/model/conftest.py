import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from benchmarks.models.drives import append_to_lake, simulated
from worldtrace.model.inference import load_model
from worldtrace.pipelines.cleaning.pieces import step_lengths_m
from worldtrace.pipelines.matching.network import RoadNetwork
from worldtrace.pipelines.simulation.town import write_town
from worldtrace.schemas.shards import MANIFEST_NAME, SHARD_FORMAT_VERSION, SHARDS


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    path = tmp_path_factory.mktemp("town") / "town.osm.pbf"
    write_town(path, blocks=16)
    return path


@pytest.fixture(scope="session")
def town_roads(town):
    return RoadNetwork.from_osm(town)


@pytest.fixture(scope="session")
def drives(town):
    """Simulated 1 Hz drives of different lengths. Every third misses a fifth of its fixes."""
    rng, made = np.random.default_rng(0), []
    for index, track in enumerate(simulated(town, n_drives=120, n_fixes=500, seed=7)):
        kept = np.flatnonzero(rng.random(rng.integers(100, 500)) > (0.2 if index % 3 == 0 else 0))
        lon, lat, seconds = (values[kept] for values in track)
        made.append((lon.round(6), lat.round(6), seconds - seconds[0]))
    return made


@pytest.fixture(scope="session")
def splits(drives):
    return {"train": drives[:83], "validation": drives[83:95], "test": drives[95:]}


@pytest.fixture(scope="session")
def drive_lake(tmp_path_factory, splits):
    folder = tmp_path_factory.mktemp("lake")
    append_to_lake(folder, splits, rows_per_group=7)
    return folder


@pytest.fixture(scope="session")
def model():
    return load_model(device="cpu")


@pytest.fixture(scope="session")
def drive_shards(tmp_path_factory, splits):
    """The same drives as an export, with nonsense at the filled points."""
    folder, files = tmp_path_factory.mktemp("shards"), []
    for split, tracks in splits.items():
        rows = []
        for number, (lon, lat, seconds) in enumerate(tracks):
            points = np.zeros((3, int(seconds[-1]) + 1))
            points[:, seconds.astype(int)] = lon, lat, np.ones(len(lon))
            counts = {"trajectory_id": f"{split}{number}", "n_points": points.shape[1], "n_observed": len(lon)}
            counts["length_m"] = step_lengths_m(lon, lat).sum()
            rows.append(counts | {"lon": points[0], "lat": points[1], "is_observed": points[2] > 0})
        files.append({"path": f"{split}.parquet", "split": split})
        pq.write_table(pa.Table.from_pylist(rows, SHARDS.arrow), folder / files[-1]["path"])
    manifest = {"format_version": SHARD_FORMAT_VERSION, "table_version": 1, "files": files}
    (folder / MANIFEST_NAME).write_text(json.dumps(manifest))
    return folder
