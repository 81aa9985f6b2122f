"""How often a piece ranks first among 10,000, given a copy that is thinned to half and noised."""

import argparse

import numpy as np

from benchmarks.models.search_data import add_work_folder, pieces
from worldtrace.model.embedding.vectors import part_of
from worldtrace.model.inference import load_model
from worldtrace.model.plane import from_plane
from worldtrace.model.tracks import Tracks

N_PIECES = 10_000


def degraded(tracks: Tracks, noise_m: float, rng: np.random.Generator) -> Tracks:
    """A random half of the fixes, ends not spared, with Gaussian noise on each axis."""
    ranks = np.concatenate([rng.permutation(length) for length in tracks.lengths])
    half = tracks.where(ranks < np.maximum(tracks.lengths // 2, 2).repeat(tracks.lengths))
    lon, lat = from_plane(*rng.normal(0, noise_m, (2, len(half.lon))), half.lon, half.lat)
    return half._replace(lon=lon, lat=lat)


def first_share(queries: np.ndarray, gallery: np.ndarray) -> float:
    """Query `i` is a copy of piece `i`."""
    firsts = [(some @ gallery.T).argmax(1) for some in np.array_split(queries, 10)]
    return float(np.mean(np.concatenate(firsts) == np.arange(len(queries))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_work_folder(parser)
    work, model, rng = parser.parse_args().work, load_model(), np.random.default_rng(0)
    sets = {name: pieces(name, work) for name in ("geolife", "porto", "chicago")}
    filling = sets["geolife"][1].take(rng.permutation(sets["geolife"][1].n_tracks)[:N_PIECES])
    print("| Queries | Pieces | Noise | Motion | Route | Both |\n|---|---|---|---|---|---|")
    for name, (tracks, rest) in sets.items():
        candidates = Tracks.join([tracks, filling] if name == "geolife" else [tracks, rest, filling])
        gallery = model.embed_tracks(candidates.take(np.arange(N_PIECES)))
        for noise_m in (0, 10, 30):
            queries = model.embed_tracks(degraded(tracks, noise_m, rng))
            shares = (first_share(part_of(queries, by), part_of(gallery, by)) for by in ("motion", "route", "both"))
            cells = " | ".join(f"{share:.1%}" for share in shares)
            print(f"| {tracks.n_tracks:,} of {name} | {len(gallery):,} | {noise_m} m | {cells} |", flush=True)


if __name__ == "__main__":
    main()
