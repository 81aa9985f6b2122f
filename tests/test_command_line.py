import subprocess
import sys

import pytest
from deltalake.exceptions import DeltaError

from worldtrace.cli import COMMANDS, main
from worldtrace.jobs import jars
from worldtrace.schemas.errors import StorageError, UserError
from worldtrace.schemas.settings import load_settings

HEAVY = {"pyspark", "torch", "numba", "pyarrow", "numpy"}


def test_help_loads_nothing_heavy():
    script = (
        "import contextlib, sys, worldtrace.cli as cli\n"
        "for name in cli.COMMANDS:\n"
        "    with contextlib.suppress(SystemExit): cli.main([name, '--help'])\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.count("usage: worldtrace") == len(COMMANDS)
    assert not HEAVY & set(done.stderr.split())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("build missing.gpx --no-roads --lake lake", "missing.gpx"),
        ("build drive.gpx --roads missing.osm.pbf --lake lake", "missing.osm.pbf"),
        ("build drive.gpx --roads drive.gpx --lake lake", "drive.gpx"),
        ("build drive.gpx --lake lake", "--no-roads"),
        ("build drive.gpx --no-roads --lake drive.gpx", "is a file"),
        ("build drive.gpx --no-roads --lake drive.gpx/lake", "drive.gpx"),
        ("build drive.gpx --no-roads --lake gs://bucket/lake", "s3a://"),
        ("build drive.gpx --no-roads --lake lake --settings missing.toml", "missing.toml"),
        ("build drive.gpx --no-roads --lake lake --countries missing.json", "missing.json"),
        ("build drive.gpx --no-roads --lake lake --fast", "--fast"),
        ("process --lake lake", "not a lake"),
        ("sql SELECT --lake lake", "not a lake"),
        ("export --lake lake --out out --bbox 1,2,3", "west,south,east,north"),
        ("export --lake lake --out out --since 01/02/2023", "2023-01-31"),
        ("export --lake lake --out out --country Germany", "two-letter"),
        ("forget --lake lake", "say what to forget"),
    ],
)
def test_a_slip_gets_one_line_before_spark_starts(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("worldtrace.jobs.spark.spark_session", lambda *_, **__: pytest.fail("Spark was started"))
    (tmp_path / "drive.gpx").write_text('<gpx><trk><trkseg><trkpt lat="1" lon="1"/></trkseg></trk></gpx>')
    with pytest.raises(SystemExit) as raised:
        main(words.split())
    (line,) = (capsys.readouterr().err or raised.value.code).splitlines()
    assert line.startswith("error: ")
    assert cause in line
    assert not (tmp_path / "lake").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[filters]\nmax_sped_kmh = 100", "did you mean filters.max_speed_kmh"),
        ("max_speed_kmh = 100", "did you mean filters.max_speed_kmh"),
        ("[filters]\nmax_speed_kmh = '100'", "must be a number"),
        ("[filters]\nmin_points = -1", "zero or more"),
        ("[filters]\nmax_speed_kmh = 1,5", "line 2"),
        ("[enrich]\nh3_resolution = 16", "from 0 to 15"),
        ("cuts = 3", "is a section"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, content, cause):
    (tmp_path / "settings.toml").write_text(content)
    with pytest.raises(UserError, match=cause):
        load_settings(tmp_path / "settings.toml")


def test_settings_saved_on_windows_are_read(tmp_path):
    (tmp_path / "settings.toml").write_bytes("[filters]\r\nmax_speed_kmh = 150\r\n".encode("utf-8-sig"))
    assert load_settings(tmp_path / "settings.toml").filters.max_speed_kmh == 150


def test_an_unsuitable_java_is_passed_over_and_none_gets_the_command_to_run(tmp_path, monkeypatch):
    (tmp_path / "release").write_text('JAVA_VERSION="11.0.2"')
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert jars.java_home() != tmp_path
    monkeypatch.setattr(jars, "JAVA_VERSIONS", ())
    with pytest.raises(UserError, match=r"Install it with: .*openjdk"):
        jars.java_home()


def test_installing_jars_replaces_only_their_other_versions(tmp_path, monkeypatch):
    jars.fetch(jars.HADOOP_JARS)
    (folder := tmp_path / "jars").mkdir()
    for name in ("hadoop-client-api-3.4.2.jar", "hadoop-client-api-extras-1.jar"):
        (folder / name).touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    installed = jars.install(jars.HADOOP_JARS)
    assert set(folder.iterdir()) == {*installed, folder / "hadoop-client-api-extras-1.jar"}
    assert all(path.stat().st_size for path in installed)


@pytest.mark.parametrize("kind", [OSError, StorageError, DeltaError])
def test_a_failure_of_storage_gets_one_line(monkeypatch, kind):
    def fail(args):
        raise kind("S3 error\n   \x1b[31m↳\x1b[0m connection closed\n")

    monkeypatch.setattr("worldtrace.commands.maintain.run", fail)
    with pytest.raises(SystemExit, match=r"^error: S3 error: connection closed$"):
        main(["maintain", "--lake", "lake"])
