"""Commits a run's files to several Delta tables as one step, even if the driver is killed midway.

A run leaves a marker in `_pending/`. Once its files have passed the gate, it fills the marker with their list; from
then on the run counts as done, and whoever next holds the lake's lock finishes its commits. The files of a run whose
marker is still empty are deleted.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import astuple

from deltalake import DeltaTable
from deltalake.transaction import AddAction, CommitProperties, RemoveAction

from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.tables import LAKE_FORMAT_PROPERTY, LAKE_FORMAT_VERSION, TABLES


def create_tables(lake: Lake) -> None:
    for table in TABLES.values():
        if lake.has_table(table.name):
            lake.delta(table.name)  # refuses a format that is not ours
            continue
        url = lake.table_url(table.name)
        storage.make_folder(url)
        DeltaTable.create(
            url,
            table.arrow,
            description=table.doc,
            configuration={LAKE_FORMAT_PROPERTY: str(LAKE_FORMAT_VERSION)},
            storage_options=storage.delta_options(url),
            raise_if_key_not_exists=False,
        )


def begin(lake: Lake, run_id: str) -> None:
    decide(lake, run_id, [], [])


def decide(lake: Lake, run_id: str, added: Sequence[DataFile], removed: Sequence[DataFile]) -> None:
    """Record what the run publishes. `finish_pending` does it."""
    journal = {"added": [astuple(file) for file in added], "removed": [astuple(file) for file in removed]}
    storage.write_bytes(f"{lake.url}/_pending/{run_id}.json", json.dumps(journal).encode())


def finish_pending(lake: Lake) -> None:
    """Make the commits that runs have decided on, and delete the files that they wrote besides."""
    for marker in storage.list_files(f"{lake.url}/_pending"):
        url = f"{lake.url}/_pending/{marker.base_name}"
        if marker.extension == "json":
            run_id = marker.base_name.removesuffix(".json")
            journal = json.loads(storage.read_bytes(url))
            added, removed = ([DataFile(*values) for values in journal[side]] for side in ("added", "removed"))
            for table in TABLES:
                _commit(lake, table, run_id, *([f for f in side if f.table == table] for side in (added, removed)))
                _delete_unpublished(lake, table, run_id, {file.name for file in added})
        storage.delete(url)


def _commit(lake: Lake, table: str, run_id: str, added: list[DataFile], removed: list[DataFile]) -> None:
    if not added and not removed:
        return
    present = {file.name for file in lake.snapshot(table).files}
    now_ms = int(time.time() * 1000)
    actions: list[AddAction | RemoveAction] = [
        *(AddAction(f.name, f.size_bytes, {}, now_ms, True, f.stats) for f in added if f.name not in present),
        *(RemoveAction(f.name, True, now_ms, f.size_bytes, {}) for f in removed if f.name in present),
    ]
    if actions:  # none if a killed run got this far
        properties = CommitProperties(custom_metadata={"userMetadata": run_id})
        lake.delta(table).create_write_transaction(actions, "append", TABLES[table].arrow, commit_properties=properties)


def _delete_unpublished(lake: Lake, table: str, run_id: str, published: set[str]) -> None:
    for info in storage.list_files(lake.table_url(table)):
        if info.base_name.startswith(f"part-{run_id}-") and info.base_name not in published:
            storage.delete(f"{lake.table_url(table)}/{info.base_name}")
