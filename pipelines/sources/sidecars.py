"""What a data set keeps beside its traces: owners, descriptions and labels in files of their own."""

import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from lxml import etree

from worldtrace.pipelines import storage
from worldtrace.pipelines.crawl import packs
from worldtrace.pipelines.sources import archives, cells, streams
from worldtrace.pipelines.sources.archives import Member
from worldtrace.pipelines.sources.trace import Refusal, Trace
from worldtrace.pipelines.sources.values import NO_TIME
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.traces import Limits

_GEOLIFE_FILE = re.compile(r"(.*?([^/!]+)/)Trajectory/[^/]+")
_DUMP_FILE = re.compile(r"(.*[/!])(?:identifiable|trackable|public)/\d{3}/\d{3}/(\d{9})\.gpx")
_WORLDTRACE_FILE = re.compile(r"(.*/)Trajectory(\.zip!|/).*?([^/!]+)\.csv", re.IGNORECASE)
_MAX_SIDECAR_BYTES = 16 << 20
_BYTES_PER_ELEMENT = 200  # of a tree in lxml


def is_sidecar(url: str) -> bool:
    return url.endswith("/Meta.zip") and storage.exists(url.removesuffix("Meta.zip") + "Trajectory.zip")


class Sidecars:
    """Finds and keeps those of one task's files. An archive is searched apart, since they may come last in it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._latest: dict[str, tuple[str, Any]] = {}

    def describe(self, member: Member) -> dict[str, Any]:
        """The fields that a file's traces and refusals get from outside it."""
        if packs.is_pack(member.url) and member.inner_names:
            return self._recall(_pack_manifest, member.url).get(member.inner_names[0], {})
        if found := _DUMP_FILE.fullmatch(member.name):
            listed = self._recall(self._dump_metadata, f"{found[1]}metadata.xml")
            return _osm_fields(int(found[2]), *json.loads(listed.get(int(found[2]), "[]")))
        return {}

    def annotate(self, trace: Trace, member: Member) -> None:
        if trace.source_format == "geolife" and (found := _GEOLIFE_FILE.fullmatch(member.name)):
            trace.owner = trace.person_id = found[2]
            name = f"{found[1]}labels.txt"
            if labels := self._recall(self._geolife_labels, member.url if member.inner_names else name).get(name):
                trace.mode_labels = labels.during(trace)
        elif trace.source_format == "worldtrace" and (found := _WORLDTRACE_FILE.fullmatch(member.name)):
            vars(trace).update(self._recall(_WorldTraceMeta, found[1]).fields(found[3]))

    def _recall(self, load: Callable[[str], Any], name: str) -> Any:
        if self._latest.get(load.__name__, ("",))[0] != name:
            self._latest[load.__name__] = name, load(name)
        return self._latest[load.__name__][1]

    def _members(self, url: str) -> Iterator[Member]:
        if storage.exists(url):
            with archives.opened(url, self._limits) as file:
                yield from (member for member in archives.unpack(file) if isinstance(member, Member))

    def _geolife_labels(self, url: str) -> dict[str, _ModeLabels]:
        labels = (member for member in self._members(url) if member.name.endswith("/labels.txt"))
        return {member.name: _ModeLabels(member.stream.read(_MAX_SIDECAR_BYTES)) for member in labels}

    def _dump_metadata(self, name: str) -> dict[int, str]:
        """By trace id. As JSON, the dump's 800,000 entries take a third of the memory."""
        listed: dict[int, str] = {}
        for member in self._members(name if storage.exists(name) else name.partition("!")[0]):
            if member.name == name:
                with suppress(etree.XMLSyntaxError, Refusal):
                    listed.update(_dump_entries(member))
                break
        return listed


def _dump_entries(member: Member) -> Iterator[tuple[int, str]]:
    for _, entry in etree.iterparse(member.stream, resolve_entities=False, recover=True):
        member.budget.charge(_BYTES_PER_ELEMENT)
        if entry.tag == "gpxFile":
            tags = [tag.text or "" for tag in entry.iter("tag")]
            values = entry.get("user"), entry.findtext("description"), tags, entry.get("timestamp")
            if entry.get("id", "").isdecimal():
                yield int(entry.get("id")), json.dumps(values)
            entry.clear()


