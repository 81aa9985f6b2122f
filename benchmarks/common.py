"""What the benchmarks share."""

import os
from pathlib import Path

DATA = Path(os.environ.get("WORLDTRACE_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
