"""What earlier versions wrote opens whole, and what later ones write is refused."""

import json
import tarfile

import pytest

from tests.formats import sample
from tests.made_drives import drive, varying
from worldtrace.cli import main
from worldtrace.model.checkpoint import CHECKPOINT_FORMAT_VERSION
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.shards import SHARD_FORMAT_VERSION
from worldtrace.schemas.tables import LAKE_FORMAT_PROPERTY, LAKE_FORMAT_VERSION, TABLES


@pytest.fixture(params=sorted(sample.HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def folder(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_the_newest_format_has_a_sample():
    assert (
        sample.HERE / f"{max(LAKE_FORMAT_VERSION, SHARD_FORMAT_VERSION, CHECKPOINT_FORMAT_VERSION)}.tar.xz"
    ).exists()


def test_every_stored_value_is_read(folder, expected):
    assert sample.stored_values(folder).items() >= expected["values"].items()


def test_the_tables_have_the_columns_that_jobs_will_write(folder):
    """A change to a table needs a migration, and then a new format."""
    lake = Lake(folder / "lake")
    for name in filter(lake.has_table, TABLES):
        assert lake.open(lake.snapshot(name).files[0]).read().cast(TABLES[name].arrow)


def test_each_checkpoint_gives_the_answers_that_it_gave(folder, expected):
    found = sample.answers(folder)
    for name in sample.CHECKPOINTS:
        assert found[name] == pytest.approx(expected["answers"][name], abs=0.005), name


def test_jobs_carry_on_from_the_lake(spark, folder, read_table):
    def ids(table):
        return set(read_table(Lake("lake"), table)["trace_id"].to_pylist())

    traces, kept = ids("traces"), ids("trajectories")
    (folder / "new.gpx").write_bytes(drive(varying(100)).gpx())
    main(["build", "new.gpx", "--lake", "lake"])
    assert ids("processed") == ids("traces") > traces
    assert ids("trajectories") == kept  # there is no map of the new drive


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("shards/_manifest.json", "pretrain --shards shards --out run"),
        ("unitraj/config.json", "evaluate recovery --lake lake --split all --model unitraj"),
        ("visits/config.json", "reconstruct --lake lake --model visits"),
        ("classification/config.json", "classify --lake lake --model classification"),
        ("generation/config.json", "generate --lake lake --model generation --out trips"),
    ],
)
def test_newer_shards_and_checkpoints_are_refused(folder, path, words):
    (folder / path).write_text(json.dumps(json.loads((folder / path).read_text()) | {"format_version": 99}))
    with pytest.raises(SystemExit, match=r"has format 99.*upgrade"):
        main(words.split())


@pytest.mark.parametrize("words", ["report --out a.html", "pretrain --out run", "reconstruct", "anomalies", "maintain"])
def test_a_newer_lake_is_refused(folder, words):
    for name in filter(Lake("lake").has_table, TABLES):
        Lake("lake").delta(name).alter.set_table_properties({LAKE_FORMAT_PROPERTY: "99"}, raise_if_not_exists=False)
    with pytest.raises(SystemExit, match=r"has format 99.*upgrade"):
        main([*words.split(), "--lake", "lake"])
