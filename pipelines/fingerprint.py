"""Tells a scheduler, with no Spark, whether a folder or a table has changed. It prints JSON, null if there is no news.

python -m worldtrace.pipelines.fingerprint FOLDER
python -m worldtrace.pipelines.fingerprint LAKE TABLE
"""

import json
import sys
import time

from worldtrace.pipelines import storage
from worldtrace.pipelines.hashing import content_id
from worldtrace.pipelines.lake import Lake

SETTLE_S = 2.0


def of_folder(location: str) -> dict[str, object] | None:
    """None while the folder is empty, or a file in it is still being copied."""
    url = storage.normalize(location)
    earlier = _files(url)
    if not earlier:
        return None
    time.sleep(SETTLE_S)
    files = _files(url)
    if not files or any(files[path] != earlier[path] for path in files.keys() & earlier.keys()):
        return None
    return {"n_files": len(files), "digest": content_id(repr(sorted(files.items())))}


def of_table(location: str, table: str) -> dict[str, object] | None:
    """None until something has been written to it."""
    lake = Lake(location)
    if not lake.has_table(table) or not (snapshot := lake.snapshot(table)).version:
        return None
    return {"version": snapshot.version, "n_rows": sum(file.n_rows for file in snapshot.files)}


def _files(url: str) -> dict[str, tuple[int, int]]:
    root = storage.resolve(url)[1]
    files = storage.list_files(url, recursive=True)
    shown = (file for file in files if "/." not in file.path.removeprefix(root) and file.extension != "partial")
    return {file.path: (file.size, file.mtime_ns) for file in shown}


if __name__ == "__main__":
    print(json.dumps(of_table(*sys.argv[1:]) if sys.argv[2:] else of_folder(sys.argv[1])))
