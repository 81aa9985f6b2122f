"""One writer to a lake at a time."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from worldtrace.pipelines import storage
from worldtrace.schemas.errors import UserError


@contextmanager
def writer_lock(lake_url: str) -> Iterator[None]:
    """The system drops the lock when its holder dies, so a killed job never blocks the next."""
    storage.make_folder(lake_url)
    with open(f"{lake_url}/_lock", "a") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another job is writing to {lake_url}; run this again when it has ended") from None
        yield
