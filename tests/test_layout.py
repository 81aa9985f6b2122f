import ast
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SPARK = ("pyspark", "py4j", "sedona", "great_expectations")


def imports(path):
    """All but those of a script's `__main__` block."""
    statements = [node for node in ast.parse(path.read_text()).body if "__main__" not in ast.unparse(node)[:30]]
    for node in (inner for statement in statements for inner in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "ours", "barred"),
    [
        ("schemas", {"schemas"}, (*SPARK, "torch")),
        ("pipelines", {"schemas", "pipelines"}, (*SPARK, "torch")),
        ("jobs", {"schemas", "pipelines", "jobs"}, ("torch",)),
        ("model", {"schemas", "pipelines", "model"}, SPARK),
        ("airflow_dags", set(), (*SPARK, "torch")),
    ],
)
def test_import_rules(folder, ours, barred):
    names = {(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path)}
    assert names
    for file, name in names:
        top, _, rest = name.partition(".")
        assert top not in barred, (file, name)
        assert top != "worldtrace" or rest.partition(".")[0] in ours, (file, name)


def test_no_job_hides_a_standard_module_from_spark_submit():
    assert not {path.stem for path in (ROOT / "jobs").glob("*.py")} & sys.stdlib_module_names


def test_the_wheel_holds_the_whole_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    for folder in ("schemas", "pipelines", "jobs", "model"):
        files = (path for path in (ROOT / folder).rglob("*.*") if "__pycache__" not in path.parts)
        assert {f"worldtrace/{path.relative_to(ROOT)}" for path in files} <= packed
    assert not [name for name in packed if not name.startswith("worldtrace")]
