"""Starting, awaiting and stopping the stack's servers."""

import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition, what, timeout_s=120, every_s=0.2):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(every_s)
    return result


def family(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def kill(process):
    """As a power cut would."""
    for member in family(process) if process.poll() is None else ():
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


@contextmanager
def frozen(process):
    members = family(process)

    def send(number):
        for member in members:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def listening_addresses(process):
    addresses = set()
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            sockets = member.net_connections("tcp")
            addresses |= {found.laddr.ip.removeprefix("::ffff:") for found in sockets if found.status == "LISTEN"}
    return addresses


@contextmanager
def started(command, log, **options):
    with open(log, "a") as stream:
        process = subprocess.Popen(list(map(str, command)), stdout=stream, stderr=stream, **options)
    try:
        yield process
    finally:
        kill(process)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-5000:]
    return done.stdout
