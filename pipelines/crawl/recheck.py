"""Finds landed traces that their owners have since deleted or hidden. The site has no feed of those."""

from collections import defaultdict
from collections.abc import Iterator

from worldtrace.pipelines.crawl.landing import Landing
from worldtrace.pipelines.crawl.selection import Period
from worldtrace.pipelines.crawl.site import Listing, NoSuchListError, Site


def find_deleted(site: Site, landing: Landing, period: Period) -> Iterator[int]:
    """An owner's list vouches for twenty traces a request. One that it lacks counts only if the server confirms it."""
    site.page(Listing())  # a server that answers 404 to everything must not empty the lake
    for manifest in landing.manifests():
        by_owner = defaultdict(list)
        for info in manifest:
            if info.uploaded_at in period:
                by_owner[info.owner].append(info)
        for owner, traces in by_owner.items():
            try:
                listed = site.look_up(Listing(owner), {info.osm_id for info in traces})
            except NoSuchListError:
                listed = {}
            yield from (info.osm_id for info in traces if info.osm_id not in listed and site.is_gone(info))
