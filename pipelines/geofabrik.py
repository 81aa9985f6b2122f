"""Geofabrik's road extracts: its index, which extracts to take, and a verified download."""

import hashlib
import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry

from worldtrace.schemas.errors import UserError

DOWNLOAD_ATTEMPTS = 3
RETRY_PAUSE_S = 5.0
TIMEOUT_S = 60
_GROWTH_ALLOWED = 1.1  # an extract may be rebuilt between the stating of its size and its download


@dataclass(frozen=True)
class Region:
    name: str  # the index's id, fit for a file name
    url: str
    outline: str  # GeoJSON


class Geofabrik:
    def __init__(self) -> None:
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"WorldTrace/{version('worldtrace')}"
        retry = Retry(3, backoff_factor=RETRY_PAUSE_S, status_forcelist=(429, 500, 502, 503, 504))
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def regions(self, index_url: str) -> dict[str, Region]:
        with self._request("GET", index_url) as response:
            content = response.content
        try:
            regions = [
                Region(
                    re.sub(r"[^a-z0-9]+", "-", feature["properties"]["id"].lower()),
                    feature["properties"]["urls"]["pbf"],
                    json.dumps(feature["geometry"]),
                )
                for feature in json.loads(content)["features"]
                if feature.get("geometry") and "pbf" in feature["properties"]["urls"]
            ]
        except ValueError, KeyError, TypeError, AttributeError:
            regions = []
        if not regions:
            raise UserError(f"{index_url} is not an index of extracts with outlines, like Geofabrik's index-v1.json")
        return {region.name: region for region in regions}

    def size_bytes(self, region: Region) -> int:
        with self._request("HEAD", region.url) as response:
            stated = response.headers.get("Content-Length", "")
        if not stated.isdigit():
            raise UserError(f"{region.url} does not state its size")
        return int(stated)

    def download(self, region: Region, size_bytes: int, path: Path) -> None:
        """Leaves a file that matches its checksum, or none."""
        for attempt in range(DOWNLOAD_ATTEMPTS):
            time.sleep(attempt * RETRY_PAUSE_S)
            try:
                final_url, digest = self._save(region.url, path, size_bytes * _GROWTH_ALLOWED)
                # Files are rebuilt daily, ahead of their checksums. A dated file may have one of its own.
                if any(self._has_checksum(url, digest) for url in dict.fromkeys((region.url, final_url))):
                    return
                fault = "it does not match its checksum, as happens during the daily rebuild"
            except UserError as error:
                fault = str(error)
        path.unlink(missing_ok=True)
        raise UserError(f"cannot download {region.name}: {fault}")

    def _save(self, url: str, path: Path, max_bytes: float) -> tuple[str, str]:
        digest = hashlib.md5(usedforsecurity=False)
        with path.open("wb") as file, self._request("GET", url) as response:
            for chunk in response.iter_content(1 << 20):
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > max_bytes:
                    raise UserError("it is larger than was stated")
        return response.url, digest.hexdigest()

    def _has_checksum(self, url: str, digest: str) -> bool:
        with self._request("GET", f"{url}.md5", may_be_missing=True) as response:
            return response.text.lower().split()[:1] == [digest]

    @contextmanager
    def _request(self, method: str, url: str, may_be_missing: bool = False) -> Iterator[requests.Response]:
        try:
            with self._session.request(method, url, stream=True, timeout=TIMEOUT_S) as response:
                if response.status_code != 200 and not (may_be_missing and response.status_code == 404):
                    raise UserError(f"{url} answers with status {response.status_code}")
                yield response
        except requests.RequestException as error:
            raise UserError(f"cannot read {url} ({type(error).__name__})") from None


def choose(needs: Mapping[tuple[str, ...], int], sizes: Mapping[str, int], max_bytes: float) -> list[str]:
    """The regions to download within the cap, those with the most traces per byte first.

    `needs` counts traces by the regions that cover them, smallest first. `sizes` has the first of each.
    """
    n_traces: Counter[str] = Counter()
    for regions, count in needs.items():
        n_traces[regions[0]] += count
    chosen: list[str] = []
    for name in sorted(n_traces, key=lambda name: (sizes[name] / n_traces[name], name)):
        # A region that is needed anyway stands in for the smaller ones within it.
        within = {other for other in chosen if all(name in regions for regions in needs if other in regions)}
        is_covered = all(set(regions) & set(chosen) for regions in needs if regions[0] == name)
        trial = [*(other for other in chosen if other not in within), name]
        if not is_covered and sum(sizes[other] for other in trial) <= max_bytes:
            chosen = trial
    return chosen
