import pytest
from torch.utils.data import DataLoader

import worldtrace
from tests.model.conftest import drive_lake, drive_shards, drives, splits, town  # noqa: F401
from worldtrace.model.pretraining import pretrain
from worldtrace.pipelines import storage

pytestmark = pytest.mark.stack


@pytest.mark.parametrize("source", ["drive_lake", "drive_shards"])
def test_training_on_s3_gives_the_local_result(request, source, bucket, tmp_path):
    folder, url = request.getfixturevalue(source), f"{bucket}/{source}"
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        storage.write_bytes(f"{url}/{path.relative_to(folder)}", path.read_bytes())
    pretrain(folder, tmp_path, "tiny", steps=4)
    pretrain(url, f"{url}-model", "tiny", steps=4)
    assert storage.read_bytes(f"{url}-model/model.safetensors") == (tmp_path / "model.safetensors").read_bytes()
    assert worldtrace.load_model(f"{url}-model").embed([9, 9.001], [50, 50], [0, 5]).shape == (192 + 32,)

    dataset = worldtrace.TrajectoryDataset(url)
    assert len(list(DataLoader(dataset, batch_size=None, num_workers=2, timeout=120))) == len(dataset)
