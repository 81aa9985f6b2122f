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

JAVA_VERSIONS = (17, 21, 25)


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
# In place of Spark's own, 3.4.2, which cannot run on Java 25.
HADOOP_JARS = (
    Jar(
        "org.apache.hadoop",
        "hadoop-client-api",
        "3.4.3",
        "6443332781f26a7199009d9517cd1eb013fbf54ca1c9759a2a9e487542b1d52a",
    ),
    Jar(
        "org.apache.hadoop",
        "hadoop-client-runtime",
        "3.4.3",
        "bd20267b0555766ae84697dd888f074ca326d8e2ec3c0008928a6ac2966c67de",
    ),
)
# These work with either.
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


def java_version(home: Path) -> int:
    """Zero if there is no Java."""
    release = home / "release"
    found = release.is_file() and re.search(r'^JAVA_VERSION="(\d+)', release.read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def java_home() -> Path:
    """The first Java that Spark supports: `JAVA_HOME`, the one on the path, or one in the system's usual folders."""
    homes = [Path(home)] if (home := os.environ.get("JAVA_HOME")) else []
    if on_path := shutil.which("java"):
        homes.append(Path(on_path).resolve().parent.parent)
    homes += sorted(Path("/usr/lib/jvm").glob("*"))
    homes += sorted(Path("/opt/homebrew/opt").glob("openjdk*/libexec/openjdk.jdk/Contents/Home"))
    homes += sorted(Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home"))
    for candidate in homes:
        if java_version(candidate) in JAVA_VERSIONS:
            return candidate
    if sys.platform == "darwin":
        install = "brew install openjdk@25"
    elif shutil.which("dnf"):
        install = "sudo dnf install -y java-25-openjdk-headless"
    else:
        install = "sudo apt-get install -y openjdk-25-jre-headless"
    raise UserError(f"Spark needs Java 25, 21 or 17. Install it with: {install}")


def needed(for_s3: bool) -> tuple[Jar, ...]:
    return HADOOP_JARS + CORE_JARS + (S3_JARS if for_s3 else ())


def fetch(jars: tuple[Jar, ...]) -> list[Path]:
    """The JARs' paths in the cache."""
    paths = [cache_folder("jars") / f"{jar.name}-{jar.version}.jar" for jar in jars]
    for jar, path in zip(jars, paths, strict=True):
        if not path.exists():
            _download(jar, path)
    return paths


def spark_jars_folder() -> Path:
    pyspark = find_spec("pyspark")
    if pyspark is None or pyspark.origin is None:
        raise ModuleNotFoundError(name="pyspark")
    return Path(os.environ.get("SPARK_HOME") or Path(pyspark.origin).parent, "jars")


def install(jars: tuple[Jar, ...]) -> list[Path]:
    """Put the JARs among Spark's own, in place of other versions of them."""
    folder, cached = spark_jars_folder(), fetch(jars)
    for jar, path in zip(jars, cached, strict=True):
        if not (folder / path.name).exists():
            path.copy(folder / f"{path.name}.partial").rename(folder / path.name)
        for other in set(folder.glob(f"{jar.name}-[0-9]*.jar")) - {folder / path.name}:
            other.unlink()
    return [folder / path.name for path in cached]


def _download(jar: Jar, path: Path) -> None:
    print(f"Fetching {path.name}", file=sys.stderr)
    ivy = next(spark_jars_folder().glob("ivy-*.jar"))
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
