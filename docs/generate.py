"""Rewrites the parts of the docs that come from `schemas/`, between their `<!-- name -->` marks."""

import json
import re
from dataclasses import asdict
from pathlib import Path

from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.settings import Settings
from worldtrace.schemas.tables import TABLES


def _tables() -> str:
    reasons = (f"| `{reason.code}` | {reason.stage} | {reason.meaning} |" for reason in Reason)
    sections = [f"## {table.name}\n\n{table.doc}\n\n{table.markdown()}" for table in TABLES.values()]
    return "\n\n".join(
        [*sections, "\n".join(["## Reasons\n", "| Reason | Stage | Meaning |", "|---|---|---|", *reasons])]
    )


def _settings() -> str:
    sections = (
        "\n".join([f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())])
        for name, values in asdict(Settings()).items()
    )
    return "```toml\n" + "\n\n".join(sections) + "\n```"


def regenerated(page: str) -> str:
    parts = {"tables": _tables, "settings": _settings}
    return re.sub(r"(?s)(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", lambda at: f"{at[1]}{parts[at[2]]()}\n{at[3]}", page)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(regenerated(path.read_text()))
