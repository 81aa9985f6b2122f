"""Questions to a lake's `embeddings` table, a row group at a time and with no Spark."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldtrace.model.corpus import LAKE_POINT_COLUMNS, observed_tracks, scan
from worldtrace.model.embedding.neighbours import BeatenWays
from worldtrace.model.embedding.vectors import part_of
from worldtrace.model.inference import Model
from worldtrace.pipelines.lake import Lake
from worldtrace.schemas.embeddings import EMBEDDINGS, PARTS
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.trajectories import TRAJECTORIES

_IDS = ["trajectory_id", "trace_id"]
_MOST_PRODUCTS = 1 << 24  # held at once


def _vectors(rows: pa.Table) -> np.ndarray:
    return pc.list_flatten(rows["embedding"]).to_numpy().reshape(len(rows), -1)


class Embeddings:
    """Those of one model, in the table's latest version at the time of the call."""

    def __init__(self, lake: str | os.PathLike[str], model: Model) -> None:
        self.lake, self._is_own = Lake(lake), pc.field("model_version") == model.version
        self.lake.delta("traces")
        if not self.lake.has_table(EMBEDDINGS.name) or not next(self._scan(["model_version"]), None):
            raise UserError(f"{self.lake.url} has no embeddings by this model: run `worldtrace embed` with it first")

    def _scan(self, columns: Sequence[str], trajectory_id: str | None = None) -> Iterator[pa.Table]:
        wanted = self._is_own if trajectory_id is None else self._is_own & (pc.field("trajectory_id") == trajectory_id)
        return scan(self.lake, EMBEDDINGS.name, columns, wanted, ["model_version", "trajectory_id"])

    def vector(self, trajectory_id: str) -> np.ndarray:
        for rows in self._scan(["embedding"], trajectory_id):
            return _vectors(rows)[0]
        raise UserError(f"no trajectory {trajectory_id} is embedded; if it is new, run `worldtrace embed` again")

    def similar(self, query: str | np.ndarray, top: int = 10, by: str = "both") -> pa.Table:
        """The trajectories most like one of the lake, which is left out, or like each of some embeddings."""
        if isinstance(query, str):
            found = self.similar(self.vector(query), top + 1, by)
            return found.filter(pc.field("trajectory_id") != query)[:top]
        whole = np.atleast_2d(query).astype(np.float32)
        queries = part_of(whole, by)
        best, kept = np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)
        candidates = EMBEDDINGS.arrow.empty_table().select([*_IDS, "embedding"])
        for group in self._scan(candidates.column_names):
            for rows in map(pa.table, group.to_batches(max(_MOST_PRODUCTS // len(queries), 1))):
                if (vectors := _vectors(rows)).shape[1] != whole.shape[1]:
                    raise UserError(f"a query is a whole embedding of {vectors.shape[1]} numbers, not {whole.shape[1]}")
                products = np.hstack([best, queries @ part_of(vectors, by).T])
                places = np.argpartition(-products, min(top, products.shape[1]) - 1)[:, :top]
                best = np.take_along_axis(products, places, 1)
                numbers = np.hstack([kept, np.tile(len(candidates) + np.arange(len(rows)), (len(queries), 1))])
                needed, kept = np.unique(np.take_along_axis(numbers, places, 1), return_inverse=True)
                candidates = pa.concat_tables([candidates, rows.cast(candidates.schema)]).take(needed)
        found, owner = candidates.take(kept.ravel()), np.repeat(np.arange(len(queries)), kept.shape[1])
        columns = {"query": owner} | {name: found[name] for name in _IDS}
        for part in PARTS:
            products = (part_of(whole, part)[owner] * part_of(_vectors(found), part)).sum(1)
            columns["similarity" if part == "both" else part] = products.astype(np.float64).round(4)
        return pa.table(columns).take(np.lexsort((-best.ravel(), owner)))

    def anomalies(self, top: int = 10) -> pa.Table:
        """The highest by `score`: the model's `anomaly`, plus how far each strays from the ways that others take."""
        found = pa.concat_tables(self._scan([*_IDS, "anomaly", "anomaly_kind", "anomaly_second"]))
        version = self.lake.delta(TRAJECTORIES.name).version()
        read = partial(scan, self.lake, TRAJECTORIES.name, [_IDS[0], *LAKE_POINT_COLUMNS], version=version)
        ways = BeatenWays(map(observed_tracks, read()))
        strays = (rows.select([0]).append_column("straying", [ways.straying(observed_tracks(rows))]) for rows in read())
        found = found.join(pa.concat_tables(strays), _IDS[0], join_type="inner")
        found = found.add_column(2, "score", pc.add(found["anomaly"], found["straying"]))
        return found.sort_by([("score", "descending"), (_IDS[0], "ascending")])[:top]
