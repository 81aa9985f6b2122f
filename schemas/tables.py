"""The tables of a lake."""

from worldtrace.schemas.embeddings import MODEL_TABLES
from worldtrace.schemas.ledger import FORGOTTEN, INGESTED, PROCESSED, REJECTIONS, RUNS
from worldtrace.schemas.roads import ROADS
from worldtrace.schemas.traces import TRACES
from worldtrace.schemas.trajectories import TRAJECTORIES
from worldtrace.schemas.visits import TABLES_OF_PEOPLE

LAKE_FORMAT_VERSION = 1
LAKE_FORMAT_PROPERTY = "worldtrace.formatVersion"

TABLES = {
    table.name: table for table in (TRACES, TRAJECTORIES, REJECTIONS, ROADS, RUNS, INGESTED, PROCESSED, FORGOTTEN)
}
TABLES |= {table.name: table for table in (*MODEL_TABLES, *TABLES_OF_PEOPLE)}
TABLES_OF_TRACES = tuple(table for table in TABLES.values() if "trace_id" in table.arrow.names)
