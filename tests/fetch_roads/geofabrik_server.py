"""A stand-in for Geofabrik's download server, on loopback."""

import hashlib
import json
import re
from contextlib import contextmanager

from tests.crawl.osm_server import Reply, redirect, serving


class Mirror:
    """`override(request)` may return a reply to send in place of the right one."""

    def __init__(self):
        self.regions, self.paths = {}, []
        self.override = lambda request: None

    @contextmanager
    def running(self):
        with serving(self._answer) as self.url:
            self.index_url = f"{self.url}/index-v1.json"
            yield self

    def add(self, region_id, centre, reach_degrees, content):
        corners = ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))
        ring = [[centre[0] + east * reach_degrees, centre[1] + north * reach_degrees] for east, north in corners]
        self.regions[region_id] = {"type": "MultiPolygon", "coordinates": [[ring]]}, content

    def _answer(self, request):
        reply = self.override(request) or self._route(request.path)
        self.paths.append(f"{request.method} {request.path}")
        return reply

    def downloads(self):
        return [found[1] for path in self.paths if (found := re.fullmatch(r"GET /(.+)-260101.osm.pbf", path))]

    def _route(self, path):
        if path == "/index-v1.json":
            features = [
                {
                    "type": "Feature",
                    "properties": {"id": name, "name": name, "urls": {"pbf": f"{self.url}/{name}-latest.osm.pbf"}},
                    "geometry": outline,
                }
                for name, (outline, _) in self.regions.items()
            ]
            return Reply(200, json.dumps({"type": "FeatureCollection", "features": features}).encode())
        for name, (_, content) in self.regions.items():
            if path == f"/{name}-latest.osm.pbf":
                return redirect(f"/{name}-260101.osm.pbf")
            if path == f"/{name}-260101.osm.pbf":
                return Reply(200, content)
            if path == f"/{name}-latest.osm.pbf.md5":
                return Reply(200, f"{hashlib.md5(content).hexdigest()}  {name}-latest.osm.pbf\n".encode())
        return Reply(404, b"<html>Not found</html>")
