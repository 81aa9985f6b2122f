"""A model beside the classical methods on real drives that it never saw: `python -m benchmarks.models.accuracy`."""

import argparse
from functools import partial
from itertools import chain

import numpy as np

from benchmarks.models.drives import as_recorded, cleaned, read_set
from worldtrace.model import baselines
from worldtrace.model.evaluation import Protocol, make_cases, measure, tuned_kalman
from worldtrace.model.inference import Model, load_model
from worldtrace.model.kalman import Kalman
from worldtrace.model.scores import resampled_means
from worldtrace.model.tracks import Tracks
from worldtrace.schemas.rules import FilterSettings
from worldtrace.schemas.settings import Settings

PROTOCOLS = {
    "recovery, 3 s": Protocol("recovery"),
    "prediction, 3 s": Protocol("prediction"),
    "rolling prediction, 3 s": Protocol("prediction", rolling=True),
    "gaps, 3 s": Protocol("recovery", gaps=True),
    "gaps, own rate": Protocol("recovery", interval_s=0, gaps=True),
    "recovery, own rate": Protocol("recovery", interval_s=0),
}
SPARSE_PROTOCOLS = {"recovery, 15 s": Protocol("recovery"), "prediction, 15 s": Protocol("prediction")}
_WITH_ROUND_TRIPS = Settings(filters=FilterSettings(reject_loops=False))
_NEVER_TRAINED_ON = ("columbus", "geolife")


def load(name: str) -> tuple[Tracks, np.ndarray, Tracks]:
    """The tracks to score, the person or drive of each, and the tracks to tune Kalman on."""
    source = name.removesuffix("-raw")
    splits = read_set(source)

    def pieces(traces: list) -> list:
        if name == source:
            return list(cleaned(traces, _WITH_ROUND_TRIPS))
        return [track for track in as_recorded(traces) if len(track[0]) >= 36]  # the paper's shortest trip

    groups = [pieces(traces) for traces in splits["test"] + splits["train"] * (source in _NEVER_TRAINED_ON)]
    owners = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return Tracks.of(chain(*groups)), owners, Tracks.of(pieces(list(chain(*splits["validation"]))))


def report(model: Model, name: str) -> None:
    tracks, owners, tuning = load(name)
    for label, protocol in (SPARSE_PROTOCOLS if name.startswith("porto") else PROTOCOLS).items():
        cases = make_cases(tracks, protocol)
        errors = measure(model, cases, protocol, tuned_kalman(tuning, protocol))
        # A small validation set can mislead the tuning, so Kalman gets the better of that and its general settings.
        general = cases.errors_of_baseline(partial(baselines.kalman, Kalman()))
        errors["kalman"] = min(errors["kalman"], general, key=np.mean)
        ours, groups = errors.pop("unitraj"), owners[cases.source].repeat(cases.hidden.lengths)
        best = min(errors, key=lambda method: errors[method].mean())
        low, high = np.quantile(
            1 - resampled_means(ours, groups) / resampled_means(errors[best], groups), [0.025, 0.975]
        )
        cells = [
            f"{errors[method].mean():.2f}" if method in errors else ""
            for method in ("linear", "pchip", "spline", "constant_velocity")
        ]
        cells += [f"{values.mean():.2f} / {np.sqrt(np.mean(values**2)):.2f}" for values in (errors["kalman"], ours)]
        gain = f"{100 * (1 - ours.mean() / errors[best].mean()):.1f} ({100 * low:.1f} to {100 * high:.1f})"
        print("|", " | ".join([label, name, f"{len(ours):,}", *cells, gain]), "|", flush=True)


def main() -> None:
    names = ("columbus", "kubicka", "geolife", "chicago", "porto", "porto-raw")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a checkpoint folder (default: the bundled weights)")
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    model = load_model(args.model)
    print("| Task | Set | Points | Linear | PCHIP | Spline | Constant velocity | Kalman | UniTraj | Gain, % |")
    print("|---" * 10 + "|")
    for name in args.sets:
        report(model, name)


if __name__ == "__main__":
    main()
