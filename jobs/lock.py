"""One writer to a lake at a time: a file lock in a folder, a lease on S3."""

import fcntl
import json
import os
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

from worldtrace.pipelines import storage
from worldtrace.schemas.errors import UserError

LEASE_S = 30.0
_RENEWALS_PER_LEASE = 6


class Lock:
    """A held lock. One on a file lasts as long as its holder, so here there is nothing to check."""

    def confirm(self) -> None:
        """Raise unless the lock has been held without a break until now."""

    def approve(self, run_id: str) -> None:
        """Let a run be published, by this holder or the next. A holder that has lost the lock cannot."""

    def approves(self, run_id: str) -> bool:
        return True


def writer_lock(url: str) -> AbstractContextManager[Lock]:
    """Refuses while another job writes there. A job that was killed does not block the next."""
    return _lease(url) if storage.is_s3(url) else _file_lock(url)


@contextmanager
def _file_lock(url: str) -> Iterator[Lock]:
    storage.make_folder(url)
    with open(f"{url}/_lock", "a+") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            stream.seek(0)
            raise _busy(url, stream.read()) from None
        stream.truncate(0)
        print(_this_process(), end="", file=stream, flush=True)
        yield Lock()


@contextmanager
def _lease(url: str) -> Iterator[Lock]:
    lease, done = _Lease(url), threading.Event()
    lease.take()

    def keep_renewing() -> None:
        while not done.wait(LEASE_S / _RENEWALS_PER_LEASE):
            with suppress(UserError):  # the holder learns of a loss when it next confirms
                lease.confirm()

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        done.set()
        renewer.join()
        with suppress(UserError):  # then it lapses by itself
            lease.release()


class _Lease(Lock):
    """An object that each holder rewrites only if it is as they last saw it.

    A stalled holder can be overtaken at any moment, so no check before a write would be safe. Instead the approval of
    a run is itself a write to the lease: either the next holder inherits it, or it never happens.
    """

    def __init__(self, url: str) -> None:
        import boto3
        from botocore.config import Config

        self._url = url
        bucket, _, key = f"{url.partition('://')[2]}/_lock".partition("/")
        self._object = {"Bucket": bucket, "Key": key}
        config = Config(connect_timeout=10, read_timeout=10, retries={"mode": "standard", "max_attempts": 5})
        self._s3 = boto3.Session().client("s3", storage.s3_region(), endpoint_url=storage.s3_endpoint(), config=config)
        self._state: dict[str, Any] = {"id": uuid.uuid4().hex, "holder": _this_process(), "approved": None}
        self._etag: str | None = None
        self._writing = threading.Lock()

    def take(self) -> None:
        with self._plain_errors():
            state, self._etag, age_s = self._read()
            if state.get("holder") and self._changes_within(LEASE_S - age_s, state["holder"]):
                state, self._etag, _ = self._read()
                if state.get("holder"):
                    raise _busy(self._url, state["holder"])
            self._state["approved"] = state.get("approved")
            if not self._replace():
                raise _busy(self._url, self._read()[0].get("holder"))
            if self._put(IfNoneMatch="*"):
                raise UserError(f"the store behind {self._url} ignores conditional writes, so it cannot be locked")

    def confirm(self) -> None:
        self._update()

    def approve(self, run_id: str) -> None:
        self._update(approved=run_id)

    def approves(self, run_id: str) -> bool:
        return self._state["approved"] == run_id

    def release(self) -> None:
        self._update(holder=None)

    def _changes_within(self, wait_s: float, holder: str) -> bool:
        """A living holder renews the lease or lets it go; a dead one does neither."""
        if wait_s > 0:
            print(f"Waiting up to {wait_s:.0f} s to see if {holder} still writes to {self._url}", file=sys.stderr)
        deadline = time.monotonic() + wait_s
        while time.monotonic() < deadline:
            time.sleep(LEASE_S / 30)
            if self._read()[1] != self._etag:
                return True
        return False

    def _update(self, **changes: str | None) -> None:
        with self._writing, self._plain_errors():
            self._state |= changes
            if not self._replace():
                raise UserError(f"this job stalled and another took over {self._url}; it stops here. Run it again")

    def _replace(self) -> bool:
        if self._put(**{"IfMatch": self._etag} if self._etag else {"IfNoneMatch": "*"}):
            return True
        state, etag, _ = self._read()  # an earlier write of ours may have landed with its answer lost
        return state.get("id") == self._state["id"] and self._put(IfMatch=etag)

    def _put(self, **condition: str | None) -> bool:
        body = json.dumps(self._state | {"nonce": uuid.uuid4().hex})  # an ETag is a hash, so no two writes are alike
        try:
            self._etag = self._s3.put_object(**self._object, Body=body.encode(), **condition)["ETag"]
        except self._s3.exceptions.ClientError as error:
            if error.response["Error"]["Code"] in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                return False
            raise
        return True

    def _read(self) -> tuple[dict[str, Any], str | None, float]:
        """The lease, its ETag, and its age by the store's clock."""
        try:
            reply = self._s3.get_object(**self._object)
        except self._s3.exceptions.NoSuchKey:
            return {}, None, 0
        now = parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
        return json.load(reply["Body"]), reply["ETag"], (now - reply["LastModified"]).total_seconds()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise UserError(f"cannot lock {self._url}: {error}") from None


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _busy(url: str, holder: str | None) -> UserError:
    who = f" ({holder})" if holder else ""
    return UserError(f"another job{who} is writing to {url}; run this again when it has ended")
