"""What an extract is called in the lake, and when one is a later edition of another."""

import hashlib
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.fs as pafs

from worldtrace.pipelines import storage
from worldtrace.pipelines.roads import pbf
from worldtrace.pipelines.roads.extract import file_format
from worldtrace.schemas.errors import UserError

FOOTPRINT_COLUMNS = ["tile", "extract", "source_file", "min_lon", "max_lon", "min_lat", "max_lat"]
_ENDINGS = re.compile(r"(\.(osm|pbf|xml|gz|bz2))+$")
_EXTRACT_NAME = re.compile(r"[^.].*\.(pbf|osm(\.gz|\.bz2)?)", re.IGNORECASE)
_EDITION = re.compile(r"([-_. ](latest|\d{6}|\d{8}|\d{4}-\d\d-\d\d)| ?\(\d+\))+$")
_MIN_COVERED = 0.8
_MARGIN_DEGREES = 0.003
_HASHED_BYTES = 256 << 20


@dataclass(frozen=True)
class RoadFile:
    url: str
    extract: str  # `REGION@HASH`
    blocks: list[pbf.BlockRange]  # none in XML
    age: tuple[int, float]  # the time of its data if its header gives one, and of the file


def extracts_at(url: str) -> list[str]:
    """The location itself or, for a folder, the extracts in it."""
    filesystem, path = storage.resolve(url)
    if filesystem.get_file_info(path).type != pafs.FileType.Directory:
        return [url]
    names = sorted(info.base_name for info in storage.list_files(url) if _EXTRACT_NAME.fullmatch(info.base_name))
    if not names:
        raise UserError(f"the folder {url} holds no .osm.pbf or .osm file")
    return [f"{url}/{name}" for name in names]


def describe(url: str) -> RoadFile:
    """Raises `UserError` for a file that is missing, of another kind, or cut short."""
    blocks, data_time = pbf.read_layout(url) if file_format(url) == "pbf" else ([], 0)
    filesystem, path = storage.resolve(url)
    digest = hashlib.sha256(np.array(blocks).tobytes())
    with filesystem.open_input_file(path) as file:
        if blocks and file.size() > _HASHED_BYTES:
            for block in blocks:  # each ends with a checksum of its content, so the planet need not be read
                digest.update(file.read_at(min(16, block.size_bytes), block.offset + max(block.size_bytes - 16, 0)))
        else:
            while chunk := file.read(8 << 20):
                digest.update(chunk)
    region = _EDITION.sub("", _ENDINGS.sub("", path.rpartition("/")[2].lower()))
    modified = filesystem.get_file_info(path).mtime_ns or 0
    return RoadFile(url, f"{region}@{digest.hexdigest()[:12]}", blocks, (data_time, modified))


def region_of(extract: str) -> str:
    return extract.rpartition("@")[0]


def hash_of(extract: str) -> str:
    return extract.rpartition("@")[2]


def supersedes(new: pa.Table, old: pa.Table) -> bool:
    """Whether an extract is another edition of one with the same region name, given their footprints.

    It is if it covers most of the other's ground, or some of it and was read from the same path.
    """
    _, in_new, in_old = np.intersect1d(new["tile"].to_numpy(), old["tile"].to_numpy(), return_indices=True)
    (new_low, new_high), (old_low, old_high) = _boxes(new), _boxes(old)
    overlap = np.minimum(new_high[in_new], old_high[in_old]) - np.maximum(new_low[in_new], old_low[in_old])
    covered = overlap.clip(0).prod(axis=1).sum() / (old_high - old_low).prod(axis=1).sum()
    return bool(covered >= _MIN_COVERED or (covered > 0 and new["source_file"][0] == old["source_file"][0]))


def _boxes(footprint: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    low, high = (np.c_[footprint[f"{end}_lon"], footprint[f"{end}_lat"]] for end in ("min", "max"))
    return low - _MARGIN_DEGREES, high + _MARGIN_DEGREES
