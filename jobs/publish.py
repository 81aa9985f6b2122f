"""Commits a run's files to several Delta tables as one step, even if the driver is killed midway.

A run leaves a marker in `_pending/`. Once its files have passed the gate, it fills the marker with their list; from
then on the run counts as done, and whoever next holds the lake's lock finishes its commits. The files of a run whose
marker is still empty are deleted.
"""

import json
import time
from dataclasses import asdict, dataclass, field

from deltalake import DeltaTable
from deltalake.transaction import AddAction, CommitProperties, RemoveAction

from worldtrace.jobs.lock import Lock
from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import DataFile, Lake
from worldtrace.schemas.ledger import RUNS
from worldtrace.schemas.tables import LAKE_FORMAT_PROPERTY, LAKE_FORMAT_VERSION, TABLES


@dataclass
class Journal:
    added: list[DataFile] = field(default_factory=list)
    removed: list[DataFile] = field(default_factory=list)
    changes_rows: bool = True  # false for a compaction, which streaming readers may then ignore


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


def record(lake: Lake, run_id: str, journal: Journal) -> None:
    storage.write_bytes(f"{lake.url}/_pending/{run_id}.json", json.dumps(asdict(journal)).encode())


def finish_pending(lake: Lake, lock: Lock) -> None:
    """Make the commits that runs have decided on, and delete the files that they wrote besides."""
    markers = storage.list_files(f"{lake.url}/_pending")
    lock.confirm()  # so none of them is a successor's
    for marker in markers:
        url = f"{lake.url}/_pending/{marker.base_name}"
        if marker.extension == "json":
            run_id = marker.base_name.removesuffix(".json")
            journal = _read_journal(url) if lock.approves(run_id) else Journal()
            for table in TABLES:
                _commit(lake, lock, table, run_id, journal)
                _delete_unpublished(lake, table, run_id, {file.name for file in journal.added})
        storage.delete(url)


def _read_journal(url: str) -> Journal:
    content = json.loads(storage.read_bytes(url))
    added, removed = ([DataFile(**values) for values in content[side]] for side in ("added", "removed"))
    return Journal(added, removed, content["changes_rows"])


def _commit(lake: Lake, lock: Lock, table: str, run_id: str, journal: Journal) -> None:
    added, removed = ([file for file in side if file.table == table] for side in (journal.added, journal.removed))
    if not added and not removed:
        return
    delta = lake.delta(table)
    present = set(delta.get_add_actions()["path"].to_pylist())
    now_ms, is_change = int(time.time() * 1000), journal.changes_rows or table == RUNS.name
    actions: list[AddAction | RemoveAction] = [
        *(AddAction(f.name, f.size_bytes, {}, now_ms, is_change, f.stats) for f in added if f.name not in present),
        *(RemoveAction(f.name, is_change, now_ms, f.size_bytes, {}) for f in removed if f.name in present),
    ]
    if actions:  # none if a killed run got this far
        lock.confirm()
        properties = CommitProperties({"userMetadata": run_id}, max_commit_retries=0)
        delta.create_write_transaction(actions, "append", TABLES[table].arrow, commit_properties=properties)


def _delete_unpublished(lake: Lake, table: str, run_id: str, published: set[str]) -> None:
    for info in storage.list_files(lake.table_url(table)):
        if info.base_name.startswith(f"part-{run_id}-") and info.base_name not in published:
            storage.delete(f"{lake.table_url(table)}/{info.base_name}")
