"""Walks the site's lists from new to old and lands the traces that are not here yet."""

import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from worldtrace.pipelines.crawl.bookmark import Bookmark
from worldtrace.pipelines.crawl.client import FetchError
from worldtrace.pipelines.crawl.landing import Landing
from worldtrace.pipelines.crawl.packs import TraceInfo
from worldtrace.pipelines.crawl.selection import Period, Selection
from worldtrace.pipelines.crawl.site import Listing, Site
from worldtrace.pipelines.hashing import content_id
from worldtrace.schemas.errors import UserError

# A trace is stamped before it gets its id, so neighbours can be a little out of order.
ORDER_SLACK = timedelta(minutes=10)
MAX_FAILURES_IN_A_ROW = 3


class OutageError(UserError):
    """So many downloads failed that the fault is the server's."""


class _LimitReachedError(Exception):
    pass


@dataclass
class Crawler:
    site: Site
    landing: Landing
    selection: Selection
    period: Period
    max_traces: int | None = None
    relist: bool = False
    on_trace: Callable[[], object] = lambda: None
    counts: Counter[str] = field(default_factory=Counter)
    _failures_in_a_row: int = 0

    def crawl(self, listings: Iterable[Listing]) -> None:
        with suppress(_LimitReachedError):
            for listing in listings:
                bookmark = Bookmark(self.landing, content_id(listing.path, self.selection.fingerprint))
                if self.relist:
                    bookmark.clear()
                left_waiting = set(bookmark.waiting)
                try:
                    self._walk(listing, bookmark)
                    self._come_back(listing, bookmark, left_waiting)
                finally:
                    bookmark.save()

    def _walk(self, listing: Listing, bookmark: Bookmark) -> None:
        page = self.site.page(listing)
        if not page.traces:
            return
        before = page.traces[0].osm_id + 1
        since, until = self.period.since, self.period.until
        if until and page.has_older and page.traces[-1].uploaded_at >= until + ORDER_SLACK:
            before = self._seek(listing, until + ORDER_SLACK, page.traces[-1].osm_id)
            page = self.site.page(listing, before)
        while True:
            for info in page.traces:
                if info.uploaded_at in self.period:
                    if info.osm_id not in bookmark.waiting:
                        self._visit(info, bookmark)
                    bookmark.cover(info.osm_id, before - 1)
                elif info.osm_id + 1 < before:
                    bookmark.cover(info.osm_id + 1, before - 1)
                before = info.osm_id
            if not page.has_older:
                bookmark.cover(0, before - 1)
            bookmark.save()
            before = bookmark.skip_covered(before)
            if before <= 1 or (since and page.traces[-1].uploaded_at < since - ORDER_SLACK):
                return
            page = self.site.page(listing, before)

    def _seek(self, listing: Listing, time: datetime, later_id: int) -> int:
        """A cursor just above the last upload before `time`. The site has no date filter, so this bisects the ids."""
        low, high = 1, later_id
        while low < high:
            middle = (low + high + 1) // 2
            traces = self.site.page(listing, middle).traces
            if not traces or traces[0].uploaded_at < time:
                low = middle
            elif traces[-1].uploaded_at < time:
                return middle
            else:
                high = traces[-1].osm_id
        return high

    def _come_back(self, listing: Listing, bookmark: Bookmark, osm_ids: set[int]) -> None:
        """Try what earlier runs left pending or failed, in random order so that a broken few cannot starve the rest."""
        listed = self.site.look_up(listing, osm_ids)
        removed = osm_ids - listed.keys()  # as after a failed import
        bookmark.waiting -= removed
        self.counts["gone"] += len(removed)
        with suppress(OutageError):
            for info in random.sample(list(listed.values()), len(listed)):
                self._visit(info, bookmark)
        self._failures_in_a_row = 0

    def _visit(self, info: TraceInfo, bookmark: Bookmark) -> None:
        outcome = self._land(info)
        self.counts[outcome] += 1
        if outcome in ("pending", "failed"):
            bookmark.waiting.add(info.osm_id)
        else:
            bookmark.waiting.discard(info.osm_id)
        self.on_trace()
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise OutageError(f"{MAX_FAILURES_IN_A_ROW} downloads in a row failed; the next run takes up from here")
        if self.counts["fetched"] == self.max_traces:
            raise _LimitReachedError

    def _land(self, info: TraceInfo) -> str:
        if not self.selection.wants(info):
            return "not selected"
        if self.landing.is_forgotten(info):
            return "forgotten"
        if self.landing.has(info.osm_id):
            return "already here"
        if info.n_points is None:
            return "pending"
        try:
            original = self.site.download(info)
        except FetchError as error:
            print(f"warning: trace {info.osm_id} is left for the next run: {error}", file=sys.stderr)
            self._failures_in_a_row += 1
            return "failed"
        self._failures_in_a_row = 0
        if original is None:
            return "gone"
        self.landing.add(info, original)
        return "fetched"
