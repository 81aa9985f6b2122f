"""The JARs that Spark needs, fetched once into a cache and checked against their hashes."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from worldtrace.pipelines.cache import cache_folder
from worldtrace.schemas.errors import UserError

JAVA_VERSIONS = (17, 21)


@dataclass(frozen=True)
class Jar:
    group: str
    name: str
    version: str
    sha256: str


CORE_JARS = (
    Jar(
        "io.delta", "delta-spark_4.1_2.13", "4.4.1", "ef0e152d6f43a22a4fed7b65a1b7508cee1e20a70f7d301fb53c6a9225e1b979"
    ),
    Jar("io.delta", "delta-storage", "4.4.1", "f585818d646cb3625b305270ec24f3e6f0b6ea63ed9bac1ae8f340f8faaeae8f"),
    Jar(
        "org.apache.sedona",
        "sedona-spark-shaded-4.1_2.13",
        "1.9.1",
        "dcbb4484a51af2a1eaf30848e58991df13202e62507a6e8eedd31309fb1bba40",
    ),
)
S3_JARS = (
    Jar("org.apache.hadoop", "hadoop-aws", "3.4.2", "d2d24e6b715b5656b9d238bf13b6682a07e2004dd36aad74a73aeb854319f4d9"),
    Jar(
        "software.amazon.s3.analyticsaccelerator",
        "analyticsaccelerator-s3",
        "1.2.1",
        "11029552e37408e41e689b20150f4b372e0b4f232de321ccafd0fcf443cdfb5a",
    ),
    Jar(
        "software.amazon.awssdk",
        "bundle",
        "2.29.52",
        "62638f33045690c6bc5e496b54b0b2e89a9ad38cbedacdf6e017fea6bc85f55c",
    ),
)


def java_home() -> Path:
    """The first Java that Spark supports: `JAVA_HOME`, the one on the path, or one in the system's usual folders."""
    homes = [Path(home)] if (home := os.environ.get("JAVA_HOME")) else []
    if on_path := shutil.which("java"):
        homes.append(Path(on_path).resolve().parent.parent)
    homes += sorted(Path("/usr/lib/jvm").glob("*"))
    homes += sorted(Path("/opt/homebrew/opt").glob("openjdk*/libexec/openjdk.jdk/Contents/Home"))
    homes += sorted(Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home"))
    for candidate in homes:
        release = candidate / "release"
        found = release.is_file() and re.search(r'^JAVA_VERSION="(\d+)', release.read_text(), re.MULTILINE)
        if found and int(found[1]) in JAVA_VERSIONS:
            return candidate
    if sys.platform == "darwin":
        install = "brew install openjdk@17"
    elif shutil.which("dnf"):
        install = "sudo dnf install -y java-21-openjdk-headless"
    else:
        install = "sudo apt-get install -y openjdk-17-jre-headless"
    raise UserError(f"Spark needs Java 17 or 21. Install it with: {install}")


def fetch(jars: tuple[Jar, ...]) -> list[Path]:
    """The JARs' paths in the cache."""
    paths = [cache_folder("jars") / f"{jar.name}-{jar.version}.jar" for jar in jars]
    for jar, path in zip(jars, paths, strict=True):
        if not path.exists():
            _download(jar, path)
    return paths


def _download(jar: Jar, path: Path) -> None:
    print(f"Fetching {path.name}", file=sys.stderr)
    pyspark = find_spec("pyspark")
    if pyspark is None or pyspark.origin is None:
        raise ModuleNotFoundError(name="pyspark")
    ivy = next(Path(os.environ.get("SPARK_HOME") or Path(pyspark.origin).parent).glob("jars/ivy-*.jar"))
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        command = [java_home() / "bin/java", "-jar", ivy, "-cache", scratch, "-notransitive", "-confs", "master"]
        command += ["-dependency", jar.group, jar.name, jar.version, "-retrieve", f"{scratch}/[artifact].[ext]"]
        subprocess.run(list(map(str, command)), capture_output=True, check=False)
        fetched = Path(scratch, f"{jar.name}.jar")
        if not fetched.exists():
            raise UserError(f"cannot fetch {jar.group}:{jar.name}:{jar.version} from Maven Central; put it at {path}")
        with fetched.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != jar.sha256:
                raise UserError(f"the download of {path.name} does not have the expected hash")
        fetched.rename(path)
