# /// script
# requires-python = ">=3.11,<3.13"
# dependencies = ["fastmm==0.3.2", "gpxpy", "lxml", "numpy", "osmium", "pandas", "pyarrow"]
# ///
"""What people would write without WorldTrace: GPX files in, matched 1 Hz points out, with no lake and no checks.

It runs in the older Python that fastmm needs, takes a request as JSON, and prints its rates as its last line.
"""

import gzip
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import fastmm
import gpxpy
import numpy as np
import osmium
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from lxml import etree

_FILES_PER_TASK = 10


class Fmm:
    """fastmm on one extract, with the settings that were fastest and most accurate at 1 Hz."""

    def __init__(self, roads: str, road_classes: list[str]) -> None:
        ways = [
            (way.id, way.tags.get("oneway") == "yes", [(n.ref, n.lon, n.lat) for n in way.nodes if n.location.valid()])
            for way in osmium.FileProcessor(roads).with_locations().with_filter(osmium.filter.KeyFilter("highway"))
            if way.is_way() and way.tags["highway"] in road_classes
        ]
        uses = Counter(node[0] for _, _, nodes in ways for node in nodes)
        self.metres_per_degree = 111_195 * np.array([np.cos(np.radians(ways[0][2][0][2])), 1])
        self.network, self.way_of_edge = fastmm.Network(), []
        for way_id, is_oneway, nodes in ways:
            junctions = [i for i, node in enumerate(nodes) if i in (0, len(nodes) - 1) or uses[node[0]] > 1]
            for first, last in pairwise(junctions):
                for edge in (nodes[first : last + 1], nodes[first : last + 1][::-1])[: 2 - is_oneway]:
                    line = self.project(np.array(edge)[:, 1:])
                    self.network.add_edge(len(self.way_of_edge), source=edge[0][0], target=edge[-1][0], geom=line)
                    self.way_of_edge.append(way_id)
        self.network.finalize()
        with tempfile.TemporaryDirectory() as folder:
            self.matcher = fastmm.FastMapMatch(self.network, fastmm.TransitionMode.SHORTEST, 300.0, None, folder)

    def project(self, lon_lat: np.ndarray) -> list[tuple[float, float]]:
        return list(zip(*((lon_lat + 180) * self.metres_per_degree).T.tolist(), strict=True))

    def columns(self, lon: np.ndarray, lat: np.ndarray) -> dict[str, np.ndarray]:
        trajectory = fastmm.Trajectory.from_xy_tuples(self.project(np.column_stack([lon, lat])))
        result = self.matcher.match(
            trajectory, max_candidates=8, candidate_search_radius=26, gps_error=16, reverse_tolerance=20
        )
        matched, way_id = np.full((len(lon), 2), np.nan), np.full(len(lon), -1)
        for piece in result.subtrajectories:
            for at, segment in enumerate(piece.segments, piece.start_index + 1):
                edge = segment.edges[-1]
                point = edge.points[-1]
                matched[at], way_id[at] = (point.x, point.y), self.way_of_edge[edge.edge_id]
        matched = matched / self.metres_per_degree - 180
        return {"matched_lon": matched[:, 0], "matched_lat": matched[:, 1], "way_id": way_id}


def researcher(path: Path, fmm: Fmm) -> tuple[int, pa.Table]:
    """gpxpy, pandas and fastmm."""
    with gzip.open(path, "rt") as stream:
        gpx = gpxpy.parse(stream)
    points = [(p.time, p.longitude, p.latitude, p.elevation) for p in gpx.walk(only_points=True)]
    fixes = pd.DataFrame(points, columns=["time", "lon", "lat", "ele"])
    frame = fixes.set_index(pd.to_datetime(fixes.pop("time"), utc=True)).resample("1s").first().interpolate()
    frame = frame.assign(**fmm.columns(frame["lon"].to_numpy(), frame["lat"].to_numpy()))
    return len(points), pa.Table.from_pandas(frame)


def expert(path: Path, fmm: Fmm) -> tuple[int, pa.Table]:
    """lxml's XPath, NumPy, fastmm and pyarrow."""
    root = etree.fromstring(gzip.decompress(path.read_bytes()))

    def values(steps: str, kind: pa.DataType) -> np.ndarray:
        texts = root.xpath(f"g:trk/g:trkseg/g:trkpt/{steps}", namespaces={"g": root.nsmap[None]}, smart_strings=False)
        return pa.array(texts, pa.string()).cast(kind).to_numpy()

    seconds = values("g:time/text()", pa.timestamp("ms", "UTC")).astype("datetime64[s]").astype(np.int64)
    kept_s, firsts = np.unique(seconds, return_index=True)
    grid = np.arange(kept_s[0], kept_s[-1] + 1)
    paths = {"lon": "@lon", "lat": "@lat", "ele": "g:ele/text()"}
    columns = {name: np.interp(grid, kept_s, values(steps, pa.float64())[firsts]) for name, steps in paths.items()}
    return len(seconds), pa.table({"time": grid, **columns, **fmm.columns(columns["lon"], columns["lat"])})


Script = Callable[[Path, Fmm], tuple[int, pa.Table]]
MATCHERS: dict[Path, Fmm] = {}  # by folder of drives; made before the clock starts, and inherited by the workers


def _task(script: Script, paths: list[Path], out: Path) -> int:
    counts, tables = zip(*(script(path, MATCHERS[path.parents[1]]) for path in paths), strict=True)
    pq.write_table(pa.concat_tables(tables), out)
    return sum(counts)


def fixes_per_second(script: Script, paths: list[Path]) -> float:
    """On all cores. Imports and the preparation of the roads are left out, in the script's favour."""
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("fork").Pool() as pool:
        starts = range(0, len(paths), _FILES_PER_TASK)
        tasks = [(script, paths[at : at + _FILES_PER_TASK], Path(folder, f"{at}.parquet")) for at in starts]
        started_s = time.monotonic()
        return sum(pool.starmap(_task, tasks, chunksize=1)) / (time.monotonic() - started_s)


def main() -> None:
    request, rates = json.load(sys.stdin), {}
    MATCHERS.update({Path(drives): Fmm(roads, request["road_classes"]) for drives, roads in request["roads"].items()})
    paths = sorted(path for drives in MATCHERS for path in drives.rglob("*.gpx.gz"))
    for script, files_per_core in ((researcher, 60), (expert, 400)):
        sample = paths[:: max(1, len(paths) // (files_per_core * (os.cpu_count() or 1)))]
        rates[f"{script.__name__}, {len(sample)} files"] = fixes_per_second(script, sample)
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
