"""Which listed traces are worth downloading. Labels are only hints: `process` judges by the movement."""

import re
from dataclasses import dataclass
from datetime import datetime

from worldtrace.pipelines.crawl.packs import DASHCAM_ACCOUNTS, TraceInfo
from worldtrace.schemas.errors import UserError

_MOTOR_WORDS = (
    "car|cars|motorcar|drive|driving|drove|dashcam|truck|lorry|bus|taxi|motorcycle|motorbike|motorway|roadtrip|"
    "sunnypilot|dragonpilot|openpilot|auto|autofahrt|autobahn|pkw|lkw|motorrad|voiture|camion|camión|moto|coche|carro|"
    "macchina|samochód|авто|автомобиль|машина|車|自動車|汽车|驾车"
)
_MUSCLE_WORDS = (
    "walk|walking|foot|hike|hiking|run|running|bike|bicycle|cycle|cycling|mtb|ski|wandern|wanderung|fahrrad|vélo"
)
_MOTOR, _MUSCLE = (re.compile(rf"(?<![^\W_])({words})(?![^\W_])", re.I) for words in (_MOTOR_WORDS, _MUSCLE_WORDS))


def looks_motorized(info: TraceInfo) -> bool:
    """By account, tag or description; but "hike from the car park" is no drive."""
    if info.owner.casefold() in DASHCAM_ACCOUNTS or any(map(_MOTOR.search, info.tags)):
        return True
    return bool(_MOTOR.search(info.description)) and not any(map(_MUSCLE.search, (info.description, *info.tags)))


@dataclass(frozen=True)
class Selection:
    motorized_only: bool = False
    description_texts: tuple[str, ...] = ()

    def wants(self, info: TraceInfo) -> bool:
        if self.motorized_only and not looks_motorized(info):
            return False
        description = info.description.casefold()
        return not self.description_texts or any(text.casefold() in description for text in self.description_texts)

    @property
    def fingerprint(self) -> str:
        """Changes with anything that could select other traces from pages already read."""
        rule = (_MOTOR_WORDS, _MUSCLE_WORDS, DASHCAM_ACCOUNTS) if self.motorized_only else ()
        return repr((rule, sorted(self.description_texts)))


@dataclass(frozen=True)
class Period:
    """Upload times from `since`, up to but not including `until`."""

    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since >= self.until:
            raise UserError("--since is after --until")

    def __contains__(self, time: datetime) -> bool:
        return (self.since is None or self.since <= time) and (self.until is None or time < self.until)
