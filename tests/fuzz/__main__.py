"""Feeds spoilt files to our readers, under a cap on memory and time, and keeps those that break one.

python -m tests.fuzz [TARGET...] --cases N --seed S --out FOLDER     `make fuzz` also checks the kernels' bounds
"""

import argparse
import faulthandler
import resource
import sys
import traceback
import warnings
from pathlib import Path
from random import Random

from tests.fuzz.targets import targets
from worldtrace.schemas.errors import UserError

CAP_BYTES, CAP_S = 3 << 30, 120  # the first case also compiles
FINDING_BYTES = 512 << 20  # a library may turn a failed allocation into an ordinary error


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def findings(target, name, folder, seed, n_cases):
    """Each kind of failure once, with a file that causes it. After a crash, that file is in `current`."""
    (path := folder / "current" / target.file_name).parent.mkdir(parents=True, exist_ok=True)
    seen = set()
    for case in range(n_cases):
        path.write_bytes(target.make(Random(f"{seed} {name} {case}")))
        faulthandler.dump_traceback_later(CAP_S, exit=True)
        before_bytes = peak_bytes()
        try:
            try:
                target.read(path)
            finally:
                assert peak_bytes() - before_bytes < FINDING_BYTES, "it took over 512 MB"
        except UserError:
            pass
        except Exception as error:
            place = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-" not in frame.filename][-1]
            if (kind := f"{type(error).__name__} at {place.filename}:{place.lineno}") not in seen:
                seen.add(kind)
                yield f"{path.rename(folder / f'{seed}-{case}-{path.name}')}: {kind}: {str(error)[:200]}"
        faulthandler.cancel_dump_traceback_later()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="TARGET")
    parser.add_argument("--cases", type=int, default=2000, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("fuzz-findings"))
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    faulthandler.enable()
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's word on an overflow would reach the user
    n_found = 0
    for name, target in targets().items():
        if name in (args.names or [name]):
            found = list(findings(target, name, args.out, args.seed, args.cases))
            print(f"{name}: {args.cases:,} cases, {len(found)} findings", *found, sep="\n  ", flush=True)
            n_found += len(found)
    sys.exit(n_found > 0)


if __name__ == "__main__":
    main()
