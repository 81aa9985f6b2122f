"""Finds the files that paths, folders and patterns name."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from worldtrace.pipelines import storage
from worldtrace.pipelines.sources.archives import is_hidden
from worldtrace.schemas.errors import UserError


class SourceFile(NamedTuple):
    url: str
    size_bytes: int
    modified_ns: int
    is_named: bool  # by the user, and not just found in a folder or by a pattern


def list_sources(locations: Iterable[str | os.PathLike[str]], lake_url: str | None = None) -> list[SourceFile]:
    """Each file once, by name. A lake that lies inside a source folder is left out."""
    found: dict[str, SourceFile] = {}
    for location in locations:
        url = storage.normalize(location)
        files = list(_list_s3(url) if storage.is_s3(url) else _list_local(url))
        if not files and not storage.exists(f"{url}/.crawl"):  # a landing area may have nothing yet
            raise UserError(
                f"{location}: " + ("it holds no files" if storage.exists(url) else "no such file or folder")
            )
        for file in files:
            if file.is_named or not (file.url.endswith(".partial") or _is_in_lake(file.url, lake_url)):
                found[file.url] = max(file, found.get(file.url, file))
    return sorted(found.values())


def _is_in_lake(url: str, lake_url: str | None) -> bool:
    return url.endswith(".parquet") and url.startswith(f"{lake_url}/") and "/part-" in url


def _list_local(url: str) -> Iterator[SourceFile]:
    is_literal = os.path.exists(url)
    seen_folders: set[str] = set()
    for path in [url] if is_literal else glob.glob(url, recursive=True):
        if os.path.isdir(path):
            yield from _walk(path, seen_folders)
        elif os.path.isfile(path):
            yield _local_file(path, is_literal)


def _walk(folder: str, seen: set[str]) -> Iterator[SourceFile]:
    if (real := os.path.realpath(folder)) in seen:  # links may form a circle
        return
    seen.add(real)
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, seen)
        elif entry.is_file():
            yield _local_file(entry.path, False)


def _local_file(path: str, is_named: bool) -> SourceFile:
    status = os.stat(path)
    return SourceFile(path, status.st_size, status.st_mtime_ns, is_named)


def _list_s3(url: str) -> Iterator[SourceFile]:
    filesystem, path = storage.resolve(url)
    if (info := filesystem.get_file_info(path)).is_file:
        yield SourceFile(url, info.size, info.mtime_ns, True)
        return
    folder = re.sub(r"/[^/]*[*?].*", "", path)
    wildcards = {r"\*\*/": "(.*/)?", r"\*": "[^/]*", r"\?": "[^/]"}
    pattern = re.sub(r"\\\*\\\*/|\\[*?]", lambda found: wildcards[found[0]], re.escape(path)) + "(/.*)?"
    for info in storage.list_files(f"s3a://{folder}", recursive=True):
        if re.fullmatch(pattern, info.path) and not is_hidden(info.path.removeprefix(folder)):
            yield SourceFile(f"s3a://{info.path}", info.size, info.mtime_ns, False)
