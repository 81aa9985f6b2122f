"""Runs a command on a lake while something goes wrong. Each fault returns what came of it."""

import json
import os
import select
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from tests.stack.processes import kill, started, wait_for
from worldtrace.pipelines import storage


def paths_in(folder):
    return {f"{root}/{name}" for root, _, names in os.walk(folder) for name in names}


def kill_during(words, lake, log, delay_s, n_changes, whole_family):
    """Kill the job, once it has the lock, has made or deleted so many files, and has then run for the delay."""
    seen = paths_in(lake.url)
    with started(["worldtrace", *words, "--lake", lake.url], log) as job:
        lock = Path(lake.url, "_lock")
        wait_for(lambda: job.poll() is not None or f"process {job.pid} " in lock.read_text(), "the lock", every_s=0.02)
        while n_changes > 0 and job.poll() is None:
            time.sleep(0.003)
            before, seen = seen, paths_in(lake.url)
            n_changes -= len(before ^ seen)
        with suppress(subprocess.TimeoutExpired):
            assert job.wait(delay_s) == 0, log.read_text()[-3000:]
            return None
        if whole_family:
            kill(job)
        job.kill()  # if alone, its JVM and tasks go on for a moment
    journals = [json.loads(path.read_text()) for path in Path(lake.url).glob("_pending/*.json")]
    if not journals:
        return "killed with no run open"
    return "killed among its commits" if any(journal["added"] for journal in journals) else "killed at work"


def fill_disk_during(words, lake, spare_bytes):
    """The job gets the lake on a file system with little room; what it leaves there becomes the lake."""
    page = os.sysconf("SC_PAGE_SIZE")
    used_bytes = sum(-(-os.path.getsize(path) // page) * page for path in paths_in(lake.url))
    os.rename(lake.url, aside := f"{lake.url}.aside")
    script = 'a=$1 l=$2; shift 2; cp -a "$a/." "$l" && rm -r "$a" && "$@"; status=$?; cp -a "$l" "$a"; exit $status'
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", used_bytes + spare_bytes, "--tmpfs", lake.url]
    command = [*small_disk, "sh", "-c", script, "sh", aside, lake.url, "worldtrace", *words, "--lake", lake.url]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    shutil.rmtree(lake.url)
    os.rename(aside, lake.url)
    if done.returncode == 0:
        return None
    assert "No space left" in _one_line_error(done.stderr), done.stderr
    return "stopped by a full disk"


def cut_store_during(words, lake, log, delay_s, away_s):
    """The store drops every connection for a while, from the delay after the job's run has opened."""
    with _relay(os.environ["AWS_ENDPOINT_URL"]) as (endpoint, is_away):
        command = ["worldtrace", *words, "--lake", lake.url]
        log.write_text("")
        with started(command, log, env=os.environ | {"AWS_ENDPOINT_URL": endpoint}) as job:
            wait_for(
                lambda: job.poll() is not None or storage.list_files(f"{lake.url}/_pending"), "a run", every_s=0.05
            )
            time.sleep(delay_s)
            if job.poll() == 0:
                return "finished before an outage"
            is_away.set()
            with suppress(subprocess.TimeoutExpired):
                job.wait(away_s)
            is_away.clear()
            if job.wait(300) == 0:
                return "outlasted an outage"
    _one_line_error(log.read_text())
    return "stopped by an outage"


def _one_line_error(output):
    assert "Traceback" not in output, output[-3000:]
    assert output.splitlines()[-1].startswith("error: "), output[-3000:]
    return output.splitlines()[-1]


@contextmanager
def _relay(endpoint):
    store, is_away = urlsplit(endpoint), threading.Event()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection((store.hostname, store.port)) as upstream:
                other = {self.request: upstream, upstream: self.request}
                while not is_away.is_set():
                    for end in select.select(other, [], [], 0.05)[0]:
                        if not (data := end.recv(1 << 16)) or is_away.is_set():
                            return
                        other[end].sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

    with Server(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", is_away
        finally:
            server.shutdown()
