"""How well the anomaly score tells real pieces from the same pieces with a jump or a detour put in."""

import argparse
from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

from benchmarks.models.drives import Track
from benchmarks.models.search_data import add_work_folder, pieces
from worldtrace.model.embedding.anomaly import anomalies
from worldtrace.model.embedding.neighbours import BeatenWays
from worldtrace.model.inference import Model, load_model
from worldtrace.model.plane import from_plane, to_plane
from worldtrace.model.tracks import Tracks

Fault = Callable[[Track, np.random.Generator], Track | None]  # None where the track has no room for it

_METHODS = ("With neighbours", "Alone", "Top speed", "Length over displacement")
_FEWEST_PAIRS = 20
_CORNER_MPS = 8.0


def places_of(track: Track, like: Track | None = None) -> np.ndarray:
    lon, lat, _ = like or track
    east_m, north_m = to_plane(track[0], track[1], lon[0], lat[0])
    return east_m + 1j * north_m


def track_of(place: np.ndarray, seconds: np.ndarray, like: Track) -> Track:
    return *from_plane(place.real, place.imag, like[0][0], like[1][0]), seconds


def distances_along_m(place: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(abs(np.diff(place))))


def jump(track: Track, rng: np.random.Generator) -> Track | None:
    """Up to a minute of fixes, or all the rest, moved by 100 to 500 m."""
    place, seconds = places_of(track), track[2]
    if len(place) < 6:
        return None
    start_s = seconds[rng.integers(2, len(place) - 2)]
    is_moved = (seconds >= start_s) & (seconds <= start_s + rng.choice([rng.uniform(0, 60), np.inf]))
    return track_of(place + is_moved * rng.uniform(100, 500) * np.exp(2j * np.pi * rng.random()), seconds, track)


def bulge(track: Track, rng: np.random.Generator) -> Track | None:
    """One or two minutes of fixes pushed smoothly aside, by 200 to 500 m at most, with their times kept."""
    place, seconds, span_s = places_of(track), track[2], rng.uniform(60, 120)
    if seconds[-1] < span_s + 40:
        return None
    shares = np.clip((seconds - rng.uniform(20, seconds[-1] - span_s - 20)) / span_s, 0, 1)
    if abs(chord := place[shares == 1][0] - place[shares == 0][-1]) < 100:
        return None
    aside = rng.choice([1j, -1j]) * rng.uniform(200, 500) * chord / abs(chord)
    return track_of(place + np.sin(np.pi * shares) ** 2 * aside, seconds, track)


def _spliced(track: Track, start: int, end: int, place: np.ndarray, steps_s: np.ndarray) -> Track:
    """With other places between two fixes. The rest of the trip is delayed."""
    own, own_steps_s = places_of(track), np.diff(track[2])
    seconds = np.cumsum([0, *own_steps_s[:start], *steps_s, *own_steps_s[end:]])
    return track_of(np.concatenate([own[: start + 1], place, own[end:]]), seconds, track)


def block_detour(track: Track, rng: np.random.Generator) -> Track | None:
    """Round a block 200 to 600 m deep, in place of 200 to 800 m of the route.

    It is driven with the trip's own speeds, stops and intervals, and slowly at the corners.
    """
    place, steps_s = places_of(track), np.diff(track[2])
    along_m, skipped_m, depth_m = distances_along_m(place), rng.uniform(200, 800), rng.uniform(200, 600)
    if along_m[-1] < 1200:
        return None
    start, end = np.searchsorted(along_m, rng.uniform(100, along_m[-1] - skipped_m - 100) + np.array([0, skipped_m]))
    if abs(chord := place[end] - place[start]) < 100:
        return None
    aside = rng.choice([1j, -1j]) * depth_m * chord / abs(chord)
    corners = np.array([place[start], place[start] + aside, place[end] + aside, place[end]])
    corners_m = distances_along_m(corners)
    metres = np.arange(corners_m[-1])
    path = gaussian_filter1d(np.interp(metres, corners_m, corners), 8, mode="nearest")
    driven_m, taken_s, step = [0.0], [], start
    while driven_m[-1] < corners_m[-1]:
        to_corner_m = abs(corners_m - driven_m[-1]).min()
        most_m = np.sqrt(_CORNER_MPS**2 + 4 * to_corner_m) * steps_s[step]  # braking at 2 m/s²
        driven_m.append(driven_m[-1] + min(along_m[step + 1] - along_m[step], most_m))
        taken_s.append(steps_s[step])
        step = (step + 1) % len(steps_s)
    return _spliced(track, start, end, np.interp(driven_m[1:-1], metres, path), np.array(taken_s))


