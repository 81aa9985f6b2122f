"""Recovery with a map beside recovery without, on real drives: `python -m benchmarks.models.road_recovery`."""

import argparse
from functools import partial

import numpy as np

from benchmarks.models.mapped import read_mapped
from worldtrace.model import baselines
from worldtrace.model.evaluation import Cases, Protocol, make_cases, measure, tuned_kalman
from worldtrace.model.inference import Model, load_model
from worldtrace.model.kalman import Kalman
from worldtrace.model.road_recovery.locate import AlongRoutes, OnRoads
from worldtrace.model.scores import with_interval

_HALF = Protocol("recovery")
_DENSE = {
    "gaps, own rate": Protocol("recovery", interval_s=0, gaps=True),
    "gaps, 3 s": Protocol("recovery", gaps=True),
    "half, 3 s": _HALF,
    "half, 15 s": Protocol("recovery", interval_s=15),
}
PROTOCOLS = {"porto": {"half, 15 s": _HALF}, "porto-raw": {"half, 15 s": _HALF}} | dict.fromkeys(
    ("kubicka", "columbus", "chicago"), _DENSE
)


def report(model: Model, name: str, split: str) -> None:
    mapped = read_mapped(name, split, *["train"] * (name == "columbus" and split == "test"))
    for label, protocol in PROTOCOLS[name].items():
        cases = make_cases(mapped.tracks, protocol)
        errors = measure(model, cases, protocol, tuned_kalman(read_mapped(name, "validation").tracks, protocol))
        plain, general = errors.pop("unitraj"), cases.errors_of_baseline(partial(baselines.kalman, Kalman()))
        classical_m = min(values.mean() for values in (*errors.values(), general))
        (matcher, ours), n_on_roads = np.empty((2, len(plain))), 0
        for roads, tracks in mapped.by_map():
            if (is_here := np.isin(cases.source, tracks)).any():
                own, points, on_roads = (
                    np.flatnonzero(is_here),
                    is_here.repeat(cases.hidden.lengths),
                    OnRoads(model, roads),
                )
                some = Cases(cases.visible.take(own), cases.hidden.take(own), cases.source[own])
                matcher[points], ours[points] = some.errors_of_model(AlongRoutes(roads)), some.errors_of_model(on_roads)
                n_on_roads += on_roads.n_on_roads
        mae = with_interval("mae", ours, mapped.owners[cases.source].repeat(cases.hidden.lengths))
        cells = [name, label, f"{len(ours):,}", f"{n_on_roads / len(ours):.0%}"]
        cells += [f"{value:.2f}" for value in (classical_m, matcher.mean(), plain.mean())]
        cells += ["{mae:.2f} ({mae_low:.1f} to {mae_high:.1f})".format(**mae), f"{ours.mean() / classical_m:.2f}"]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a checkpoint folder (default: the bundled weights)")
    parser.add_argument("--sets", nargs="+", choices=PROTOCOLS, default=PROTOCOLS)
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    args = parser.parse_args()
    model = load_model(args.model)
    print("| Set | Hidden | Points | On a route | Best classical | Matcher alone | UniTraj | With roads | Ratio |")
    print("|---|---" + "|--:" * 7 + "|")
    for name in args.sets:
        report(model, name, args.split)


if __name__ == "__main__":
    main()
