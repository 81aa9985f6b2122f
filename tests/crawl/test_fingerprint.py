import pytest

from worldtrace.pipelines import fingerprint


@pytest.fixture(autouse=True)
def no_wait(monkeypatch):
    monkeypatch.setattr(fingerprint, "SETTLE_S", 0)


def test_only_finished_visible_files_are_news(tmp_path):
    folder = tmp_path / ".hidden parent" / "landing"
    (folder / ".crawl").mkdir(parents=True)
    (folder / ".crawl/state.json").touch()
    (folder / "a.gpx.partial").touch()
    assert fingerprint.of_folder(str(folder)) is None
    (folder / "a.gpx.partial").rename(folder / "a.gpx")
    first = fingerprint.of_folder(str(folder))
    assert first == fingerprint.of_folder(str(folder)) is not None
    (folder / "a.gpx").write_text("more")
    assert fingerprint.of_folder(str(folder)) not in (first, None)


def test_a_growing_file_holds_the_news_back(tmp_path, monkeypatch):
    (tmp_path / "a.gpx").touch()
    monkeypatch.setattr(fingerprint.time, "sleep", lambda _: (tmp_path / "a.gpx").write_text("more"))
    assert fingerprint.of_folder(str(tmp_path)) is None
