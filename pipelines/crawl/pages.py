"""Reads the site's list of traces. It is HTML, so whatever is not as expected is an error, never an empty list."""

import re
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import unquote

from lxml import etree, html

from worldtrace.pipelines.crawl.packs import TraceInfo
from worldtrace.schemas.errors import UserError

ROWS_PER_PAGE = 20


class LayoutError(UserError):
    def __init__(self, surprise: str) -> None:
        super().__init__(f"the layout of the server's list of traces has changed ({surprise}): update WorldTrace")


@dataclass(frozen=True)
class Page:
    traces: list[TraceInfo]  # highest id first
    has_older: bool


def parse_page(body: bytes) -> Page:
    root = etree.fromstring(body, html.HTMLParser(encoding="utf-8")) if body.strip() else None
    if root is None:
        raise LayoutError("the page is blank")
    rows = root.xpath("//table[@id='trace_list']//tr")
    if not rows and not root.xpath("//h2[normalize-space()='Nothing here yet']"):
        raise LayoutError("it has neither a table of traces nor the words for an empty one")
    traces = [_parse_row(row) for row in rows]
    ids = [info.osm_id for info in traces]
    if ids != sorted(set(ids), reverse=True):
        raise LayoutError("the newest trace is not first")
    # A full page is followed up even with no link, so that a changed pager cannot end a crawl early.
    return Page(traces, len(rows) >= ROWS_PER_PAGE or bool(rows and root.xpath("//a[contains(@href, 'before=')]")))


def _parse_row(row: html.HtmlElement) -> TraceInfo:
    link = _first(row, "td[2]/ul/li/a[@href]", "link to its trace")
    address = re.search(r"/user/([^/]+)/traces/(\d+)$", link.get("href"))
    if not address:
        raise LayoutError("a link does not lead to a trace")
    counts = (re.fullmatch(r"(\d+) points?", _text(item)) for item in row.xpath("td[2]/ul/li[not(a)]"))
    n_points = next((int(count[1]) for count in counts if count), None)
    if n_points is None and row.xpath("td[1]//img | td[3]//a"):
        raise LayoutError("a trace that is not pending has no point count")
    return TraceInfo(
        osm_id=int(address[2]),
        owner=unquote(address[1]),
        file_name=_text(link),
        description=_text(_first(row, "td[2]/p[not(time)]", "description")),
        tags=tuple(map(_text, row.xpath("td[2]/p[time]/a[contains(@href, '/traces/tag/')]"))),
        uploaded_at=_time(_first(row, "td[2]/p/time[@datetime]", "upload time").get("datetime")),
        visibility=_text(_first(row, "td[2]/ul/li/span[contains(@class, 'badge')]", "visibility")).lower(),
        n_points=n_points,
    )


def _first(row: html.HtmlElement, path: str, what: str) -> html.HtmlElement:
    if not (found := row.xpath(path)):
        raise LayoutError(f"a row has no {what}")
    return found[0]


def _text(element: html.HtmlElement) -> str:
    return element.text_content().strip()


def _time(stamp: str) -> datetime:
    try:
        return datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S%z")
    except ValueError:
        raise LayoutError(f"an upload time reads {stamp[:40]!r}") from None
