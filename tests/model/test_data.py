import json
import shutil
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import worldtrace
from benchmarks.models.drives import append_to_lake
from worldtrace.model.config import PRESETS
from worldtrace.model.corpus import Corpus
from worldtrace.model.loader import SampleStream
from worldtrace.model.prefetch import prefetched
from worldtrace.schemas.errors import UserError


def ids(items):
    return [item["trajectory_id"] for item in items]


def stream(lake, preset="default", **options):
    chosen = PRESETS[preset]
    return SampleStream(Corpus(lake), chosen.sampling, chosen.network.motion, **{"batch_size": 8} | options)


@pytest.mark.parametrize("source", ["drive_lake", "drive_shards"])
def test_items_are_the_observed_points_of_the_split(request, source, splits):
    dataset = worldtrace.TrajectoryDataset(
        request.getfixturevalue(source), split="test", shuffle=False, columns=["n_points"]
    )
    assert len(dataset) == len(splits["test"])
    for item, (lon, lat, seconds) in zip(dataset, splits["test"], strict=True):
        np.testing.assert_allclose([item["lon"], item["lat"], item["seconds"]], [lon, lat, seconds], atol=1e-9, rtol=0)
        assert item["n_points"] == seconds[-1] + 1


def test_ranks_and_workers_share_an_epoch_evenly(drive_lake, monkeypatch):
    everything, shares = ids(worldtrace.TrajectoryDataset(drive_lake)), []
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        dataset = worldtrace.TrajectoryDataset(drive_lake, pool_points=3000)
        batches = list(DataLoader(dataset, batch_size=5, num_workers=2, collate_fn=dataset.collate))
        shares.append([name for batch in batches for name in batch["trajectory_id"]])
        assert len(shares[-1]) == len(dataset) in (27, 28)
        assert all((batch["lat"] != 0).equal(batch["mask"]) for batch in batches)
        assert len(list(worldtrace.TrajectoryDataset(drive_lake, drop_last=True))) == 27
    assert sorted(name for share in shares for name in share) == sorted(everything)


def test_each_epoch_has_its_own_order_in_bounded_memory(drive_lake):
    stored = ids(worldtrace.TrajectoryDataset(drive_lake, shuffle=False))
    dataset, places = worldtrace.TrajectoryDataset(drive_lake, pool_points=8000), []
    for epoch in range(10):
        dataset.set_epoch(epoch)
        places.append(tuple(map(stored.index, ids(dataset))))
    assert len(set(places)) == 10
    assert ids(dataset) == ids(dataset)
    assert abs(np.mean([np.corrcoef(order, range(len(order)))[0, 1] for order in places])) < 0.25
    pools = dataset.corpus.pools((0,), pool_points=8000)
    assert max(len(dataset.corpus.tracks(pool).lon) for pool in pools) < 8000 + 7 * 500  # one row group more at most


def test_a_version_stays_pinned_and_a_lost_file_is_named(tmp_path, drives):
    append_to_lake(tmp_path, {"train": drives[:3]})
    pinned = worldtrace.TrajectoryDataset(tmp_path)
    append_to_lake(tmp_path, {"train": drives[3:5]})
    assert len(list(pinned)) == len(worldtrace.TrajectoryDataset(tmp_path, version=pinned.version)) == 3
    assert len(worldtrace.TrajectoryDataset(tmp_path)) == 5
    shutil.rmtree(tmp_path / "trajectories")
    with pytest.raises(UserError, match="has been cleaned up"):
        list(pinned)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [(None, "neither a lake"), ("{", "damaged"), (json.dumps({"format_version": 99, "table_version": 1}), "upgrade")],
)
def test_other_folders_are_refused(tmp_path, manifest, message):
    if manifest:
        (tmp_path / "_manifest.json").write_text(manifest)
    with pytest.raises(UserError, match=message):
        worldtrace.TrajectoryDataset(tmp_path)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_under_5_percent_is_padding(drive_lake, preset):
    batches = [job() for _, job in islice(stream(drive_lake, preset, batch_size=32)(), 64)]
    is_real = torch.cat([mask.flatten() for batch in batches for mask in (batch.is_visible, batch.is_hidden)])
    assert is_real.float().mean() > 0.95


@pytest.mark.parametrize("pool_points", [6000, 10**6])
def test_a_stream_carries_on_from_any_position_with_any_threads(drive_lake, pool_points):
    batches = stream(drive_lake, rank=1, n_ranks=2, pool_points=pool_points)
    whole = list(islice(prefetched(batches(), 0), 270))
    assert whole[-1][0][0] > 0  # past the first epoch
    for cut in (0, 63, 200):
        with closing(prefetched(batches(whole[cut][0]), 3)) as rest:
            for (position, batch), (expected_position, expected) in zip(rest, whole[cut + 1 :], strict=False):
                assert position == expected_position
                assert all(map(torch.equal, batch, expected, strict=True))


def test_a_readers_error_reaches_the_training_loop():
    def jobs():
        yield 1, lambda: "batch"
        raise UserError("lost")

    batches = prefetched(jobs(), 2)
    assert next(batches) == (1, "batch")
    with pytest.raises(UserError, match="lost"):
        next(batches)
