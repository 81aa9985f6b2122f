"""What the crawler asks of the OpenStreetMap website."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from worldtrace.pipelines.crawl.client import Client, FetchError, Reply
from worldtrace.pipelines.crawl.packs import TraceInfo
from worldtrace.pipelines.crawl.pages import LayoutError, Page, parse_page
from worldtrace.schemas.errors import UserError

_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)", re.I | re.S)


class NoSuchListError(UserError):
    """The account is unknown, renamed or suspended, or the server is no OpenStreetMap site."""


@dataclass(frozen=True)
class Listing:
    """One of the site's lists: everything, or narrowed to an account, a tag or both."""

    user: str | None = None
    tag: str | None = None

    @property
    def path(self) -> str:
        user = f"/user/{quote(self.user, safe='')}" if self.user else ""
        tag = f"/tag/{quote(self.tag, safe='')}" if self.tag else ""
        return f"{user}/traces{tag}"


class Site:
    def __init__(self, client: Client) -> None:
        self._client = client

    def page(self, listing: Listing, before: int | None = None) -> Page:
        """The traces just below an id, or the newest."""
        reply = self._client.get(listing.path + (f"?before={before}" if before else ""), _fault_in_page)
        if reply.status == 404:
            missing = f"active user {listing.user!r} (names are case-sensitive)" if listing.user else "list of traces"
            raise NoSuchListError(f"the server has no {missing}")
        if reply.status != 200:
            raise UserError(f"{listing.path} answers with status {reply.status}")
        page = parse_page(reply.body)
        if before and page.traces and page.traces[0].osm_id >= before:
            raise LayoutError("it ignores `before`")
        return page

    def look_up(self, listing: Listing, osm_ids: set[int]) -> dict[int, TraceInfo]:
        """Those of the ids that the list still shows, in as few pages as can be."""
        listed: dict[int, TraceInfo] = {}
        lowest_seen = float("inf")
        for osm_id in sorted(osm_ids, reverse=True):
            if osm_id < lowest_seen:
                page = self.page(listing, osm_id + 1)
                listed |= {info.osm_id: info for info in page.traces if info.osm_id in osm_ids}
                lowest_seen = page.traces[-1].osm_id if page.has_older else 0
        return listed

    def download(self, info: TraceInfo) -> bytes | None:
        """The file as it was uploaded; None if the trace has been deleted or hidden."""
        path = f"{'/api/0.6/gpx' if self._client.has_token else '/traces'}/{info.osm_id}/data"
        reply = self._client.get(path, _fault_in_original)
        if reply.status == 200:
            return reply.body
        if self._says_gone(reply, path):
            return None
        raise FetchError(f"trace {info.osm_id} answers with status {reply.status}")

    def is_gone(self, info: TraceInfo) -> bool:
        """Whether the server says outright that a trace is deleted or hidden."""
        if self._client.has_token:
            path = f"/api/0.6/gpx/{info.osm_id}"
            return self._says_gone(self._client.get(path), path)
        # The details page of such a trace redirects to a list.
        reply = self._client.get(f"{Listing(info.owner).path}/{info.osm_id}")
        return reply.status in (200, 404) and urlsplit(reply.url).path.endswith("/traces")

    def _says_gone(self, reply: Reply, path: str) -> bool:
        if not reply.url.endswith(path):  # the storage behind a redirect knows nothing of deletions
            return False
        if reply.status == 403:
            self.page(Listing())  # a hidden trace and a silent block look alike; only the block stops this
        return reply.status in (403, 404, 410)


def _fault_in_page(reply: Reply) -> str | None:
    return "the page is cut short" if reply.may_be_cut and b"</html>" not in reply.body else None


def _fault_in_original(reply: Reply) -> str | None:
    if not reply.body:
        return "the download is empty"
    if _HTML_START.match(reply.body[:2048]) or reply.headers.get("Content-Type", "").startswith("text/html"):
        return "the download is an HTML page"
    if reply.may_be_cut and reply.body.startswith(b"<") and not re.search(rb"</(\w+:)?gpx", reply.body[-256:]):
        return "the download is cut short"
    return None
