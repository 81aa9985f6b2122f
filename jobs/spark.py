"""Starts Spark with Delta and Sedona: a local one sized to this machine, or the one that spark-submit launched."""

import importlib
import os
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from worldtrace.jobs import jars
from worldtrace.pipelines import storage
from worldtrace.pipelines.cache import cache_folder
from worldtrace.schemas.errors import UserError

_LOGS_KEPT = 50

# The JVM only plans and shuffles, so its start counts for more than its top speed. Its JARs need no verifying.
_LOCAL_JAVA_OPTIONS = (
    "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
)
_NETTY_NO_UNSAFE = "io.netty.noUnsafe"  # on Java 25 it is true by default, and Arrow then fails
_REQUIRED = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.executorEnv.SCARF_NO_ANALYTICS": "true",
}
_DEFAULTS = {
    # A row can hold a million points, so batches are far smaller than Spark's usual thousands of rows.
    "spark.sql.inMemoryColumnarStorage.batchSize": "256",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.parquet.columnarReaderBatchSize": "256",
    "spark.sql.execution.arrow.maxBytesPerBatch": "16m",
    # Or each small cached result keeps 200 partitions on a cluster.
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
    # Tasks free and take the same megabytes for every trace; handing them back to the system costs page faults.
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.ui.showConsoleProgress": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}


@contextmanager
def spark_session(name: str, *locations: str, gated: bool = True) -> Iterator[SparkSession]:
    """The running session, or a new one that can reach the given paths and URLs. Spark's failures become one line."""
    spark = SparkSession.getActiveSession()
    if spark is None:
        with ThreadPoolExecutor() as pool:
            if gated:  # an import of seconds, done while Python would only wait for the JVM
                pool.submit(importlib.import_module, "great_expectations")
            launch = _submitted_conf if "PYSPARK_GATEWAY_PORT" in os.environ else _launch_local
            needs_s3 = any(map(storage.is_s3, locations))
            spark = _start(name, launch(needs_s3), needs_s3)
    try:
        yield spark
    except (Py4JError, PySparkException) as error:
        if log := spark.conf.get("spark.worldtrace.log", None):
            with open(log, "a") as stream:
                print(error, file=stream)
            raise UserError(f"Spark failed: {root_cause(error)} (details in {log})") from None
        raise


def class_cache() -> Path | None:
    """Where Java 25 keeps Spark's classes, ready to run. It passes over a file made for other JARs or another Java."""
    return jars.spark_jars_folder().with_name("worldtrace.aot") if jars.java_version(jars.java_home()) >= 25 else None


@contextmanager
def recording_classes() -> Iterator[None]:
    """Runs the block in a new local Spark, and then makes `class_cache` from what that has loaded."""
    cache = class_cache()
    unfinished = cache and cache.with_suffix(f".{os.getpid()}.partial")
    spark = _start("warm", _launch_local(needs_s3=False, cache_out=unfinished), needs_s3=False)
    yield
    spark.stop()
    gateway: Any = SparkContext._gateway
    gateway.proc.communicate()  # Java ends with its input, and writes the file as it does
    if cache and unfinished and unfinished.exists():
        unfinished.replace(cache)


def root_cause(error: Exception) -> str:
    """The line of a Spark error that says what went wrong."""
    lines = str(error).strip().splitlines()
    named = [line for line in lines if re.match(r"(: |Caused by: )?([\w.]+\.[A-Z]\w+|\w+Error): ", line)]
    return (named[-1] if named else lines[0]).removeprefix("Caused by").removeprefix(": ")


def enable_sedona(spark: SparkSession) -> None:
    """Register Sedona's functions and joins. It takes a second or two, so only the jobs that use them pay it."""
    jvm: Any = spark._jvm
    jvm.System.setProperty("SCARF_NO_ANALYTICS", "true")
    jvm.org.apache.sedona.spark.SedonaContext.create(spark._jsparkSession)


def _start(name: str, conf: SparkConf, needs_s3: bool) -> SparkSession:
    conf.setAppName(f"worldtrace {name}")
    extensions = [*(conf.get("spark.sql.extensions") or "").split(","), "io.delta.sql.DeltaSparkSessionExtension"]
    conf.set("spark.sql.extensions", ",".join(dict.fromkeys(filter(None, extensions))))
    conf.setAll(list(_REQUIRED.items()))
    jvm: Any = SparkContext._jvm
    jvm.System.setProperty(_NETTY_NO_UNSAFE, "false")
    executor_options = conf.get("spark.executor.extraJavaOptions") or ""
    conf.set("spark.executor.extraJavaOptions", f"-D{_NETTY_NO_UNSAFE}=false {executor_options}")
    for key, value in (_DEFAULTS | (_s3_conf() if needs_s3 else {})).items():
        conf.setIfMissing(key, value)
    if _is_local(conf):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        conf.setIfMissing("spark.ui.enabled", "false")
        conf.setIfMissing("spark.driver.host", "127.0.0.1")
    conf.setIfMissing("spark.log.level", "WARN")
    spark = SparkSession(SparkContext(conf=conf))
    cores = str(spark.sparkContext.defaultParallelism)
    for key in (
        "spark.sql.shuffle.partitions",
        "spark.databricks.delta.snapshotPartitions",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism",
    ):
        if not conf.contains(key) and _is_local(conf):
            spark.conf.set(key, cores)
    return spark


def _is_local(conf: SparkConf) -> bool:
    return (conf.get("spark.master") or "local").startswith("local")


def _launch_local(needs_s3: bool, cache_out: Path | None = None) -> SparkConf:
    """Launch a JVM on loopback whose output goes to a log file."""
    os.environ["JAVA_HOME"] = str(jars.java_home())
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    class_path = jars.fetch(jars.needed(needs_s3))
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 30
    log, java_options = _new_log(), list(_LOCAL_JAVA_OPTIONS)
    if cache_out:
        java_options.append(f'"-XX:AOTCacheOutput={cache_out}"')
    elif (cache := class_cache()) and cache.exists():
        java_options.append(f'"-XX:AOTCache={cache}"')
    conf = SparkConf(loadDefaults=False).setAll(
        [
            ("spark.master", "local[*]"),
            ("spark.driver.memory", f"{max(1, min(1 + (os.cpu_count() or 1), memory_gb // 3))}g"),
            ("spark.driver.extraClassPath", os.pathsep.join(map(str, class_path))),
            ("spark.driver.extraJavaOptions", " ".join(java_options)),
            ("spark.sql.warehouse.dir", str(cache_folder("warehouse"))),
            ("spark.worldtrace.log", str(log)),
        ]
    )
    with log.open("a") as stream:
        try:
            SparkContext._ensure_initialized(gateway=launch_gateway(conf, {"stdout": stream, "stderr": stream}))
        except PySparkException:
            raise UserError(f"Java did not start: see {log}") from None
    return SparkConf()


def _submitted_conf(needs_s3: bool) -> SparkConf:
    """spark-submit's settings. JARs that are not on its class path come from the cache and go to the executors."""
    SparkContext._ensure_initialized()
    conf = SparkConf()
    jvm: Any = SparkContext._jvm
    loader = jvm.Thread.currentThread().getContextClassLoader()
    is_hadoop_recent = loader.getResource("org/apache/hadoop/security/authentication/util/SubjectUtil.class")
    if int(jvm.System.getProperty("java.specification.version")) > 22 and not is_hadoop_recent:
        raise UserError("this Spark's Hadoop is too old for this Java: run `worldtrace jars --install` on each node")
    missing = [] if loader.getResource("org/apache/sedona/spark/SedonaContext.class") else list(jars.CORE_JARS)
    if needs_s3 and not loader.getResource("org/apache/hadoop/fs/s3a/S3AFileSystem.class"):
        missing += jars.S3_JARS
    urls = [path.as_uri() for path in jars.fetch(tuple(missing))]
    for url in urls:
        loader.addURL(jvm.java.net.URL(url))
    if urls and not _is_local(conf):
        conf.set("spark.jars", ",".join(filter(None, [conf.get("spark.jars"), *urls])))
    return conf


def _s3_conf() -> dict[str, str]:
    """Point Spark's S3 client where Arrow's and delta-rs's point. Keys stay in the environment, out of Spark's logs."""
    conf = dict.fromkeys(("spark.hadoop.fs.s3a.endpoint.region", "spark.executorEnv.AWS_REGION"), storage.s3_region())
    if endpoint := storage.s3_endpoint():
        conf |= dict.fromkeys(("spark.hadoop.fs.s3a.endpoint", "spark.executorEnv.AWS_ENDPOINT_URL"), endpoint)
        conf["spark.hadoop.fs.s3a.path.style.access"] = "true"
    provider = "EnvironmentVariable" if "AWS_ACCESS_KEY_ID" in os.environ else "Default"
    conf["spark.hadoop.fs.s3a.aws.credentials.provider"] = (
        f"software.amazon.awssdk.auth.credentials.{provider}CredentialsProvider"
    )
    return conf


def _new_log() -> Path:
    folder = cache_folder("logs")
    for old in sorted(folder.glob("spark-*.log"))[:-_LOGS_KEPT]:
        old.unlink(missing_ok=True)
    return folder / f"spark-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
