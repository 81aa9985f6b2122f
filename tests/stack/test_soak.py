"""One lake goes through kills, a full disk and a lost store, and after each job must equal a lake that met none.

`make soak` runs it at full size. The seed fixes the files and the draws; where a kill lands also depends on timing.
"""

import gzip
import os
import time
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import pytest

from tests.stack import faults
from tests.stack.processes import run
from worldtrace.cli import main
from worldtrace.pipelines import storage
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.simulation.gpx_files import gpx_bytes
from worldtrace.pipelines.simulation.town import write_town
from worldtrace.schemas.tables import TABLES

pytestmark = pytest.mark.stack

SEED = int(os.environ.get("SOAK_SEED", 0))
IS_FULL_SIZE = "SOAK_SEED" in os.environ
JOBS = "ingest", "process", "forget", "maintain"
N_KILLS = dict(zip(JOBS, (8, 8, 7, 7) if IS_FULL_SIZE else (1, 0, 1, 0), strict=True))
FULL_DISK_JOBS, OUTAGE_JOBS = (JOBS, JOBS) if IS_FULL_SIZE else (["process"], [])
FILES_PER_ROUND, DAMAGED_PER_ROUND = 100, 5
DAMAGE = [
    lambda packed, random: packed[: random.randrange(len(packed))],
    lambda packed, random: packed[: len(packed) // 2] + random.randbytes(9) + packed[len(packed) // 2 + 9 :],
    lambda packed, random: random.randbytes(len(packed)),
    lambda packed, random: b"<html>502 Bad Gateway</html>",
    lambda packed, random: b"",
]


class Soak:
    def __init__(self, folder, read_table):
        self.folder, self.read_table, self.random = folder, read_table, Random(SEED)
        self.clean, self.lake = Lake(folder / "clean"), Lake(folder / "lake")
        self.outcomes, self.forgotten, self.n_files = Counter(), [], 0
        write_town(town := folder / "town.osm.pbf", SEED, blocks=24)
        self.simulator = Simulator.from_osm(town)
        for lake in (self.clean, self.lake):
            main(["roads", str(town), "--lake", lake.url])

    def round(self, fault):
        """New files through the four jobs. `fault` gets a job's words, and its seconds and changes with no fault."""
        for job in JOBS:
            words = [job, *self._arguments(job)]
            before, started_s = faults.paths_in(self.clean.url), time.monotonic()
            main([*words, "--lake", self.clean.url])
            fault(words, time.monotonic() - started_s, len(before ^ faults.paths_in(self.clean.url)))
            if storage.is_s3(self.lake.url):
                run("worldtrace", *words, "--lake", self.lake.url)
            else:
                main([*words, "--lake", self.lake.url])
            for table in TABLES.keys() - {"runs"}:
                assert self.rows(self.lake, table) == self.rows(self.clean, table), (job, table)

    def _arguments(self, job):
        if job == "ingest":
            self._write_drives(self.folder / "drives")
            return [str(self.folder / "drives")]
        if job == "forget":
            kept = sorted(set(self.read_table(self.clean, "trajectories", ["trace_id"])["trace_id"].to_pylist()))
            self.forgotten += self.random.sample(kept, 3)
            return ["--trace", *self.forgotten[-3:]]
        return ["--retain-hours", "0"] if job == "maintain" else []

    def _write_drives(self, folder):
        folder.mkdir(exist_ok=True)
        for number in range(FILES_PER_ROUND):
            packed = gzip.compress(gpx_bytes(self.simulator.drive(SEED, self.n_files, 600, Receiver(hz=2))), 1, mtime=0)
            if number < DAMAGED_PER_ROUND:
                packed = DAMAGE[number](packed, self.random)
            (folder / f"{self.n_files}.gpx.gz").write_bytes(packed)
            self.n_files += 1

    def rows(self, lake, table):
        return sorted(hash(repr(row)) for row in self.read_table(lake, table).to_pylist())

    def note(self, job, outcome):
        """A reader must find every table whole, even now."""
        print(f"{job}: {outcome or 'finished before the fault'}")
        self.outcomes[outcome] += 1
        for table in TABLES:
            assert len(self.read_table(self.lake, table)) == sum(f.n_rows for f in self.lake.snapshot(table).files)
        return bool(outcome)

    def kill(self, n_left, words, clean_s, n_changes):
        for _ in range(min(2, n_left[job := words[0]])):
            # Commits take a small part of the time and make most of the changes, so half the kills go by changes.
            by_time = self.random.uniform(0, 2 * clean_s), 0
            moment = self.random.choice([by_time, (0, self.random.randint(2, n_changes))])
            outcome = faults.kill_during(words, self.lake, self.folder / "log", *moment, self.random.random() < 0.5)
            if not self.note(job, outcome):
                break
            n_left[job] -= 1

    def fill_disk(self, words, clean_s, n_changes):
        if words[0] in FULL_DISK_JOBS:
            assert self.note(words[0], faults.fill_disk_during(words, self.lake, self.random.randint(0, 60_000)))

    def move_to(self, url):
        for path in faults.paths_in(self.lake.url) - {f"{self.lake.url}/_lock"}:
            storage.write_bytes(url + path.removeprefix(self.lake.url), Path(path).read_bytes())
        self.lake = Lake(url)

    def cut_store(self, words, clean_s, n_changes):
        if words[0] in OUTAGE_JOBS:
            away_s = 40 if JOBS.index(words[0]) % 2 == SEED % 2 else 3  # the lease lasts 30
            delay_s = self.random.uniform(0, clean_s / 2)
            outcome = faults.cut_store_during(words, self.lake, self.folder / "log", delay_s, away_s)
            self.note(words[0], f"{outcome} of {away_s} s")


def test_faults_lose_and_repeat_nothing(spark, bucket, tmp_path, read_table):
    soak, n_left = Soak(tmp_path, read_table), Counter(N_KILLS)
    while n_left.total():
        soak.round(partial(soak.kill, n_left))
    soak.round(soak.fill_disk)
    if OUTAGE_JOBS:
        soak.move_to(f"{bucket}/soak")
        soak.round(soak.cut_store)

    lake, balance = soak.lake, Counter()
    for table, column, sign in (
        ("traces", "n_points", 1),
        ("trajectories", "n_observed", -1),
        ("rejections", "n_points", -1),
    ):
        for trace_id, n_fixes in zip(*read_table(lake, table, ["trace_id", column]).to_pydict().values(), strict=True):
            balance[trace_id] += sign * n_fixes
    assert set(balance.values()) == {0}
    assert len(balance) == soak.n_files - len(soak.forgotten)
    assert not balance.keys() & set(soak.forgotten)
    assert read_table(lake, "traces")["damage"].null_count <= 0.95 * soak.n_files
    for table in TABLES:
        stored = {file.base_name for file in storage.list_files(lake.table_url(table))}
        assert stored == {file.name for file in lake.snapshot(table).files}
    assert not storage.list_files(f"{lake.url}/_pending")
    print(
        f"\nseed {SEED}: {soak.n_files} files",
        *(f"{n:3} {what}" for what, n in soak.outcomes.items() if what),
        sep="\n",
    )
