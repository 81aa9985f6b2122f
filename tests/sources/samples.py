"""Small made files, and a way to read them."""

import io
import tarfile
import zipfile
from datetime import UTC, datetime

from worldtrace.pipelines.sources.files import FileReader
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.schemas.traces import Limits

START = datetime(2024, 3, 15, 13, 5, tzinfo=UTC)
START_S = int(START.timestamp())


def point(lat="48.1", lon="11.5", inner="<time>2024-03-15T13:05:00Z</time>"):
    return f'<trkpt lat="{lat}" lon="{lon}">{inner}</trkpt>'


def document(points, prolog='<?xml version="1.0"?>'):
    root = '<gpx creator="A &amp; B" xmlns="http://www.topografix.com/GPX/1/1">'
    return f"{prolog}\n{root}<trk><trkseg>{points}</trkseg></trk></gpx>\n".encode()


def drive(n_points=3, lon=11.5):
    times = (datetime.fromtimestamp(START_S + i, UTC).isoformat() for i in range(n_points))
    inner = (f"<ele>520.5</ele><time>{time}</time>" for time in times)
    return document("\n".join(point(f"{48 + i / 1e4:.4f}", lon, text) for i, text in enumerate(inner)))


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def items_of(path, limits=None, **options):
    return list(FileReader(SourceOptions(**options), limits or Limits()).read(str(path)))
