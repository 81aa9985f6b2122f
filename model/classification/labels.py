"""A user's file of labels, and which labels make which class."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from worldtrace.pipelines.sources.columns import plain_name
from worldtrace.pipelines.sources.small_tables import read_fields
from worldtrace.schemas.errors import UserError

Classes = dict[str, list[str]]  # the labels that each class stands for

KEYS = ("trajectory_id", "trace_id", "source_id", "person_id")
_HEX_KEYS = KEYS[:2]
_UNDECODED = re.compile(r"\\x[89a-f][\da-f]")
_LABEL_NAMES = ("label", "class", "mode")
GEOLIFE_CLASSES: Classes = {"bike": ["bike"], "bus": ["bus"], "driving": ["car", "taxi"], "walk": ["walk"]}


class LabelFile(NamedTuple):
    key: str  # one of `KEYS`
    labels: dict[str, str]


def plain(label: str) -> str:
    """`Bus ` and `bus` are one label."""
    return " ".join(label.split()).casefold()


def parse_classes(text: str) -> Classes:
    """From `walk,bike,driving=car+taxi`."""
    classes = {}
    for part in filter(str.strip, text.split(",")):
        name, _, labels = part.partition("=")
        classes[plain(name)] = [plain(label) for label in (labels or name).split("+")]
    labels_named = [label for own in classes.values() for label in own]
    if len(classes) < 2 or not all([*classes, *labels_named]) or len(set(labels_named)) < len(labels_named):
        raise UserError(f"--classes {text}: name two or more, each label once, as in walk,bike,driving=car+taxi")
    return dict(sorted(classes.items()))


def each_its_own(labels: Iterable[str]) -> Classes:
    return {label: [label] for label in sorted(set(labels))}


def read_label_file(url: str) -> LabelFile:
    """A table with a header that names an id and the label."""
    (key, _), rows = read_fields(url, _find_fields, f"`label` and one of {', '.join(KEYS)}")
    labels: dict[str, str] = {}
    for _, cells in rows:
        if _UNDECODED.search(cells["label"]):
            raise UserError(f"{url} is not UTF-8 text: save it as CSV in UTF-8")
        labelled = cells[key].lower() if key in _HEX_KEYS else cells[key]
        if labelled and (label := plain(cells["label"])) and labels.setdefault(labelled, label) != label:
            raise UserError(f"{url} labels {labelled} both {labels[labelled]!r} and {label!r}")
    return LabelFile(key, labels)


def _find_fields(header: list[str]) -> dict[str, int]:
    """Beside the ids, a lone column is the label, whatever its name."""
    keys = {key: header.index(plain_name(key)) for key in KEYS if plain_name(key) in header}
    others = [index for index, name in enumerate(header) if name and index not in keys.values()]
    labels = [header.index(name) for name in _LABEL_NAMES if name in header] or others * (len(others) == 1)
    return dict([next(iter(keys.items())), ("label", labels[0])]) if keys and labels else {}
