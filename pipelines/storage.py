"""Local paths and S3 URLs behind one interface. S3 is configured by the standard `AWS_*` variables."""

import os
from functools import cache

import pyarrow.fs as pafs

from worldtrace.schemas.errors import UserError

_S3_SCHEMES = ("s3://", "s3a://")
# Each lasts ten seconds or so, so that a blip does not cost a long job.
_ARROW_ATTEMPTS, _DELTA_RETRIES = (
    9,
    {"max_retries": "15", "backoff_config.init_backoff": "500ms", "backoff_config.max_backoff": "1s"},
)


def is_s3(url: str) -> bool:
    return url.startswith(_S3_SCHEMES)


def normalize(location: str | os.PathLike[str]) -> str:
    """An absolute path or an `s3a://` URL, with no trailing slash: the form that every machine of a job reads alike."""
    url = os.fspath(location).removeprefix("file://")
    if is_s3(url):
        return "s3a://" + url.partition("://")[2].rstrip("/")
    if "://" in url:
        raise UserError(f"{url}: give a local path or an s3a:// URL")
    return os.path.abspath(os.path.expanduser(url))


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL")


def s3_region() -> str:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"


@cache
def _s3(endpoint: str | None, region: str, pid: int) -> pafs.FileSystem:
    """One per process: a forked child must not share its parent's connections."""
    retries = pafs.AwsDefaultS3RetryStrategy(_ARROW_ATTEMPTS)
    return pafs.S3FileSystem(endpoint_override=endpoint, region=region, retry_strategy=retries)


def resolve(url: str) -> tuple[pafs.FileSystem, str]:
    """The file system of a normalized location, and its path there."""
    if is_s3(url):
        return _s3(s3_endpoint(), s3_region(), os.getpid()), url.partition("://")[2]
    return pafs.LocalFileSystem(), url


def delta_options(url: str) -> dict[str, str]:
    """`storage_options` for delta-rs, which reads keys and endpoint from the environment itself."""
    if not is_s3(url):
        return {}
    allows_http = str((s3_endpoint() or "").startswith("http://")).lower()
    return {"AWS_REGION": s3_region(), "AWS_ALLOW_HTTP": allows_http, **_DELTA_RETRIES}


def exists(url: str) -> bool:
    filesystem, path = resolve(url)
    return filesystem.get_file_info(path).type != pafs.FileType.NotFound


def list_files(url: str, recursive: bool = False) -> list[pafs.FileInfo]:
    """The files in a folder; none if it is missing."""
    filesystem, path = resolve(url)
    found = filesystem.get_file_info(pafs.FileSelector(path, allow_not_found=True, recursive=recursive))
    return [info for info in found if info.is_file]


def make_folder(url: str) -> None:
    if not is_s3(url):
        os.makedirs(url, exist_ok=True)


def read_bytes(url: str) -> bytes:
    filesystem, path = resolve(url)
    with filesystem.open_input_stream(path, compression=None) as stream:
        return stream.read()


def write_bytes(url: str, content: bytes) -> None:
    """Write a file so that readers see all of it or none."""
    filesystem, path = resolve(url)
    make_folder(url.rpartition("/")[0])
    partial = path if is_s3(url) else f"{path}.{os.getpid()}.partial"  # an S3 upload is atomic already
    with filesystem.open_output_stream(partial, compression=None) as stream:
        stream.write(content)
    if partial != path:
        filesystem.move(partial, path)


def delete(url: str) -> None:
    filesystem, path = resolve(url)
    filesystem.delete_file(path)
