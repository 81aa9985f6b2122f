"""The three matchers behind one call. A peer answers once for each setting of its grid."""

import json
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import osmium

from benchmarks.matching.datasets import Roads, Trace
from benchmarks.matching.scores import Driven, driven, driven_along
from worldtrace import RoadNetwork
from worldtrace.pipelines.cache import cache_folder
from worldtrace.pipelines.hashing import content_id
from worldtrace.pipelines.matching.fixes import make_fixes
from worldtrace.pipelines.matching.fmm import FmmNetwork, FmmOptions, corridor, table_bound_m
from worldtrace.pipelines.matching.fmm_process import FmmProcess, script_command
from worldtrace.pipelines.matching.graph import RoadGraph
from worldtrace.pipelines.matching.matcher import match_fixes

FMM_GRID = [
    FmmOptions(26, 16),
    FmmOptions(50, 16, 8, 40),
    FmmOptions(50, 30, 16, 40),
    FmmOptions(50, 50, 16, 80),
    FmmOptions(100, 30, 16, 80),
]
VALHALLA_GRID = [
    {
        "sigma_z": sigma_z,
        "beta": beta,
        "search_radius": radius,
        "turn_penalty_factor": turn,
        "interpolation_distance": step,
    }
    for sigma_z, beta, radius, turn, step in [
        (4, 3, 26, 200, 10),
        (4, 3, 50, 200, 20),
        (8, 3, 50, 200, 30),
        (8, 10, 50, 100, 20),
        (12, 10, 50, 200, 40),
        (20, 10, 50, 200, 60),
        (20, 20, 100, 100, 40),
    ]
]


@dataclass(frozen=True)
class Answer:
    """CPU time runs from arrays to a way and position for each fix. Preparing the roads is not in it."""

    setting: int
    cpu_s: float
    routes: list[Driven]
    n_pieces: int | None = None


def ours(roads: Roads, traces: list[Trace]) -> Iterator[Answer]:
    network = RoadNetwork(roads.tiles)
    started_s = time.process_time()
    matches = [network.match(trace.lon, trace.lat, trace.seconds) for trace in traces]
    cpu_s = time.process_time() - started_s
    yield Answer(0, cpu_s, [driven(m.route_lines) for m in matches], sum(len(m.routes) for m in matches))


@dataclass(frozen=True)
class _PreparedFmm:
    network: FmmNetwork
    options: FmmOptions

    def place(self, graph: RoadGraph, fixes: np.ndarray) -> np.ndarray:
        return self.network.place(fixes, self.options)


def fastmm(roads: Roads, traces: list[Trace]) -> Iterator[Answer]:
    all_fixes = [make_fixes(trace.lon, trace.lat, trace.seconds) for trace in traces]
    segments = np.unique(np.concatenate([corridor(roads.graph, fixes, 100.0) for fixes in all_fixes]))
    bound_m = table_bound_m(all_fixes[0]) if len(traces) == 1 else 1_000.0
    network = FmmNetwork(process := FmmProcess(), roads.graph, segments, bound_m)
    for setting, options in enumerate(FMM_GRID):
        engine, started_s = _PreparedFmm(network, options), process.cpu_s  # only the time in its own process
        matches = [
            match_fixes(engine, roads.graph, make_fixes(t.lon, t.lat, t.seconds), np.arange(len(t.lon))) for t in traces
        ]
        cpu_s = process.cpu_s - started_s
        yield Answer(setting, cpu_s, [driven(m.route_lines) for m in matches], sum(len(m.routes) for m in matches))


def valhalla(roads: Roads, traces: list[Trace]) -> Iterator[Answer]:
    folder = cache_folder(f"benchmarks/valhalla/{content_id(roads.path.read_bytes())}")
    if not (ordered := folder / "roads.osm.pbf").exists():  # Valhalla needs a file sorted by id
        reader = osmium.MergeInputReader()
        reader.add_file(str(roads.path))
        with osmium.SimpleWriter(ordered) as writer:
            reader.apply(writer)
    points = [[trace.lon.tolist(), trace.lat.tolist(), trace.seconds.tolist()] for trace in traces]
    command = [*script_command(Path(__file__).with_name("valhalla_worker.py")), ordered, folder]
    request = json.dumps([(points, options) for options in VALHALLA_GRID])
    output = subprocess.run(command, input=request, stdout=subprocess.PIPE, text=True, check=True).stdout
    for setting, (cpu_s, shapes) in enumerate(json.loads(output.splitlines()[-1])):
        lines = ([np.array(line) for line in shape if len(line) > 1] for shape in shapes)
        yield Answer(setting, cpu_s, [driven_along(roads.graph, own) for own in lines])
