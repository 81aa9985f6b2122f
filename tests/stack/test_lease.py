import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.stack.processes import kill
from worldtrace.jobs import lock
from worldtrace.jobs.lock import writer_lock
from worldtrace.schemas.errors import UserError

pytestmark = pytest.mark.stack
LEASE_S = 3
HOLDER = f"""
import sys
from worldtrace.jobs import lock
lock.LEASE_S = {LEASE_S}
with lock.writer_lock(sys.argv[1]) as held:
    held.approve("early")
    print("holding", flush=True)
    held.approve(input())
"""


@pytest.fixture
def url(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_S", LEASE_S)
    return f"{bucket}/{uuid.uuid4().hex}"


@contextmanager
def other_holder(url):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLDER, url], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "holding\n"
            yield process
        finally:
            kill(process)


def test_a_living_holder_keeps_the_lease_past_its_term(url):
    with other_holder(url) as holder:
        time.sleep(LEASE_S + 1)
        with pytest.raises(UserError, match=rf"another job \(process {holder.pid} on"), writer_lock(url):
            pass


def test_a_killed_holder_is_succeeded_and_its_approval_stands(url):
    with other_holder(url):
        pass
    with writer_lock(url) as held:
        assert held.approves("early")


def test_a_stalled_holder_cannot_approve_once_overtaken(url):
    with other_holder(url) as holder:
        holder.send_signal(signal.SIGSTOP)
        with writer_lock(url) as held:
            holder.send_signal(signal.SIGCONT)
            assert "another took over" in holder.communicate("late\n")[1]
            held.confirm()
    with writer_lock(url) as held:
        assert not held.approves("late")


@pytest.mark.parametrize("was_used", [False, True])
def test_of_writers_that_start_together_one_gets_in(url, was_used):
    if was_used:
        with writer_lock(url):
            pass
    start, all_tried = threading.Barrier(6), threading.Barrier(6, timeout=60)

    def try_to_write(_):
        start.wait()
        try:
            with writer_lock(url):
                all_tried.wait()
                return True
        except UserError:
            all_tried.wait()
            return False

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(try_to_write, range(6))) == 1


def test_a_missing_bucket_is_named(bucket):
    with (
        pytest.raises(UserError, match=r"cannot lock s3a://missing/lake.*NoSuchBucket"),
        writer_lock("s3a://missing/lake"),
    ):
        pass
