"""Real pieces for the benchmarks of classification, search and anomalies."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from benchmarks.common import DATA, WORLDTRACE
from benchmarks.models.drives import SETS, cleaned, read_set
from worldtrace.model.corpus import Corpus
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines.lake import Lake


def add_work_folder(parser: argparse.ArgumentParser) -> None:
    default = Path(tempfile.gettempdir(), "worldtrace-geolife")
    parser.add_argument("--work", type=Path, default=default, help="keeps a lake of GeoLife (default: %(default)s)")


def geolife_lake(work: Path) -> Path:
    """Under the default rules, with no roads."""
    if not Lake(lake := work / "lake").has_rows("trajectories"):
        sources = DATA.glob(SETS["geolife"][0])
        subprocess.run(
            [*WORLDTRACE, "build", *sources, "--format", "geolife", "--no-roads", "--lake", lake], check=True
        )
    return lake


def pieces(name: str, work: Path, split: str = "all") -> Tracks:
    """Those that a lake keeps. Only GeoLife is taken by split."""
    if name == "geolife":
        corpus = Corpus(geolife_lake(work), split)
        parts = corpus.pools(None)[0]
        by_id = corpus.columns(parts, ["trajectory_id"])["trajectory_id"].to_numpy().argsort()
        return corpus.tracks(parts).take(by_id)
    return Tracks.of(cleaned(trace for people in read_set(name).values() for traces in people for trace in traces))