class RealDetour:
    """Where another trip leaves the route and rejoins it by a longer way, its fixes: real roads and real driving.

    That way is 200 m or more off the route, longer by half and by 400 m or more, and at most 5 km.
    """

    def __init__(self, others: Tracks) -> None:
        self.others, self.owners, self.tree = others, others.owners, KDTree(self._metres(others.lon, others.lat))
        self.donors: list[int] = []

    @staticmethod
    def _metres(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return np.column_stack([lon * np.cos(np.radians(lat.round())), lat]) * 111_195

    def __call__(self, track: Track, rng: np.random.Generator) -> Track | None:
        place = places_of(track)
        along_m, own = distances_along_m(place), KDTree(np.column_stack([place.real, place.imag]))
        probes = self._metres(*track[:2])[rng.integers(len(place), size=10)]
        near = np.concatenate([np.empty(0), *self.tree.query_ball_point(probes, 20)]).astype(int)
        for index in rng.permutation(np.unique(self.owners[near]))[:30]:
            other = self.others.track(index)
            way = places_of(other, like=track)
            off_m, nearest = own.query(np.column_stack([way.real, way.imag]), distance_upper_bound=200)
            way_m, touches = distances_along_m(way), np.flatnonzero(off_m < 20)
            for gap in np.flatnonzero(np.diff(touches) > 1):
                leaves, rejoins = touches[gap : gap + 2]
                start, end, length_m = nearest[leaves], nearest[rejoins], way_m[rejoins] - way_m[leaves]
                direct_m = along_m[end] - along_m[start]
                is_longer = max(1.5 * direct_m, direct_m + 400) <= length_m <= 5000
                if 0 < start < end < len(place) - 1 and is_longer and off_m[leaves:rejoins].max() >= 200:
                    self.donors.append(index)
                    between = way[leaves + 1 : rejoins]
                    return _spliced(track, start, end, between, np.diff(other[2][leaves : rejoins + 1]))
        return None


def with_faults(tracks: Tracks, fault: Fault, most: int) -> tuple[np.ndarray, Tracks]:
    """The indices of some tracks, and those tracks with a fault each."""
    rng, pairs = np.random.default_rng(0), {}
    for index in rng.permutation(tracks.n_tracks):
        if len(pairs) < most and (faulty := fault(tracks.track(index), rng)):
            pairs[index] = faulty
    return np.array(list(pairs), int), Tracks.of(pairs.values())


def _scores(model: Model, tracks: Tracks, others: Tracks) -> np.ndarray:
    """A row for each of `_METHODS`, for tracks that are in a lake with the others."""
    alone, rules = anomalies(tracks, model.locate).score, []
    for track in map(tracks.track, range(tracks.n_tracks)):
        steps_m = abs(np.diff(place := places_of(track)))
        rules.append(((steps_m / np.diff(track[2])).max(), steps_m.sum() / (abs(place[-1]) + 1)))
    return np.array([alone + BeatenWays([tracks, others]).straying(tracks), alone, *np.transpose(rules)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_work_folder(parser)
    work, model = parser.parse_args().work, load_model()
    print(f"| Set | Fault | Pairs | {' | '.join(_METHODS)} |\n|{'---|' * (3 + len(_METHODS))}")
    for name in ("geolife", "porto", "columbus"):
        held_out, rest = pieces(name, work)
        everything = Tracks.join([held_out, rest])
        real = RealDetour(everything)
        faults: dict[str, Fault] = {"jump": jump, "block": block_detour, "bulge": bulge, "real": real}
        for kind, fault in faults.items():
            chosen, faulty = with_faults(held_out, fault, 1000)
            if len(chosen) >= _FEWEST_PAIRS:
                others = everything.take(np.setdiff1d(np.arange(everything.n_tracks), [*chosen, *real.donors]))
                scores = np.hstack([_scores(model, tracks, others) for tracks in (held_out.take(chosen), faulty)])
                areas = (f"{roc_auc_score(np.repeat([0, 1], len(chosen)), row):.3f}" for row in scores)
                print(f"| {name} | {kind} | {len(chosen):,} | {' | '.join(areas)} |", flush=True)


if __name__ == "__main__":
    main()
