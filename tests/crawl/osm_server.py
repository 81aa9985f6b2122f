"""A stand-in for openstreetmap.org and its file storage, on loopback."""

import random
import re
import socket
import struct
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

TOKEN = "stand-in-token"
START = datetime(2023, 6, 1, tzinfo=UTC)
HTML = {"Content-Type": "text/html; charset=utf-8"}
FAULTS = ("429", "503", "cut", "reset")


@dataclass
class Trace:
    id: int
    user: str = "sunnypilot"
    description: str = "Routes from sunnypilot 0.9 (HONDA CIVIC)."
    tags: tuple = ()
    uploaded_at: datetime = None
    body: bytes = None
    content_type: str = "application/gpx+xml"
    visibility: str = "identifiable"
    pending: bool = False

    def __post_init__(self):
        self.uploaded_at = self.uploaded_at or START + timedelta(hours=self.id)
        self.body = self.body or f'<?xml version="1.0"?><gpx><trk><name>{self.id}</name></trk></gpx>'.encode()

    @property
    def is_public(self):
        return self.visibility in ("identifiable", "public")


@dataclass
class Request:
    at_s: float
    method: str
    host: str
    path: str
    headers: dict
    fault: str = None


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    fault: str = None  # "cut", "reset", or "unframed": cut, with no length stated


def redirect(location, status=302):
    return Reply(status, headers={"Location": location})


def page(content):
    return Reply(200, f"<!DOCTYPE html><html><body>{content}</body></html>".encode(), HTML)


