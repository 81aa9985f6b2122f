"""An export's folder: shards are written aside, then moved into place with their card and manifest."""

import json
from typing import Any

from worldtrace.pipelines import storage
from worldtrace.pipelines.sharing.card import card
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.shards import MANIFEST_NAME

WRITING = ".writing"
_STARTED = f"{WRITING}/started"


def check_replaceable(out: str) -> None:
    """An export replaces an earlier one, and nothing else."""
    if storage.exists(f"{out}/{MANIFEST_NAME}") or storage.exists(f"{out}/{_STARTED}"):
        return
    if storage.list_files(out, recursive=True):
        raise UserError(f"{out} holds files that are not an export: give a new or empty folder")


def begin(out: str) -> None:
    check_replaceable(out)
    storage.write_bytes(f"{out}/{_STARTED}", b"")


def finish(out: str, manifest: dict[str, Any]) -> None:
    """While there is a manifest, the shards are the ones it lists."""
    filesystem, root = storage.resolve(out)
    if storage.exists(f"{out}/{MANIFEST_NAME}"):
        storage.delete(f"{out}/{MANIFEST_NAME}")
    for old in storage.list_files(f"{out}/data", recursive=True):
        if old.base_name.startswith("part-") and old.extension == "parquet":
            filesystem.delete_file(old.path)
    for file in manifest["files"]:
        storage.make_folder(f"{out}/{file['path']}".rpartition("/")[0])
        filesystem.move(f"{root}/{WRITING}/{file['path']}", f"{root}/{file['path']}")
    storage.write_bytes(f"{out}/README.md", card(manifest).encode())
    storage.write_bytes(f"{out}/{MANIFEST_NAME}", json.dumps(manifest, indent=1).encode())
    filesystem.delete_dir(f"{root}/{WRITING}")
