"""Starts `fmm_server.py`. uv finds or fetches the older Python and the fastmm that it needs, once."""

import pickle
import subprocess
import weakref
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from worldtrace.schemas.errors import UserError


def script_command(script: Path) -> list[str]:
    """Runs a script in the environment that its first lines ask for."""
    return [find_uv_bin(), "run", "--quiet", "--no-config", "--script", str(script)]


class FmmProcess:
    """One thread uses it at a time."""

    def __init__(self) -> None:
        command = script_command(Path(__file__).with_name("fmm_server.py"))
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.cpu_s = 0.0  # spent on requests
        weakref.finalize(self, self._process.communicate)  # it ends with its input

    def call(self, method: str, *arguments: object) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            answer, cpu_s = pickle.load(self._process.stdout)
        except BrokenPipeError, EOFError:
            raise UserError("fastmm has stopped, or uv could not set it up with Python 3.10 to 3.12") from None
        self.cpu_s += cpu_s
        return answer
