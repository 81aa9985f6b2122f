"""A user's file of labels, and which labels make which class."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from worldtrace.pipelines import storage
from worldtrace.schemas.errors import UserError

Classes = dict[str, list[str]]  # the labels that each class stands for

KEYS = ("trajectory_id", "trace_id", "source_id", "person_id")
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
    """Delimited text, with a header that names an id and the label."""
    try:
        lines = storage.read_bytes(url).decode("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise UserError(f"{url} is not UTF-8 text: save it as CSV in UTF-8") from None
    for number, line in enumerate(lines[:20]):
        for separator in ",;\t|":
            names = [re.sub(r"[\s-]+", "_", plain(cell)) for cell in next(_rows([line], separator))]
            key = next((name for name in KEYS if name in names), None)
            others = [name for name in names if name and name not in KEYS]
            label = next((name for name in _LABEL_NAMES if name in names), others[0] if len(others) == 1 else None)
            if key and label:
                rows = _rows(lines[number + 1 :], separator)
                return LabelFile(key, _labels(url, rows, names.index(key), names.index(label), key in KEYS[:2]))
    raise UserError(f"{url} needs a header with `label` and one of {', '.join(KEYS)}")


def _rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")


def _labels(url: str, rows: Iterable[list[str]], key_at: int, label_at: int, is_hex: bool) -> dict[str, str]:
    labels: dict[str, str] = {}
    for cells in rows:
        if len(cells) > max(key_at, label_at) and (key := cells[key_at].strip()) and (label := plain(cells[label_at])):
            key = key.lower() if is_hex else key
            if labels.setdefault(key, label) != label:
                raise UserError(f"{url} labels {key} both {labels[key]!r} and {label!r}")
    return labels
