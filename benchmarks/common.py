"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

DATA = Path(os.environ.get("WORLDTRACE_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
WORLDTRACE = [sys.executable, "-m", "worldtrace"]


class Timed(NamedTuple):
    seconds: float
    peak_gb: float  # of the whole process tree


def timed(*command: object, quiet: bool = False) -> Timed:
    """Run a command, which must succeed."""
    started_s, peak_bytes = time.monotonic(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL if quiet else None) as child:
        while child.returncode is None:
            with suppress(psutil.Error):
                root = psutil.Process(child.pid)
                peak_bytes = max(peak_bytes, sum(p.memory_info().rss for p in (root, *root.children(recursive=True))))
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.25)
    if child.returncode:
        raise SystemExit(f"failed: {command}")
    return Timed(time.monotonic() - started_s, peak_bytes / 1e9)
