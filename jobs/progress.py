"""Shows a stage's progress on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark import SparkContext

_TERMINAL_EVERY_S, _LOG_EVERY_S = 0.5, 15.0


@contextmanager
def progress(context: SparkContext, label: str) -> Iterator[None]:
    """One line that updates itself on a terminal; in a log, a line now and then."""
    started_s = time.monotonic()
    on_terminal = sys.stderr.isatty()
    done = threading.Event()

    def show(state: str, end: str) -> None:
        line = f"{label}: {state} {time.monotonic() - started_s:.0f} s"
        print(f"\r\x1b[K{line}" if on_terminal else line, end=end, file=sys.stderr, flush=True)

    def watch() -> None:
        tracker = context.statusTracker()
        while not done.wait(_TERMINAL_EVERY_S if on_terminal else _LOG_EVERY_S):
            stages = [stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage]
            tasks = f"{sum(s.numCompletedTasks for s in stages)} of {sum(s.numTasks for s in stages)} tasks,"
            show(tasks if stages else "working,", "" if on_terminal else "\n")

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    state = "stopped after"
    try:
        yield
        state = "done in"
    finally:
        done.set()
        watcher.join()
        show(state, "\n")
