"""The commands, queries and programs that the manual shows."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from docs.generate import regenerated
from worldtrace.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text())


@pytest.mark.parametrize("page", ["tables.md", "rules.md"])
def test_generated_pages_are_current(page):
    text = (DOCS / page).read_text()
    assert regenerated(text) == text, "run `make docs`"


def test_links_lead_somewhere():
    pages = [*DOCS.glob("*.md"), DOCS.parent / "README.md"]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


@pytest.mark.parametrize("query", blocks("sql.md", "sql"), ids=lambda query: query[7:27])
def test_queries_find_rows(built, sql, query):
    assert sql(built, query)


def test_commands_and_programs_run(copied, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = "sql.md", "sharing.md"
    for line in (line for page in pages for block in blocks(page, "sh") for line in block.splitlines()):
        main(shlex.split(line.partition(" > ")[0])[1:])
    program = "\n".join(block for page in pages for block in blocks(page, "python"))
    check = "assert len(train) == table['split'].to_pylist().count('train') > 0"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", f"{program}\n{check}"], env=offline, check=True)
