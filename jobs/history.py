"""Deletes what earlier versions of the tables leave behind."""

from worldtrace.jobs.lock import Lock
from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.tables import TABLES, TABLES_OF_TRACES
from worldtrace.schemas.visits import TABLES_OF_PEOPLE

_ERASURE_REQUEST = "_erase"


def vacuum(lake: Lake, lock: Lock, retain_hours: int) -> int:
    """Delete the files that no version of the last hours reads. Returns their number."""
    n_deleted = 0
    for table in TABLES:
        lock.confirm()
        delta = lake.delta(table)
        n_deleted += len(delta.vacuum(retain_hours, dry_run=False, enforce_retention_duration=False, full=True))
    return n_deleted


def request_erasure(lake: Lake) -> None:
    """Noted before rows are removed, so that a job killed between the two steps is finished by the next."""
    storage.write_bytes(f"{lake.url}/{_ERASURE_REQUEST}", b"")


def erase_if_requested(lake: Lake, lock: Lock) -> None:
    """Leave only the present of each table that holds traces or people."""
    if not storage.exists(f"{lake.url}/{_ERASURE_REQUEST}"):
        return
    for table in (*TABLES_OF_TRACES, *TABLES_OF_PEOPLE):
        url, snapshot = lake.table_url(table.name), lake.snapshot(table.name)
        current = {file.name for file in snapshot.files}
        old = [info.base_name for info in storage.list_files(url) if info.base_name not in current]
        if any(column.indexed for column in table.columns):  # the log gives each old file's place and time
            lake.delta(table.name).create_checkpoint()
            entries = sorted(info.base_name for info in storage.list_files(f"{url}/_delta_log"))
            old += [
                f"_delta_log/{name}" for name in entries if name[:20].isdigit() and int(name[:20]) < snapshot.version
            ]
        lock.confirm()
        for name in old:
            storage.delete(f"{url}/{name}")
    storage.delete(f"{lake.url}/{_ERASURE_REQUEST}")
