"""A pack: a zip of untouched originals, `ID.original`, and their metadata, `traces.json`."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from io import BytesIO
from typing import IO

from worldtrace.schemas.errors import UserError

PACK_SUFFIX = ".pack.zip"
PACK_FORMAT_VERSION = 1
MANIFEST = "traces.json"
_MAX_MANIFEST_BYTES = 32 << 20
DASHCAM_ACCOUNTS = ("sunnypilot", "dragonpilot")  # many drivers share each, so it is no person


@dataclass(frozen=True)
class TraceInfo:
    """What OpenStreetMap's list says of a trace."""

    osm_id: int
    owner: str
    file_name: str
    description: str
    tags: tuple[str, ...]
    uploaded_at: datetime
    visibility: str
    n_points: int | None  # None while the server has yet to import it

    @property
    def member(self) -> str:
        return f"{self.osm_id}.original"


def is_pack(name: str) -> bool:
    return name.endswith(PACK_SUFFIX)


def read_manifest(pack: zipfile.ZipFile) -> list[TraceInfo]:
    manifest = json.loads(pack.open(MANIFEST).read(_MAX_MANIFEST_BYTES))
    if manifest["format"] > PACK_FORMAT_VERSION:
        raise UserError(
            f"the pack has format {manifest['format']}, and this WorldTrace reads up to {PACK_FORMAT_VERSION}: upgrade"
        )
    return [
        TraceInfo(**row | {"tags": tuple(row["tags"]), "uploaded_at": datetime.fromisoformat(row["uploaded_at"])})
        for row in manifest["traces"]
    ]


def read_pack(stream: IO[bytes]) -> Iterator[tuple[TraceInfo, bytes]]:
    """Each trace with its original: GPX, or whatever archive of it the owner uploaded."""
    with zipfile.ZipFile(stream) as pack:
        for info in read_manifest(pack):
            yield info, pack.read(info.member)


def pack_bytes(traces: Iterable[tuple[TraceInfo, bytes]]) -> bytes:
    buffer, rows = BytesIO(), []
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as pack:
        for info, original in traces:
            pack.writestr(info.member, original)
            rows.append(asdict(info))
        pack.writestr(MANIFEST, json.dumps({"format": PACK_FORMAT_VERSION, "traces": rows}, default=datetime.isoformat))
    return buffer.getvalue()
