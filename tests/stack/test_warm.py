import subprocess
import sys

import pytest

from worldtrace.jobs.spark import class_cache

pytestmark = pytest.mark.stack

_PROGRAM = """
from worldtrace.jobs.spark import spark_session
with spark_session("test", gated=False) as spark:
    print(open(f"/proc/{spark.sparkContext._gateway.proc.pid}/maps").read())
"""


def test_after_set_up_java_runs_from_the_cache_of_classes():
    if (cache := class_cache()) is None:
        pytest.skip("needs Java 25")
    assert str(cache) in subprocess.check_output([sys.executable, "-c", _PROGRAM], text=True)
