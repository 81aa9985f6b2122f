import bz2
import gzip
import lzma
import tracemalloc
import zipfile
import zlib
from compression import zstd

import pytest

from tests.sources.samples import drive, tarred, write, zipped
from worldtrace.pipelines.sources import archives
from worldtrace.pipelines.sources.archives import Share
from worldtrace.pipelines.sources.files import FileReader
from worldtrace.pipelines.sources.listing import list_sources
from worldtrace.pipelines.sources.options import SourceOptions
from worldtrace.pipelines.sources.trace import Trace
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.reasons import Reason
from worldtrace.schemas.traces import Limits

MEMBERS = {"a.gpx": drive(2), "README": b"Hello", "__MACOSX/._a.gpx": b"\0\5", "./b/c.gz": gzip.compress(drive(3))}
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD)
PACKINGS = [
    *(zipped(MEMBERS, method) for method in METHODS),
    *(module.compress(tarred(MEMBERS)) for module in (gzip, bz2, lzma, zstd)),
    *(module.compress(drive(2)) + module.compress(drive(3)) for module in (gzip, bz2, lzma, zstd)),
    tarred(MEMBERS),
    gzip.compress(zipped({"inner": zipped(MEMBERS)})),
]


@pytest.mark.parametrize("index", range(len(PACKINGS)))
def test_packing_is_known_by_content_and_every_member_is_read(read, index):
    assert [(len(trace), trace.damage) for trace in read(PACKINGS[index], "a.gpx")] == [(2, None), (3, None)]


@pytest.mark.parametrize("read_ahead_from", [0, 1 << 30])
def test_a_cut_download_keeps_its_points(read, monkeypatch, read_ahead_from):
    monkeypatch.setattr(archives, "_READ_AHEAD_FROM_BYTES", read_ahead_from)
    packed = gzip.compress(tarred({"a": drive(5), "b": drive(5000)}))
    whole, part, refusal = read(packed[: len(packed) // 2])
    assert (len(whole), whole.damage) == (5, None)
    assert 2000 < len(part) < 3000
    assert "cut short" in part.damage
    assert "cut short" in refusal.detail


def test_a_bad_member_costs_only_itself(read):
    packed = bytearray(zipped({"bad.gpx": drive(50), "good.gpx": drive(3)}))
    packed[200] ^= 0xFF
    bad, good = read(packed)
    assert bad.source_file.endswith("!bad.gpx")
    assert bad.damage if isinstance(bad, Trace) else bad.detail
    assert len(good) == 3


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lambda text: zipped({"a": text}, zipfile.ZIP_BZIP2)])
def test_bombs_are_refused(read, pack):
    (refusal,) = read(pack(b"<gpx>" + b"<a/>" * 200_000), limits=Limits(free_unpacked_mb=0))
    assert (refusal.reason, "max_unpack_ratio" in refusal.detail) == (Reason.OVER_LIMIT, True)


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_ZSTANDARD])
def test_a_bomb_in_a_zip_is_never_unpacked_whole(read, method):
    packed, _ = zipped({"a": b"<gpx>" + b"\0" * (60 << 20)}, method), read(drive())
    tracemalloc.start()
    (refusal,) = read(packed, limits=Limits(free_unpacked_mb=0))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (refusal.reason, peak_bytes < 30 << 20) == (Reason.OVER_LIMIT, True)


def test_a_zstandard_member_with_the_wrong_checksum_is_marked(read):
    content = drive(5)
    crc = zlib.crc32(content).to_bytes(4, "little")
    (trace,) = read(zipped({"a.gpx": content}, zipfile.ZIP_ZSTANDARD).replace(crc, bytes(4)))
    assert (len(trace), trace.damage) == (5, "Its packing is damaged.")


def test_deep_nesting_and_endless_text_are_refused(read):
    content = drive()
    for _ in range(6):
        content = gzip.compress(content)
    assert len(read(content)[0]) == 3
    assert read(gzip.compress(content))[0].reason is Reason.OVER_LIMIT
    assert read(gzip.compress(b"<gpx>" + b" " * (17 << 20), 1))[0].reason is Reason.OVER_LIMIT


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_shares_of_an_archive_read_each_member_once(tmp_path, pack):
    path = write(tmp_path / "a", pack({f"{n}.gpx": drive(n) for n in range(1, 40)}))
    shares = [list(FileReader(SourceOptions(), Limits()).read(str(path), Share(index, 3))) for index in range(3)]
    assert all(shares)
    assert [len(trace) for share in shares for trace in share] == list(range(1, 40))


def test_listing_takes_folders_and_patterns_but_no_hidden_file(tmp_path):
    for name in ("a [1].gpx", "sub/b.gpx", "sub/.c.gpx", ".git/d.gpx", "e.gpx.partial", "lake/traces/part-1.parquet"):
        write(tmp_path / name, "")
    (tmp_path / "sub/circle").symlink_to(tmp_path)

    def names(*locations):
        found = list_sources([tmp_path / location for location in locations], str(tmp_path / "lake"))
        return [(file.url.removeprefix(f"{tmp_path}/"), file.is_named) for file in found]

    assert names(".", "a [1].gpx") == [("a [1].gpx", True), ("sub/b.gpx", False)]
    assert names("s*/*.gpx") == [("sub/b.gpx", False)]
    with pytest.raises(UserError, match="no such file"):
        names("*.plt")
