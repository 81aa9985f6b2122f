"""Labelled tracks from a lake.

Modes come from `traces`, since by default `trajectories` keeps no walks or bicycle rides.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.model.classification.labels import (
    GEOLIFE_CLASSES,
    Classes,
    LabelFile,
    each_its_own,
    plain,
    read_label_file,
)
from worldtrace.model.corpus import LAKE_POINT_COLUMNS, check_split, observed_tracks, scan
from worldtrace.model.tracks import Tracks
from worldtrace.pipelines import storage
from worldtrace.pipelines.cleaning.clean import clean
from worldtrace.pipelines.cleaning.recording import recordings
from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.trajectory_rows import split_of
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.ledger import RUNS
from worldtrace.schemas.rules import CutSettings, EnrichSettings, FilterSettings
from worldtrace.schemas.settings import Settings
from worldtrace.schemas.traces import TRACES
from worldtrace.schemas.trajectories import TRAJECTORIES

MIN_FIXES = 10
# Bad fixes go, but no way of moving does: stops and tunnels are part of how a mode looks.
_ANY_MODE = Settings(
    cuts=CutSettings(max_gap_s=1200, max_stop_s=86_400),
    filters=FilterSettings(
        min_points=60,
        max_speed_kmh=1200,
        min_mean_speed_kmh=0,
        motorized_only=False,
        reject_loops=False,
        reject_constant_speed=False,
    ),
)


class _Found(NamedTuple):
    track: tuple[np.ndarray, np.ndarray, np.ndarray]
    label: str
    person: str  # or the recording, where the person is unknown
    split: str
    is_geolife: bool = False


@dataclass(frozen=True)
class Examples:
    tracks: Tracks
    targets: np.ndarray  # indices into `classes`
    people: np.ndarray
    splits: np.ndarray
    classes: Classes
    left_out: Counter[str]  # tracks whose label is of no class
    source: dict[str, Any]  # the arguments that make `read_examples` give these again

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def n_people(self) -> int:
        return len(set(self.people))

    @cached_property
    def weights(self) -> np.ndarray:
        """For training. Classes weigh the same, and within one, a person as the square root of their tracks."""
        pairs = np.unique(self.people, return_inverse=True)[1] * len(self.classes) + self.targets
        weights = np.bincount(pairs)[pairs] ** -0.5
        weights /= np.bincount(self.targets, weights)[self.targets]
        return weights / weights.sum()

    def take(self, indices: np.ndarray) -> Examples:
        columns = {name: getattr(self, name)[indices] for name in ("targets", "people", "splits")}
        return replace(self, tracks=self.tracks.take(indices), **columns)

    def of_split(self, split: str) -> Examples:
        return self if check_split(split) == "all" else self.take(np.flatnonzero(self.splits == split))

    def require_rows(self, split: str) -> Examples:
        """Those of the split, which must have some."""
        if not len(chosen := self.of_split(split)):
            found = f"it has {_listed(Counter(self.splits.tolist()))}, and --split all takes them all"
            raise UserError(f"{self.source['source']} has no labelled tracks in its {split} split: {found}")
        return chosen

    def __str__(self) -> str:
        counts = dict(zip(self.classes, np.bincount(self.targets, minlength=len(self.classes)).tolist(), strict=True))
        text = f"{len(self):,} tracks of {self.n_people:,} people or recordings: {_listed(counts)}"
        return text + (f" (other labels in the lake: {_listed(self.left_out)})" if self.left_out else "")


def _listed(counts: dict[str, int], most: int = 12) -> str:
    named = [f"{name} {count:,}" for name, count in sorted(counts.items())]
    return ", ".join(named[:most] + ["..."] * (len(named) > most))


def read_examples(
    lake: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None = None,
    classes: Classes | None = None,
    version: int | None = None,
) -> Examples:
    """The stretches of `traces` that have a mode, or what the file `labels` names. `version` is of the table read."""
    source, labels_url = Lake(lake), None if labels is None else storage.normalize(labels)
    file = None if labels_url is None else read_label_file(labels_url)
    if file and file.key == "trajectory_id":
        version = source.delta(TRAJECTORIES.name, version).version()
        found = list(_labelled_trajectories(source, version, file))
    else:
        version = source.delta(TRACES.name, version).version()
        found = list(_labelled_stretches(source, version, file))
    found = [item for item in found if len(item.track[0]) >= MIN_FIXES]
    if not found:
        lack = f"that {labels_url} names" if file else "with a mode: ingest a `mode` column, or give --labels FILE"
        raise UserError(f"{source.url} has no track of {MIN_FIXES} fixes, a minute and 100 m {lack}")
    found.sort(key=lambda item: (item.person, *(values[:2].tobytes() for values in item.track)))  # not by file

    if classes is None:
        is_geolife = all(item.is_geolife for item in found)
        classes = GEOLIFE_CLASSES if is_geolife else each_its_own(item.label for item in found)
    targets = {label: index for index, own in enumerate(classes.values()) for label in own}
    left_out = Counter(item.label for item in found if item.label not in targets)
    if not (found := [item for item in found if item.label in targets]):
        raise UserError(f"no label is one of {', '.join(targets)}; {source.url} has {_listed(left_out)}")
    tracks, names, people, splits, _ = zip(*found, strict=True)
    return Examples(
        Tracks.of(tracks),
        np.array([targets[name] for name in names]),
        np.array(people),
        np.array(splits),
        classes,
        left_out,
        {"source": source.url, "labels": labels_url, "table_version": version},
    )


def _labelled_trajectories(lake: Lake, version: int, file: LabelFile) -> Iterator[_Found]:
    columns = ["trajectory_id", "trace_id", "split", *LAKE_POINT_COLUMNS]
    named = pc.field("trajectory_id").isin(pa.array(list(file.labels), pa.string()))
    for rows in scan(lake, TRAJECTORIES.name, columns, named, columns[:1], version):
        tracks = observed_tracks(rows)
        for index, row in enumerate(rows.select(columns[:3]).to_pylist()):
            yield _Found(tracks.track(index), file.labels[row["trajectory_id"]], row["trace_id"], row["split"])


def _labelled_stretches(lake: Lake, version: int, file: LabelFile | None) -> Iterator[_Found]:
    key, shares = file.key if file else "mode_labels", _split_shares(lake)
    wanted = pc.field(key).isin(pa.array(list(file.labels), pa.string())) if file else pc.field(key).is_valid()
    for rows in scan(lake, TRACES.name, None, wanted, [key], version):
        keys, formats = rows[key].to_pylist(), rows["source_format"].to_pylist()
        for recording, own_key, source_format in zip(recordings(rows), keys, formats, strict=True):
            person = recording.person_id or recording.trace_id
            for kept in clean(replace(recording, mode_labels=None) if file else recording, _ANY_MODE).kept:
                if label := file.labels[own_key] if file else plain(kept.mode or ""):
                    track = kept.piece.lon, kept.piece.lat, kept.piece.seconds.astype(np.float64)
                    yield _Found(
                        track, label, person, split_of(person, shares), not file and source_format == "geolife"
                    )


def _split_shares(lake: Lake) -> EnrichSettings:
    """Those of the latest `process`, so that a person is on the same side here as in `trajectories`."""
    processed = (pc.field("job") == "process") & (pc.field("status") == "published")
    tables = scan(lake, RUNS.name, ["started_at", "settings"], processed, ["job", "status"])
    runs = [tuple(row.values()) for rows in tables for row in rows.to_pylist()]
    return EnrichSettings(**json.loads(max(runs)[1])["enrich"]) if runs else EnrichSettings()
