"""Spark standalone on loopback: a master and two workers that see neither the checkout nor the driver's files."""

import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.stack.processes import ROOT, free_ports, run, started, wait_for
from worldtrace.jobs import jars


@dataclass
class Cluster:
    options: list
    workers: list
    sandbox: list

    def submit(self, job, *arguments):
        return ["spark-submit", *self.options, ROOT / "jobs" / f"{job}.py", *arguments]


def _install_node(folder):
    """As the docs tell: WorldTrace in a Python environment, and the JARs among Spark's own."""
    run("uv", "venv", "--python", sys.executable, folder)
    options = ["--python", folder, "--constraints", ROOT / "constraints.txt", "--refresh-package", "worldtrace"]
    run("uv", "pip", "install", "--no-offline", *options, f"{ROOT}[spark]")
    (spark_home,) = folder.glob("lib/*/site-packages/pyspark")
    run(folder / "bin/worldtrace", "jars", "--s3", "--install")
    return spark_home


@contextmanager
def running_cluster(folder, driver_folder):
    class_path = jars.fetch(jars.needed(for_s3=True))
    spark_home = _install_node(folder / "env")
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", "--chdir", folder]
    for hidden in (ROOT, driver_folder, class_path[0].parents[1]):
        sandbox += ["--tmpfs", hidden]
    settings = {
        "PATH": f"{folder}/env/bin:/usr/bin:/bin",
        "JAVA_HOME": jars.java_home(),
        "SPARK_HOME": spark_home,
        "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
    }
    for name, value in settings.items():
        sandbox += ["--setenv", name, value]
    port, *page_ports = free_ports(4)
    master_url = f"spark://127.0.0.1:{port}"

    with ExitStack() as stack:

        def start(name, role, *arguments):
            command = [spark_home / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1"]
            command += ["--webui-port", page_ports.pop(), *arguments]
            return stack.enter_context(started([*sandbox, *command], folder / f"{name}.log"))

        start("master", "master.Master", "--port", port)
        wait_for(lambda: "Successfully started" in (folder / "master.log").read_text(), "the master")
        workers = [
            start(name, "worker.Worker", "--cores", 1, "--memory", "2g", "--work-dir", folder / name, master_url)
            for name in ("worker-1", "worker-2")
        ]
        wait_for(lambda: (folder / "master.log").read_text().count("Registering worker") == 2, "two workers")
        conf = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraClassPath": ":".join(map(str, class_path)),
            "spark.pyspark.python": folder / "env/bin/python",
            "spark.pyspark.driver.python": Path(sys.executable),
            "spark.local.dir": driver_folder,
            "spark.ui.enabled": "false",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # these jobs are over before C2 pays
            "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        }
        yield Cluster(
            ["--master", master_url, *(f"--conf={key}={value}" for key, value in conf.items())], workers, sandbox
        )