@contextmanager
def serving(answer):
    """The URL of a server whose replies come from `answer(request)`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            reply = answer(Request(time.monotonic(), self.command, self.headers["Host"], self.path, dict(self.headers)))
            self.close_connection = bool(reply.fault)
            if reply.fault == "reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()
                return
            self.send_response(reply.status)
            length = {} if reply.fault == "unframed" else {"Content-Length": len(reply.body)}
            for name, value in (reply.headers | length).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body[: len(reply.body) // 2] if reply.fault else reply.body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        def handle_error(self, *_):
            pass  # clients are killed on purpose

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Osm:
    """`override(request)` may return a reply to send in place of the right one."""

    def __init__(self):
        self.traces, self.requests = {}, []
        self.override = lambda request: None
        self.fault_share = 0
        self.storage_is_offline = False
        self._random = random.Random(0)

    @contextmanager
    def running(self):
        with serving(self._answer) as self.url, serving(self._answer) as self.storage_url:
            yield self

    def add(self, *traces):
        self.traces |= {trace.id: trace for trace in traces}

    def downloads(self):
        """The id of each file that was sent whole."""
        return [int(r.path.split("/")[2]) for r in self.requests if r.path.startswith("/blobs/") and not r.fault]

    def _answer(self, request):
        reply = self.override(request) or self.route(request)
        if self._random.random() < self.fault_share:
            request.fault = self._random.choice(FAULTS)
            reply = {
                "429": Reply(429, b"Too many requests", self._random.choice([{}, {"Retry-After": "0"}])),
                "503": Reply(503, b"Down for maintenance", {"Error": "Down for maintenance"}),
                "cut": Reply(reply.status, reply.body or b"You are being redirected", reply.headers, "cut"),
                "reset": Reply(0, fault="reset"),
            }[request.fault]
        request.fault = request.fault or reply.fault
        self.requests.append(request)
        return reply

    def route(self, request):
        path, query = urlsplit(request.path).path, parse_qs(urlsplit(request.path).query)
        if found := re.fullmatch(r"(?:/user/([^/]+))?/traces(?:/tag/([^/]+))?(/page/\d+)?", path):
            if found[3]:
                return redirect(path.removesuffix(found[3]), 301)
            return self._list(path, *(unquote(name or "") for name in found.groups()[:2]), query)
        if found := re.fullmatch(r"/api/0.6/gpx/(\d+)(/data|/details)?", path):
            return self._api(request, self.traces.get(int(found[1])), found[2] == "/data")
        if found := re.fullmatch(r"(/user/[^/]+)/traces/(\d+)", path):
            return page("<table></table>") if self._public(found[2]) else redirect(f"{found[1]}/traces")
        if found := re.fullmatch(r"/trace/(\d+)/data", path):
            return redirect(f"/traces/{found[1]}/data")
        if (found := re.fullmatch(r"/traces/(\d+)/data", path)) and (trace := self._public(found[1])):
            return page("GPX storage is offline") if self.storage_is_offline else self._to_blob(trace)
        if found := re.fullmatch(r"/rails/active_storage/blobs/redirect/signed(\d+)/.+", path):
            return redirect(f"{self.storage_url}/blobs/{found[1]}/file?X-Amz-Signature=abc")
        if (found := re.fullmatch(r"/blobs/(\d+)/file", path)) and (trace := self.traces.get(int(found[1]))):
            return Reply(200, trace.body, {"Content-Type": trace.content_type})
        return Reply(400 if path == "/400" else 404, b"<html>No</html>", HTML)

    def _public(self, osm_id):
        trace = self.traces.get(int(osm_id))
        return trace if trace and trace.is_public else None

    def _to_blob(self, trace):
        return redirect(f"/rails/active_storage/blobs/redirect/signed{trace.id}/{trace.id}.gpx?disposition=attachment")

    def _api(self, request, trace, wants_data):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return Reply(401, b"Couldn't authenticate you")
        if not trace or not trace.is_public:
            return Reply(403 if trace else 404)
        if not wants_data:
            return Reply(200, f'<osm><gpx_file id="{trace.id}" visibility="{trace.visibility}"/></osm>'.encode())
        return Reply(503, b"GPX storage is offline") if self.storage_is_offline else self._to_blob(trace)

    def _list(self, path, user, tag, query):
        if not all(values[0].isdigit() for values in query.values()) or query.get("before") == ["0"]:
            return redirect("/400")
        if user and not any(trace.user == user for trace in self.traces.values()):
            return Reply(404, b"<html>No such user</html>", HTML)
        listed = [t for t in self.traces.values() if t.is_public and user in ("", t.user) and tag in ("", *t.tags)]
        listed.sort(key=lambda trace: -trace.id)
        if "after" in query:
            shown = [trace for trace in listed if trace.id > int(query["after"][0])][-20:]
        else:
            shown = [trace for trace in listed if trace.id < float(query.get("before", ["inf"])[0])][:20]
        if not shown:
            return page("<h2>Nothing here yet</h2>")
        pager = _pager(path, shown, listed) if len(shown) < len(listed) else ""
        rows = "".join(self._row(trace, path.partition("/traces")[0]) for trace in shown)
        return page(
            f'<turbo-frame id="pagination">{pager}<div class="table-responsive"><table id="trace_list" '
            f'class="table table-borderless table-striped"><tbody>{rows}</tbody></table></div>{pager}</turbo-frame>'
        )

    def _row(self, trace, user_prefix):
        owner = f"/user/{quote(trace.user, safe='')}"
        link = f"{owner}/traces/{trace.id}"
        icon = f'<a class="d-inline-block" href="{link}"><img class="trace_image" alt="" src="{link}/icon"></a>'
        points = '<li class="list-inline-item">6000 points</li>'
        actions = (
            '<nav class="secondary-actions"><ul><li><a href="/?mlat=1&amp;mlon=2#map=14/1/2">View Map</a></li>'
            f'<li><a href="/edit?gpx={trace.id}">Edit Map</a></li></ul></nav>'
        )
        if trace.pending:
            icon, points, actions = '<span class="text-danger">PENDING</span>', "", ""
        tags = ", ".join(f'<a href="{user_prefix}/traces/tag/{quote(tag)}">{escape(tag)}</a>' for tag in trace.tags)
        return f"""<tr><td>{"" if self.storage_is_offline else icon}</td>
          <td><ul class="list-inline mb-0">
            <li class="text-break list-inline-item"><a href="{link}">drive_{trace.id}.gpx</a></li>{points}
            <li class="list-inline-item"><span class="badge text-bg-success">{trace.visibility.upper()}</span></li></ul>
            <p class="text-body-secondary mb-0"><time datetime="{trace.uploaded_at:%Y-%m-%dT%H:%M:%SZ}">long ago</time>
              by <a href="{owner}">{escape(trace.user)}</a>{tags and f" in {tags}"}</p>
            <p class="fs-6 mb-0">
              {escape(trace.description)}
            </p></td>
          <td>{actions}</td></tr>"""


def _pager(path, shown, listed):
    def control(title, query, is_live):
        if not is_live:
            return '<li class="page-item d-flex disabled"><span class="page-link"></span></li>'
        link = f'<a class="page-link icon-link text-center" title="{title} Traces" href="{path}{query}"><svg></svg></a>'
        return f'<li class="page-item d-flex">{link}</li>'

    has_newer, has_older = shown[0] is not listed[0], shown[-1] is not listed[-1]
    groups = (
        control("Newest", "", has_newer),
        control("Newer", f"?after={shown[0].id}", has_newer) + control("Older", f"?before={shown[-1].id}", has_older),
        control("Oldest", "?after=0", has_older),
    )
    lists = "".join(f'<ul class="pagination">{group}</ul>' for group in groups)
    return f'<nav class="d-flex justify-content-between gap-2">{lists}</nav>'
