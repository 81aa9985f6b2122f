"""Makes batches ahead of the training loop. Threads suffice, as Arrow and our kernels release the GIL."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Queue
from typing import Any

_AHEAD_PER_THREAD = 8


def prefetched(
    jobs: Iterator[tuple[Any, Callable[[], Any]]], n_threads: int, prepare: Callable[[Any], Any] = lambda batch: batch
) -> Generator[tuple[Any, Any]]:
    """Each of an endless stream's labels with its job's batch, in order, whatever the number of threads."""

    def run(label: Any, job: Callable[[], Any]) -> tuple[Any, Any]:
        return label, prepare(job())

    if not n_threads:
        yield from (run(*job) for job in jobs)
        return
    queue: Queue[Future] = Queue(_AHEAD_PER_THREAD * n_threads)
    stop = threading.Event()

    def feed() -> None:
        try:
            while not stop.is_set():
                queue.put(threads.submit(run, *next(jobs)))
        except Exception as error:
            failure: Future = Future()
            failure.set_exception(error)
            queue.put(failure)

    with ThreadPoolExecutor(n_threads) as threads:
        feeder = threading.Thread(target=feed, daemon=True)
        feeder.start()
        try:
            while True:
                yield queue.get().result()
        finally:
            stop.set()
            while not queue.empty():
                queue.get().cancel()
            feeder.join()
