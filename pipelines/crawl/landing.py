"""The landing area: a folder or URL of packs, and the crawler's memory under `.crawl/`.

A download is safe at once, as a pack of one in `.crawl/spool/`. The spool is then sealed into a large pack, whose name
gives its lowest and highest id, so that nothing but the packs themselves says which traces are here.
Whoever writes holds `writer_lock(landing.state_url)`.
"""

import json
import os
import re
import uuid
import zipfile
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from io import BytesIO
from typing import Any, NamedTuple

from worldtrace.pipelines import storage
from worldtrace.pipelines.crawl.packs import PACK_SUFFIX, TraceInfo, is_pack, pack_bytes, read_manifest, read_pack
from worldtrace.pipelines.hashing import content_id
from worldtrace.schemas.errors import UserError

MAX_PACK_TRACES = 2000
MAX_PACK_BYTES = 32 << 20
_PACK_NAME = re.compile(rf"osm-(\d+)-(\d+)-\w+{re.escape(PACK_SUFFIX)}")


class _Pack(NamedTuple):
    url: str
    lowest_id: int
    highest_id: int


def landing_of(source_file: str) -> str | None:
    """The landing area behind a value of `traces.source_file`, if it is still there."""
    root, found, _ = source_file.rpartition("/packs/osm-")
    return root if found and storage.exists(f"{root}/.crawl/server.json") else None


class Landing:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.url = storage.normalize(location)
        self.state_url = f"{self.url}/.crawl"
        self._ids_in = lru_cache(maxsize=64)(lambda url: {info.osm_id for info in _manifest(url)})

    def recall(self, name: str, default: Any) -> Any:
        url = f"{self.state_url}/{name}.json"
        return json.loads(storage.read_bytes(url)) if storage.exists(url) else default

    def remember(self, name: str, value: Any) -> None:
        storage.write_bytes(f"{self.state_url}/{name}.json", json.dumps(value).encode())

    def bind(self, server: str) -> None:
        """Ids mean something on one server only: another would skip new traces and call stored ones deleted."""
        bound = self.recall("server", None)
        if bound == server:
            return
        if bound and (self._packs or self._spool or storage.list_files(f"{self.state_url}/bookmarks")):
            raise UserError(f"{self.url} was crawled from {bound}: use another landing area for {server}")
        self.remember("server", server)

    def has(self, osm_id: int) -> bool:
        candidates = (pack for pack in self._packs if pack.lowest_id <= osm_id <= pack.highest_id)
        return osm_id in self._spool or any(osm_id in self._ids_in(pack.url) for pack in candidates)

    def is_forgotten(self, info: TraceInfo) -> bool:
        return info.osm_id in self._forgotten_ids or _owner_key(info.owner) in self._forgotten_owners

    def add(self, info: TraceInfo, original: bytes) -> None:
        content = pack_bytes([(info, original)])
        storage.write_bytes(self._spool_url(info.osm_id), content)
        self._spool[info.osm_id] = len(content)
        if len(self._spool) >= MAX_PACK_TRACES or sum(self._spool.values()) >= MAX_PACK_BYTES:
            self.seal()

    def seal(self) -> None:
        """Move the spool into a pack, where `ingest` sees it."""
        spooled = sorted(self._spool)
        self._spool.clear()
        # A crash between writing a pack and emptying the spool leaves traces in both.
        if fresh := [osm_id for osm_id in spooled if not self.has(osm_id)]:
            url = f"{self.url}/packs/osm-{fresh[0]:09}-{fresh[-1]:09}-{uuid.uuid4().hex[:8]}{PACK_SUFFIX}"
            content = pack_bytes(trace for osm_id in fresh for trace in _traces(self._spool_url(osm_id)))
            storage.write_bytes(url, content)
            self._packs.append(_Pack(url, fresh[0], fresh[-1]))
        for osm_id in spooled:
            storage.delete(self._spool_url(osm_id))

    def manifests(self) -> Iterator[list[TraceInfo]]:
        """What each pack holds."""
        return (_manifest(pack.url) for pack in self._packs)

    def forget(self, osm_ids: Iterable[int] = (), owners: Collection[str] = ()) -> int:
        """Remove traces and owners, and never fetch them again. Returns how many traces were here."""
        osm_ids = set(osm_ids)
        self._forgotten_ids.update(osm_ids)
        self._forgotten_owners.update(map(_owner_key, owners))
        self.remember("forgotten-ids", sorted(self._forgotten_ids))
        self.remember("forgotten-owners", sorted(self._forgotten_owners))
        self.seal()
        self._delete_unfinished_files()
        n_removed = 0
        for pack in list(self._packs):
            if owners or any(pack.lowest_id <= osm_id <= pack.highest_id for osm_id in osm_ids):
                n_removed += self._purge(pack)
        self._ids_in.cache_clear()
        return n_removed

    def _purge(self, pack: _Pack) -> int:
        manifest = _manifest(pack.url)
        n_forgotten = sum(map(self.is_forgotten, manifest))
        if n_forgotten == len(manifest):
            storage.delete(pack.url)
            self._packs.remove(pack)
        elif n_forgotten:
            kept = (trace for trace in _traces(pack.url) if not self.is_forgotten(trace[0]))
            storage.write_bytes(pack.url, pack_bytes(kept))
        return n_forgotten

    def _delete_unfinished_files(self) -> None:
        for folder in (f"{self.url}/packs", f"{self.state_url}/spool"):
            for file in storage.list_files(folder):
                if file.extension == "partial":
                    storage.delete(f"{folder}/{file.base_name}")

    def _spool_url(self, osm_id: int) -> str:
        return f"{self.state_url}/spool/{osm_id}{PACK_SUFFIX}"

    @cached_property
    def _spool(self) -> dict[int, int]:
        """Bytes by id."""
        files = storage.list_files(f"{self.state_url}/spool")
        return {int(file.base_name.removesuffix(PACK_SUFFIX)): file.size for file in files if is_pack(file.base_name)}

    @cached_property
    def _packs(self) -> list[_Pack]:
        names = (_PACK_NAME.fullmatch(file.base_name) for file in storage.list_files(f"{self.url}/packs"))
        return sorted(_Pack(f"{self.url}/packs/{name[0]}", int(name[1]), int(name[2])) for name in names if name)

    @cached_property
    def _forgotten_ids(self) -> set[int]:
        return set(self.recall("forgotten-ids", []))

    @cached_property
    def _forgotten_owners(self) -> set[str]:
        return set(self.recall("forgotten-owners", []))


def _owner_key(owner: str) -> str:
    """A hash, so that the name of someone forgotten is not kept."""
    return content_id(owner.casefold())


def _manifest(url: str) -> list[TraceInfo]:
    filesystem, path = storage.resolve(url)
    try:
        with filesystem.open_input_file(path) as stream, zipfile.ZipFile(stream) as pack:
            return read_manifest(pack)
    except zipfile.BadZipFile:
        raise UserError(f"{url} is damaged: delete it, and `crawl --relist` fetches its traces again") from None


def _traces(url: str) -> Iterator[tuple[TraceInfo, bytes]]:
    return read_pack(BytesIO(storage.read_bytes(url)))
