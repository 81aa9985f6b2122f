"""Every reason for which a file, a piece or a fix is left out of `trajectories`."""

from enum import Enum


class Reason(Enum):
    """The lower-case name goes into `rejections.reason`; the value is its stage and meaning."""

    UNREADABLE_FILE = "ingest", "The file is empty, damaged beyond use, or in no known format."
    NO_TRACK_POINTS = "ingest", "The file holds only routes or waypoints."
    OVER_LIMIT = "ingest", "The file is past a limit on size, nesting or points."
    BAD_ROWS = "ingest", "Rows of a point table that belong to no trace."

    NO_POSITION = "fixes", "Longitude or latitude is missing or unreadable."
    OUT_OF_RANGE = "fixes", "Longitude or latitude is off the globe."
    NULL_ISLAND = "fixes", "The position is 0, 0."
    NO_TIME = "fixes", "The time is missing or unreadable."
    WILD_TIME = "fixes", "The time is impossible, or far from that of its neighbours."
    REPEATED = "fixes", "The fix repeats the one before it, or a second that the trace already has."
    SPIKE = "fixes", "The fix jumps away from the track and back."

    THINNED = "resample", "Not the first fix of its second. This is no fault."
    LONG_STOP = "resample", "The vehicle stood still for longer than a stop in traffic."

    PLACEHOLDER_CLOCK = "filter", "All fixes have one time, or dates from before GPS."
    SYNTHETIC = "filter", "The speed is so constant that the times were invented."
    SHORT_TRACE = "filter", "The whole recording is too brief."
    TOO_FEW_POINTS = "filter", "The piece has too few points."
    TOO_SHORT = "filter", "The piece covers too little ground."
    TOO_FAST = "filter", "The piece goes over the speed limit."
    TOO_SLOW = "filter", "The piece's mean speed is too low."
    NOT_MOTORIZED = "filter", "The piece moves like a walk or a bicycle ride."
    LOOP = "filter", "The piece circles with no destination."

    NO_MAP = "match", "The lake has no roads here. It is tried again when some arrive."
    FAR_FROM_ROADS = "match", "The piece lies too far from its match."

    def __init__(self, stage: str, meaning: str) -> None:
        self.stage = stage
        self.meaning = meaning

    @property
    def code(self) -> str:
        return self.name.lower()

    def row(self, trace_id: str, n_points: int, detail: str | None = None) -> dict[str, object]:
        """A row of `rejections`. The detail never holds a file name, an owner or a position."""
        return {
            "trace_id": trace_id,
            "stage": self.stage,
            "reason": self.code,
            "n_points": n_points,
            "detail": detail or self.meaning,
        }
