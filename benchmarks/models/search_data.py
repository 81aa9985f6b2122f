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


def _of_geolife(work: Path, split: str) -> Tracks:
    corpus = Corpus(geolife_lake(work), split)
    parts = corpus.pools(None)[0]
    by_id = corpus.columns(parts, ["trajectory_id"])["trajectory_id"].to_numpy().argsort()
    return corpus.tracks(parts).take(by_id)


def pieces(name: str, work: Path) -> tuple[Tracks, Tracks]:
    """Those that a lake keeps: the ones to score, and the rest, on which the vectors and scores were tuned."""
    if name == "geolife":
        return _of_geolife(work, "test"), Tracks.join([_of_geolife(work, split) for split in ("train", "validation")])
    splits = {
        split: Tracks.of(cleaned(trace for traces in people for trace in traces))
        for split, people in read_set(name).items()
    }
    if name == "columbus":
        return Tracks.join(list(splits.values())), Tracks.of([])
    return splits["test"], Tracks.join([splits["train"], splits["validation"]])
