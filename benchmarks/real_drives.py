"""`build` on real 1 Hz drives: what becomes of Columbus's fixes, and the size of `trajectories`.

python -m benchmarks.real_drives FOLDER    leaves the lake and its report there
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import DATA, WORLDTRACE, timed
from worldtrace.pipelines.lake import Lake

_COLUMBUS, _SAN_FRANCISCO = DATA / "matching/columbus_cars", DATA / "matching/san_francisco"
_START = pd.Timestamp("2017-06-01", tz="UTC")  # the source has no dates
_PAPER_RULES = {"short_trace", "too_few_points", "too_short", "too_fast", "too_slow", "loop"}


def write_columbus(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for trip, fixes in pd.read_csv(_COLUMBUS / "segmentation_trips.csv.gz").groupby("TripId"):
        points = "".join(
            f'<trkpt lat="{lat}" lon="{lon}"><time>{(_START + pd.Timedelta(seconds=step)).isoformat()}</time></trkpt>'
            for step, lat, lon in fixes[["Time_Step", "Latitude", "Longitude"]].itertuples(index=False)
        )
        (folder / f"{trip}.gpx").write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')


def outcomes(lake: Lake) -> Counter[str]:
    """Of each fix in the stretches that the extract covers."""
    tables = (lake.delta(name).to_pandas(engine="datafusion") for name in ("traces", "trajectories", "rejections"))
    traces, trajectories, rejections = tables
    trace_of = dict(zip(traces["source_file"].map(lambda path: Path(path).stem), traces["trace_id"], strict=True))
    found: Counter[str] = Counter()
    for stretch in pd.read_csv(_COLUMBUS / "covered.csv").itertuples():
        fates = {}
        for row in trajectories[trajectories["trace_id"] == trace_of[stretch.TripId]].itertuples():
            first = int((row.start_time - _START).total_seconds())
            for at in np.flatnonzero(row.is_observed):
                fates[first + at] = "kept, off the road" if pd.isna(row.way_id[at]) else "kept and matched"
        # The ledger counts fixes and does not place them, so a paper's rule is credited with no more than its count.
        own = rejections[rejections["trace_id"] == trace_of[stretch.TripId]].groupby("reason")["n_points"].sum()
        steps = range(stretch.first_step, stretch.last_step + 1)
        found.update(fates[step] for step in steps if step in fates)
        n_left = sum(step not in fates for step in steps)
        for reason in sorted(own.index, key=lambda reason: reason in _PAPER_RULES):
            found[reason] += (n := min(n_left, int(own[reason])))
            n_left -= n
    return found


def main(folder: Path) -> None:
    write_columbus(folder / "columbus")
    lake = Lake(folder / "lake")
    roads = "--roads", DATA / "roads/columbus_usa.osm.pbf", "--roads", _SAN_FRANCISCO / "roads.osm.pbf"
    timed(*WORLDTRACE, "build", folder / "columbus", _SAN_FRANCISCO / "*.gpx", *roads, "--lake", lake.url)
    timed(*WORLDTRACE, "report", "--lake", lake.url, "--out", folder)
    found = outcomes(lake)
    for fate, n in found.most_common():
        print(f"{n:7,}  {n / found.total():6.1%}  {fate}")
    accounted = sum(found[fate] for fate in {"kept and matched", *_PAPER_RULES})
    print(f"kept and matched, or rejected by a rule of the paper: {accounted / found.total():.1%} of {found.total():,}")
    files = lake.snapshot("trajectories").files
    n_points = sum(lake.open(file).read(["n_points"])["n_points"].to_numpy().sum() for file in files)
    print(f"trajectories: {sum(file.size_bytes for file in files) / n_points:.1f} bytes a point, of {n_points:,}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
