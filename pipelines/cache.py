"""The folder for what is fetched or derived once per machine."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """`name` under `WORLDTRACE_CACHE`, or under `worldtrace` in the user's cache."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "worldtrace")
    folder = Path(os.environ.get("WORLDTRACE_CACHE") or default, name).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