def _osm_fields(
    osm_id: int | None, owner: Any = None, description: Any = None, tags: Any = None, uploaded: Any = None
) -> dict[str, Any]:
    owner = str(owner) if owner else None
    if isinstance(tags, str):
        tags = re.split(r"\s*,\s*", tags) if tags not in ("", "None") else []
    return {
        "source_id": osm_id and f"osm:{osm_id}",
        "owner": owner,
        "person_id": None if (owner or "").casefold() in packs.DASHCAM_ACCOUNTS else owner,
        "description": str(description) if description else None,
        "tags": [str(tag) for tag in tags] if isinstance(tags, list | tuple) else None,
        "uploaded_at": _parse_time(uploaded) if uploaded else None,
    }


def _parse_time(text: object) -> datetime | None:
    time_us = int(cells.times(pa.array([str(text)]), cells.DAY_FIRST)[0][0])
    return datetime.fromtimestamp(time_us / 1e6, UTC) if time_us >= 0 else None


def _pack_manifest(url: str) -> dict[str, dict[str, Any]]:
    try:
        with streams.open_file(url) as file:
            listed = packs.read_manifest(zipfile.ZipFile(file))
    except UserError as error:
        raise Refusal(str(error), needs_user=True) from None
    except (*streams.DAMAGE_ERRORS, ValueError, LookupError, TypeError):
        raise Refusal("The list of its pack is damaged, so its owner is unknown.") from None
    return {
        info.member: _osm_fields(info.osm_id, info.owner, info.description, info.tags, info.uploaded_at)
        for info in listed
    }


class _ModeLabels:
    """A GeoLife user's `labels.txt`."""

    def __init__(self, text: bytes) -> None:
        rows = [row for line in text.decode(errors="replace").splitlines() if len(row := line.split("\t")) == 3]
        starts, ends, self._modes = ([row[index].strip() for row in rows] for index in range(3))
        self._start_us, self._end_us = (cells.times(pa.array(side, pa.string()), 0)[0] for side in (starts, ends))

    def during(self, trace: Trace) -> list[dict[str, Any]] | None:
        ordered_us = trace.time_us  # a table's traces are in time order
        covers = np.searchsorted(ordered_us, self._start_us) < np.searchsorted(ordered_us, self._end_us, "right")
        return [
            {"start_ms": int(self._start_us[i] // 1000), "end_ms": int(self._end_us[i] // 1000), "mode": self._modes[i]}
            for i in np.flatnonzero(covers & (self._start_us != NO_TIME))
        ] or None


class _WorldTraceMeta:
    """`Meta.zip`, or the folder `Meta`, beside the official trajectories: a JSON file of the same stem for each."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    @cached_property
    def _zipped(self) -> dict[str, zipfile.ZipInfo] | None:
        if not storage.exists(url := f"{self._folder}Meta.zip"):
            return None
        with suppress(*streams.DAMAGE_ERRORS):
            self._archive = zipfile.ZipFile(streams.open_file(url))
            return {entry.filename.rpartition("/")[2]: entry for entry in self._archive.infolist()}
        return {}

    def fields(self, stem: str) -> dict[str, Any]:
        name = f"{stem}.json"
        with suppress(*streams.DAMAGE_ERRORS, ValueError, LookupError, AttributeError, RuntimeError):
            zipped = self._zipped
            with (
                streams.open_file(f"{self._folder}Meta/{name}")
                if zipped is None
                else self._archive.open(zipped[name]) as file
            ):
                meta = json.loads(file.read(_MAX_SIDECAR_BYTES))
            values = (meta.get(key) for key in ("Owner", "Description", "Tags", "Uploaded"))
            return _osm_fields(None, *values) | {"source_id": stem}
        return {"source_id": stem}
