"""The commands, queries and programs that the manual shows."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import worldtrace
from docs.generate import regenerated
from tests.sources.samples import write
from worldtrace.cli import COMMANDS, main, parse

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["../README.md", *sorted(path.name for path in DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text())


def commands(page):
    """The words after `worldtrace` on each line of a page's shell blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    words = (shlex.split(line.partition(" > ")[0], comments=True) for line in lines)
    return [line[1:] for line in words if line[:1] == ["worldtrace"]]


@pytest.mark.parametrize("page", ["tables.md", "settings.md"])
def test_generated_pages_are_current(page):
    text = (DOCS / page).read_text()
    assert regenerated(text) == text, "run `make docs`"


def test_links_lead_somewhere():
    for page in (DOCS / name for name in PAGES):
        for path, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], page.name
    assert not [name for name in PAGES[1:] if f"(docs/{name})" not in (DOCS / PAGES[0]).read_text()]


@pytest.mark.parametrize("query", blocks("sql.md", "sql"), ids=lambda query: query[7:27])
def test_queries_find_rows(built, sql, query):
    assert sql(built, query)


def test_commands_and_programs_run(copied, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = "sql.md", "sharing.md"
    for words in (words for page in pages for words in commands(page)):
        main(words)
    program = "\n".join(block for page in pages for block in blocks(page, "python"))
    check = "assert len(train) == table['split'].to_pylist().count('train') > 0"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", f"{program}\n{check}"], env=offline, check=True)


def test_every_command_shown_is_understood():
    shown = [words for page in PAGES for words in commands(page)]
    assert {words[0] for words in shown} >= COMMANDS.keys() - {"demo", "jars", "warm"}
    for words in shown:
        assert parse(words).run


@pytest.fixture(scope="module")
def readers_files(inputs, tmp_path_factory):
    """Small files under the names that the pages use."""
    folder = tmp_path_factory.mktemp("reader")
    main(
        [
            "simulate",
            "--roads",
            str(inputs.folder / "town.osm.pbf"),
            "--fixes",
            "9000",
            "--hz",
            "1",
            "--out",
            f"{folder}/drives",
        ]
    )
    for name in ("city", "ohio", "ohio-latest", "indiana-latest", "extracts/a"):
        write(folder / f"{name}.osm.pbf", (inputs.folder / "town.osm.pbf").read_bytes())
    first = min((folder / "drives").iterdir())
    for name in ("drive.gpx", "track.gpx", "more/a/drive.gpx.gz"):
        write(folder / name, first.read_bytes())
    write(
        folder / "fleet.csv", "truck,time,lon,lat\n7,2024-03-15 13:05:00,-9.1,38.7\n7,2024-03-15 13:05:01,-9.1,38.8\n"
    )
    write(folder / "trips/0.txt", "447000 4636000 1302000000\n447010 4636000 1302000003\n")
    return folder


@pytest.mark.parametrize(
    "page", ["../README.md", "sources.md", "roads.md", "matching.md", "simulation.md", "models.md"]
)
def test_a_page_can_be_followed(page, readers_files, copied, sql, tmp_path, monkeypatch):
    """With little data and training. What needs a server is left to the tests that have one."""
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True))
    given = set(tmp_path.rglob("*"))
    for words in (words for words in commands(page) if "--fetch" not in words):
        smaller = {"simulate": ["--fixes", "999"], "pretrain": ["--steps", "2"], "finetune": ["--steps", "2"]}
        main([word for word in words if "s3a://" not in word] + smaller.get(words[0], []))
    points = worldtrace.read_gpx("drive.gpx")
    names = {"lon": points["lon"].to_numpy(), "lat": points["lat"].to_numpy(), "seconds": range(len(points))}
    names["__name__"] = "__main__"
    for program in blocks(page, "python"):
        exec(program, names)
    for query in blocks(page, "sql"):
        assert sql(copied, query)
    assert set(tmp_path.rglob("*")) - given
