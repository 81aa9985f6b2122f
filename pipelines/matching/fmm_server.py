# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["fastmm==0.3.2"]
# ///
"""Runs fastmm, which has no build for our Python. Pickled requests come on standard input, and each gets an answer."""

import os
import pickle
import tempfile
import time
from typing import Any

import fastmm


class Server:
    def load(self, edges: list[tuple[int, int, list[tuple[float, float]]]], bound_m: float) -> None:
        self._network = fastmm.Network()
        # FMM refuses an empty table, so it gets one short path far from everything.
        for number, (source, target, line) in enumerate([*edges, (1 << 62, (1 << 62) + 1, [(1.0, 1.0), (2.0, 1.0)])]):
            self._network.add_edge(number, source=source, target=target, geom=line)
        self._network.finalize()
        with tempfile.TemporaryDirectory() as folder:
            self._matcher = fastmm.FastMapMatch(self._network, fastmm.TransitionMode.SHORTEST, bound_m, None, folder)

    def match(self, points: list[tuple[float, float]], options: dict[str, float]) -> tuple[list, list, list]:
        """The edges driven, the route of each, and for each fix its number, index in those, offset and distance."""
        path: list[int] = []
        routes: list[int] = []
        places = []

        def place(at: int, point: Any) -> None:
            distance_m = point.perpendicular_distance_to_matched_geometry
            places.append((at, len(path) - 1, point.offset_from_start_of_edge, distance_m))

        matched = self._matcher.match(fastmm.Trajectory.from_xy_tuples(points), **options)
        for route, piece in enumerate(matched.subtrajectories):
            for at, segment in enumerate(piece.segments, piece.start_index):
                edges = [edge.edge_id for edge in segment.edges]
                if len(routes) == 0 or routes[-1] != route:
                    path.append(edges[0])
                    routes.append(route)
                    place(at, segment.p0)
                onward = edges[edges[0] == path[-1] :]
                path += onward
                routes += [route] * len(onward)
                place(at + 1, segment.p1)
        return path, routes, places


def main() -> None:
    requests, answers, server = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb"), Server()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # fastmm logs there, and has no switch for it
    while requests.peek(1):
        method, arguments = pickle.load(requests)
        started_s = time.process_time()
        answer = getattr(server, method)(*arguments)
        pickle.dump((answer, time.process_time() - started_s), answers)
        answers.flush()


if __name__ == "__main__":
    main()
