"""`python -m benchmarks.matching [--sets NAME...] [--matchers NAME...]` prints a Markdown table.

Ours runs with its defaults. Each peer is shown at the setting of its grid that does best on that very set, or at its
fastest where the set has no truth.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from benchmarks.matching import contenders, datasets
from benchmarks.matching.scores import mismatch

SETS: dict[str, tuple[Callable[[], Iterator[datasets.Case]], int]] = {
    "kubicka": (datasets.kubicka, 0),
    **{f"kubicka-{interval_s}s": (datasets.kubicka, interval_s) for interval_s in (5, 15, 30)},
    "seattle": (datasets.seattle, 0),
    "hof": (datasets.hof, 0),
    **{
        f"simulated-{name}": (partial(datasets.simulated, name), 0)
        for name in ("columbus_usa", "newport_wales", "porto_alegre_brazil")
    },
    "columbus": (datasets.columbus, 0),
    "porto-taxis": (datasets.porto_taxis, 0),
}
MATCHERS = {"ours": contenders.ours, "fastmm": contenders.fastmm, "valhalla": contenders.valhalla}


@dataclass
class Tally:
    cpu_s: float = 0.0
    n_points: int = 0
    n_pieces: int = 0
    mismatch: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)

    def add(self, traces: list[datasets.Trace], answer: contenders.Answer) -> None:
        self.cpu_s += answer.cpu_s
        self.n_pieces += answer.n_pieces or 0
        for trace, route in zip(traces, answer.routes, strict=True):
            self.n_points += len(trace.lon)
            if trace.truth:
                self.mismatch.append(100 * mismatch(trace.truth, route))
                self.held_out += self.mismatch[-1:] * trace.is_held_out

    def cells(self) -> list[str]:
        scores = [f"{np.mean(own):.2f} ({np.median(own):.2f})" if own else "" for own in (self.mismatch, self.held_out)]
        return [*scores, str(self.n_pieces or ""), f"{self.n_points / self.cpu_s:,.0f}"]


def measure(name: str, matcher: str) -> tuple[int, Tally]:
    cases, interval_s = SETS[name]
    tallies: dict[int, Tally] = defaultdict(Tally)
    for roads, traces in cases():
        traces = [trace.thinned(interval_s) for trace in traces] if interval_s else traces
        for answer in MATCHERS[matcher](roads, traces):
            tallies[answer.setting].add(traces, answer)
    return min(tallies.items(), key=lambda item: (sum(item[1].mismatch), item[1].cpu_s))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--matchers", nargs="+", choices=MATCHERS, default=list(MATCHERS))
    args = parser.parse_args()
    for matcher in set(args.matchers) - {"valhalla"}:  # load the compiled kernels, on other roads
        list(MATCHERS[matcher](*next(datasets.simulated("andorra", n_drives=1))))
    print("| Set | Matcher | Setting | Mismatch %: mean (median) | Held out | Pieces | Points per CPU second |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in args.sets:
        for matcher in args.matchers:
            setting, tally = measure(name, matcher)
            print("|", " | ".join([name, matcher, str(setting), *tally.cells()]), "|", flush=True)


if __name__ == "__main__":
    main()
