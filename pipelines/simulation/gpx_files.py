"""Simulated drives as gzipped GPX files."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from isal import igzip

from worldtrace.pipelines.kernels import helper, kernel
from worldtrace.pipelines.simulation.drives import Drive, Receiver, Simulator

_HEAD = (
    b'<?xml version="1.0" encoding="UTF-8"?>\n'
    b'<gpx version="1.1" creator="WorldTrace simulator" xmlns="http://www.topografix.com/GPX/1/1">\n<trk><trkseg>\n'
)
_TAIL = b"</trkseg></trk>\n</gpx>\n"
_POINT = '<trkpt lat="#" lon="#"><ele>#</ele><time>{:%Y-%m-%d}T#:#:#Z</time></trkpt>\n'
_DECIMALS, _MIN_DIGITS = np.array([7, 7, 1, 0, 0, 3]), np.array([8, 8, 2, 2, 2, 5])
_SHORTEST_S, _LONGEST_S = 180, 540
_FILES_PER_FOLDER = 1_000


def gpx_bytes(drive: Drive) -> bytes:
    start = drive.start_time
    since_midnight_ms = np.rint((drive.seconds + (start.hour * 60 + start.minute) * 60 + start.second) * 1000)
    if since_midnight_ms[-1] >= 86_400_000:
        raise ValueError("the drive runs past midnight")
    numbers = np.empty((6, len(drive.seconds)), np.int64)
    numbers[:3] = np.rint(drive.lat * 1e7), np.rint(drive.lon * 1e7), np.rint(drive.ele * 10)
    numbers[4], numbers[5] = np.divmod(since_midnight_ms.astype(np.int64), 60_000)
    numbers[3], numbers[4] = np.divmod(numbers[4], 60)
    template = np.frombuffer(_POINT.format(start).encode(), np.uint8)
    text = np.empty((len(template) + 6 * 21) * len(drive.seconds), np.uint8)
    return b"".join([_HEAD, text[: _fill_template(template, numbers, text)].data, _TAIL])


@helper
def _write_number(text: np.ndarray, at: int, number: int, decimals: int, min_digits: int) -> int:
    if number < 0:
        text[at] = ord("-")
        at += 1
    n_digits, power = 1, 10
    while n_digits < min_digits or power <= abs(number):
        n_digits, power = n_digits + 1, power * 10
    end = at + n_digits + (decimals > 0)
    rest = np.uint64(abs(number))
    for place in range(end - 1, at - 1, -1):
        if decimals and place == end - 1 - decimals:
            text[place] = ord(".")
        else:
            text[place], rest = np.uint64(48) + rest % np.uint64(10), rest // np.uint64(10)
    return end


@kernel
def _fill_template(template: np.ndarray, numbers: np.ndarray, text: np.ndarray) -> int:
    at = 0
    for point in range(numbers.shape[1]):
        field = 0
        for i in range(len(template)):
            if template[i] == 35:  # "#"
                at = _write_number(text, at, numbers[field, point], _DECIMALS[field], _MIN_DIGITS[field])
                field += 1
            else:
                text[at] = template[i]
                at += 1
    return at


def drive_sizes(n_fixes: int, hz: float, seed: int) -> list[int]:
    """Fixes in each of the drives, about six minutes long, that make up exactly `n_fixes`."""
    n_drives = max(1, round(n_fixes / hz / ((_SHORTEST_S + _LONGEST_S) / 2)))
    ends = np.cumsum(np.random.default_rng(seed).uniform(_SHORTEST_S, _LONGEST_S, n_drives))
    return np.diff(np.rint(ends / ends[-1] * n_fixes), prepend=0).astype(int).tolist()


def write_drives(simulator: Simulator, out: Path, n_fixes: int, receiver: Receiver, seed: int) -> Iterator[int]:
    """Write a file per drive, on all cores. Yields the number of fixes in each."""
    sizes = drive_sizes(n_fixes, receiver.hz, seed)

    def write(index: int) -> int:
        drive = simulator.drive(seed, index, sizes[index], receiver)
        folder = out / f"{index // _FILES_PER_FOLDER:04}" if len(sizes) > _FILES_PER_FOLDER else out
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"drive-{seed}-{index:06}.gpx.gz").write_bytes(igzip.compress(gpx_bytes(drive), 1, mtime=0))
        return sizes[index]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for first in range(0, len(sizes), _FILES_PER_FOLDER):
            yield from pool.map(write, range(len(sizes))[first : first + _FILES_PER_FOLDER])
