"""All settings, and the TOML file that changes them."""

import dataclasses
import difflib
import math
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worldtrace.schemas.errors import UserError
from worldtrace.schemas.roads import MatchSettings
from worldtrace.schemas.rules import CutSettings, EnrichSettings, FilterSettings, FitSettings
from worldtrace.schemas.traces import Limits
from worldtrace.schemas.visits import VisitSettings


@dataclass(frozen=True)
class Settings:
    """A field is a section of the file. A section checks its own values in `__post_init__`, raising `UserError`."""

    limits: Limits = dataclasses.field(default_factory=Limits)
    cuts: CutSettings = dataclasses.field(default_factory=CutSettings)
    filters: FilterSettings = dataclasses.field(default_factory=FilterSettings)
    match: MatchSettings = dataclasses.field(default_factory=MatchSettings)
    fit: FitSettings = dataclasses.field(default_factory=FitSettings)
    enrich: EnrichSettings = dataclasses.field(default_factory=EnrichSettings)
    visits: VisitSettings = dataclasses.field(default_factory=VisitSettings)


def load_settings(path: str | Path | None) -> Settings:
    """The defaults, overlaid with the file's values."""
    if path is None:
        return Settings()
    try:
        return _overlay(Settings(), tomllib.loads(Path(path).read_text(encoding="utf-8-sig")), "")
    except OSError as error:
        raise UserError(f"cannot read the settings file {path}: {error.strerror}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from None


def _overlay(default: Any, value: Any, name: str) -> Any:
    if dataclasses.is_dataclass(default) and not isinstance(default, type):
        if not isinstance(value, dict):
            raise UserError(f"{name} is a section: write [{name}] above its settings")
        prefix = f"{name}." if name else ""
        for key in value.keys() - vars(default).keys():
            raise UserError(f"unknown setting {prefix}{key}{_suggestion(key, _names())}")
        changes = {key: _overlay(getattr(default, key), item, prefix + key) for key, item in value.items()}
        return dataclasses.replace(default, **changes)
    if type(default) is float and type(value) is int:
        value = float(value)
    if type(value) is not type(default):
        kind = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[type(default)]
        raise UserError(f"{name} must be {kind}, not {value!r}")
    if isinstance(value, int | float) and not 0 <= value < math.inf:
        raise UserError(f"{name} must be zero or more, not {value}")
    return value


def _names() -> list[str]:
    sections = dataclasses.asdict(Settings())
    return [*sections, *(f"{section}.{key}" for section, values in sections.items() for key in values)]


def _suggestion(key: str, names: Iterable[str]) -> str:
    by_last_part = {name.rpartition(".")[2]: name for name in names}
    close = difflib.get_close_matches(key.lower(), by_last_part, n=1)
    return f"; did you mean {by_last_part[close[0]]}?" if close else ""
