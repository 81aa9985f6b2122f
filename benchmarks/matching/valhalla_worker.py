# /// script
# requires-python = ">=3.14"
# dependencies = ["pyvalhalla==3.9.1"]
# ///
"""Runs in an environment of its own: `valhalla_worker.py ROADS FOLDER < request.json > answers.json`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import valhalla
from valhalla.midgard.utils import decode_polyline


def configure(folder: Path, sigma_z: float, beta: float) -> str:
    config = valhalla.get_config(tile_extract="", tile_dir=folder)
    config["mjolnir"].update(concurrency=1)
    config["meili"]["default"].update(sigma_z=sigma_z, beta=beta, breakage_distance=10_000)
    config["service_limits"]["trace"].update(max_shape=100_000, max_distance=1_000_000)
    (path := folder / "config.json").write_text(json.dumps(config))
    return str(path)


def match(actor: Any, trace: list[list[float]], options: dict[str, float]) -> dict[str, Any]:
    attributes = ["edge.way_id", "edge.begin_shape_index", "edge.end_shape_index", "shape", "matched.point"]
    request = {
        "shape": [{"lon": lon, "lat": lat, "time": seconds} for lon, lat, seconds in zip(*trace, strict=True)],
        "costing": "auto",
        "shape_match": "map_snap",
        "trace_options": options,
        "filters": {"action": "include", "attributes": [*attributes, "matched.edge_index"]},
    }
    try:
        return actor.trace_attributes(request)
    except RuntimeError:  # it found no match at all
        return {}


def lines(result: dict[str, Any]) -> list[Any]:
    shape = decode_polyline(result.get("shape", ""))
    return [shape[edge["begin_shape_index"] : edge["end_shape_index"] + 1] for edge in result.get("edges", [])]


def main(roads: str, folder: Path) -> None:
    if not (folder / "built").exists():
        build = ["valhalla_build_tiles", "-c", configure(folder, 4, 3), roads]
        subprocess.run(
            build, check=True, capture_output=True, env=os.environ | {"PATH": os.path.dirname(sys.executable)}
        )
        (folder / "built").touch()
    answers = []
    for traces, options in json.load(sys.stdin):
        actor = valhalla.Actor(configure(folder, options.pop("sigma_z"), options.pop("beta")))
        started_s = time.process_time()
        results = [match(actor, trace, options) for trace in traces]
        answers.append((time.process_time() - started_s, [lines(result) for result in results]))
    print(f"\n{json.dumps(answers)}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
