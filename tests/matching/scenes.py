"""Small maps and drives, laid out in metres."""

import numpy as np

from worldtrace import RoadNetwork
from worldtrace.pipelines.simulation.town import degrees_at, write_osm
from worldtrace.schemas.roads import MatchSettings

ORIGIN = (11.3, 48.3)


class Scene:
    def __init__(self, folder, nodes, ways, turns=(), origin=ORIGIN, **settings):
        """`ways` maps an id to its nodes, or to its nodes and tags. A road is residential unless tagged."""
        self.origin, self.path = origin, folder / "scene.osm.pbf"
        tagged = {way: value if isinstance(value, tuple) else (value, {}) for way, value in ways.items()}
        write_osm(
            self.path,
            {node: degrees_at(origin, *place) for node, place in nodes.items()},
            [(way, own, {"highway": "residential", **tags}) for way, (own, tags) in tagged.items()],
            turns,
        )
        self.network = RoadNetwork.from_osm(self.path, MatchSettings(**settings))

    def match(self, points_m, seconds=None):
        seconds = np.arange(len(points_m)) if seconds is None else seconds
        return self.network.match(*degrees_at(self.origin, *np.transpose(points_m)), seconds)


def drive(*corners_m, speed_mps=10.0, noise_m=0.0, seed=0):
    """A fix a second along straight lines."""
    corners_m = np.array(corners_m, float)
    along_m = np.r_[0, np.cumsum(np.hypot(*np.diff(corners_m, axis=0).T))]
    at_m = np.arange(0, along_m[-1] + 1e-6, speed_mps)
    points_m = np.c_[np.interp(at_m, along_m, corners_m[:, 0]), np.interp(at_m, along_m, corners_m[:, 1])]
    return points_m + np.random.default_rng(seed).normal(0, noise_m, points_m.shape)


def routes(match):
    return [route.tolist() for route in match.routes]


def assert_same_match(a, b):
    for name in ("lon", "lat", "way_id", "distance_m", "confidence"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name), name)
    assert routes(a) == routes(b)
