"""The tables that a model fills from `trajectories`, each with a row per trajectory and model version."""

import pyarrow as pa

from worldtrace.schemas.columns import Column, Table
from worldtrace.schemas.ids import ID_PATTERN
from worldtrace.schemas.traces import TRACE_ID

ROUTE_SIZE = 192  # the first numbers of an embedding; the rest are the encoder's
PARTS = {"both": slice(None), "route": slice(ROUTE_SIZE), "motion": slice(ROUTE_SIZE, None)}
ANOMALY_KINDS = ("jump", "detour")

_INTS = pa.list_(pa.int32())
_KEY = ("trajectory_id", "model_version")


def _table(name: str, doc: str, version_doc: str, *columns: Column) -> Table:
    ids = (
        Column("trajectory_id", pa.string(), "Its row in `trajectories`.", pattern=ID_PATTERN),
        TRACE_ID,
        Column("model_version", pa.string(), version_doc, pattern=ID_PATTERN, indexed=True),
    )
    return Table(name, doc, (*ids, *columns), key=_KEY)


def _points(count_doc: str) -> tuple[Column, ...]:
    return (
        Column("n_points", pa.int32(), count_doc, bounds=(1, None)),
        Column("lon_e6", _INTS, "Degrees times 10^6, WGS84.", bounds=(-180_000_000, 180_000_000), per_point=True),
        Column("lat_e6", _INTS, "Degrees times 10^6, WGS84.", bounds=(-90_000_000, 90_000_000), per_point=True),
    )


EMBEDDINGS = _table(
    "embeddings",
    "What `embed` writes: one row per trajectory and model.",
    "Hash of the model's weights.",
    Column("embedding", pa.list_(pa.float32()), f"A unit vector: {ROUTE_SIZE} numbers of route, then the motion."),
    Column("anomaly", pa.float32(), "How unlike ordinary driving its oddest spot is; seldom over 1.", bounds=(0, 1e9)),
    Column("anomaly_kind", pa.string(), "What that spot looks like.", allowed=ANOMALY_KINDS),
    Column("anomaly_second", pa.int32(), "When it is, from the trajectory's start.", bounds=(0, None)),
)

CLASSIFICATIONS = _table(
    "classifications",
    "What `classify --lake` writes: one row per trajectory and classifier.",
    "Hash of the classifier's weights and classes.",
    Column("label", pa.string(), "The likeliest class; null if there are too few fixes to tell.", nullable=True),
    Column("probability", pa.float32(), "Of that class.", nullable=True, bounds=(0, 1)),
)

RECOVERIES = _table(
    "recoveries",
    "What `recover --lake` writes: each trajectory with the model's points in place of the straight-line filling.",
    "Hash of the model's weights.",
    *_points("Points, one a second, as in `trajectories`."),
)

PREDICTIONS = _table(
    "predictions",
    "What `predict --lake` writes: how each trajectory would go on.",
    "Hash of the model's weights, `--points` and `--interval`.",
    Column(
        "interval_s", pa.float32(), "Point `i` comes `i + 1` of these after the trajectory's end.", bounds=(0, None)
    ),
    *_points("Points forecast."),
)

MODEL_TABLES = (EMBEDDINGS, CLASSIFICATIONS, RECOVERIES, PREDICTIONS)
