"""`worldtrace crawl`."""

import argparse
import os
from typing import TYPE_CHECKING

from worldtrace.commands.options import end_time, utc_time
from worldtrace.schemas.errors import UserError

if TYPE_CHECKING:
    from worldtrace.pipelines.crawl.landing import Landing
    from worldtrace.pipelines.crawl.selection import Period
    from worldtrace.pipelines.crawl.site import Site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="LANDING", help="the landing area's folder or s3a:// URL")
    which = parser.add_argument_group(
        "which traces", "With none of --user, --tag, --description or --all: --motorized."
    )
    which.add_argument("--user", action="append", default=[], metavar="NAME", help="this account's; may be repeated")
    which.add_argument("--tag", action="append", default=[], help="those with this exact tag; may be repeated")
    which.add_argument("--description", action="append", default=[], metavar="TEXT", help="those described with it")
    kind = which.add_mutually_exclusive_group()
    kind.add_argument("--motorized", action="store_true", help="those whose account, tags or description say so")
    kind.add_argument("--all", action="store_true", help="every public trace")
    which.add_argument("--since", type=utc_time, metavar="TIME", help="uploaded at or after this UTC date or time")
    which.add_argument("--until", type=end_time, metavar="TIME", help="uploaded by this date, or before this time")
    which.add_argument("--limit", type=int, metavar="N", help="stop after N downloads")
    which.add_argument("--relist", action="store_true", help="read old pages again, for traces made public since")
    server = parser.add_argument_group("the server", "An OAuth 2 token with the read_gpx scope is read from OSM_TOKEN.")
    server.add_argument("--server", default="https://www.openstreetmap.org", metavar="URL", help="default: %(default)s")
    server.add_argument("--contact", help="your email address or URL, sent in the User-Agent")
    server.add_argument("--osm-agreed", action="store_true", help="OpenStreetMap's administrators agreed to this crawl")
    server.add_argument("--rate", type=float, default=1.0, help="most requests a second (default: %(default)s)")
    server.add_argument("--block-lifted", action="store_true", help="go on after a block, once it is settled")
    deleted = parser.add_argument_group("deleted traces")
    deleted.add_argument(
        "--recheck", action="store_true", help="fetch nothing; list landed traces deleted at the source"
    )
    deleted.add_argument("--lake", help="with --recheck: forget them, in this lake and in the landing area")


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs.lock import writer_lock
    from worldtrace.pipelines.crawl.client import Access, Client
    from worldtrace.pipelines.crawl.landing import Landing
    from worldtrace.pipelines.crawl.selection import Period
    from worldtrace.pipelines.crawl.site import Site

    access = Access(args.server.rstrip("/"), args.rate, args.contact, args.osm_agreed)
    landing, period = Landing(args.out), Period(args.since, args.until)
    _check_options(args, landing)
    with writer_lock(landing.state_url):
        landing.bind(access.server)
        if args.block_lifted:
            landing.remember("block", None)
        site = Site(Client(access, landing, os.environ.get("OSM_TOKEN", "")))
        if not args.recheck:
            _crawl(args, site, landing, period)
            return
        deleted = _recheck(site, landing, period)
    if deleted and args.lake:
        _forget(deleted, landing, args.lake)
    elif deleted:
        print("Nothing was removed: add --lake to forget them")


def _check_options(args: argparse.Namespace, landing: Landing) -> None:
    from worldtrace.pipelines.lake import Lake

    if args.limit is not None and args.limit < 1:
        raise UserError("--limit must be 1 or more")
    if not all(text.strip() for text in (*args.user, *args.tag, *args.description)):
        raise UserError("--user, --tag and --description cannot be empty")
    if args.recheck and (args.user or args.tag or args.description or args.motorized or args.limit or args.relist):
        raise UserError("--recheck covers the whole landing area; only --since and --until narrow it")
    if args.recheck and landing.recall("server", None) is None:
        raise UserError(f"{landing.url} is not a landing area: nothing has been crawled into it")
    if args.lake and not args.recheck:
        raise UserError("--lake goes with --recheck; `worldtrace ingest LANDING --lake LAKE` reads crawled traces")
    if args.lake:
        Lake(args.lake).delta("traces")


def _crawl(args: argparse.Namespace, site: Site, landing: Landing, period: Period) -> None:
    from tqdm import tqdm

    from worldtrace.pipelines.crawl.crawler import Crawler
    from worldtrace.pipelines.crawl.selection import Selection
    from worldtrace.pipelines.crawl.site import Listing

    has_chosen = args.all or args.user or args.tag or args.description
    selection = Selection(args.motorized or not has_chosen, tuple(args.description))
    with tqdm(desc="crawl", unit=" traces", disable=None, leave=False) as bar:
        crawler = Crawler(site, landing, selection, period, args.limit, args.relist, bar.update)
        try:
            crawler.crawl(Listing(user, tag) for user in args.user or [None] for tag in args.tag or [None])
        finally:
            landing.seal()
    n_fetched = crawler.counts.pop("fetched", 0)
    others = "".join(f", {count:,} {outcome}" for outcome, count in sorted(crawler.counts.items()) if count)
    print(f"{n_fetched:,} fetched into {landing.url}{others}")


def _recheck(site: Site, landing: Landing, period: Period) -> list[int]:
    from worldtrace.pipelines.crawl.recheck import find_deleted

    landing.seal()
    deleted = sorted(find_deleted(site, landing, period))
    print(f"{len(deleted):,} deleted or hidden at the source", *deleted, sep="\n")
    return deleted


def _forget(osm_ids: list[int], landing: Landing, lake_url: str) -> None:
    from worldtrace.jobs.forget import forget
    from worldtrace.jobs.spark import spark_session
    from worldtrace.pipelines.lake import Lake

    lake = Lake(lake_url)
    with spark_session("forget", lake.url) as spark:
        counts = forget(spark, lake, {"source_id": [f"osm:{osm_id}" for osm_id in osm_ids]}, [landing.url]).counts
    print(f"Forgot {counts['traces']:,} traces and {counts['originals']:,} originals")
