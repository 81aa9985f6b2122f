"""HTTP as a good guest: one request at a time, a fixed top rate, backoff, and a full stop on a block."""

import random
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from urllib.parse import urljoin, urlsplit

import requests
from requests.structures import CaseInsensitiveDict

from worldtrace.pipelines.crawl.landing import Landing
from worldtrace.schemas.errors import UserError

MAX_ATTEMPTS = 8
MAX_BACKOFF_S = 60
MAX_PAUSE_S = 900
MAX_REDIRECTS = 5
MAX_BODY_BYTES = 512 << 20
TIMEOUT_S = 60
_OSM_DOMAINS = (".openstreetmap.org", ".osm.org", ".openstreetmap.com", ".openstreetmap.net")
_THROTTLED = (429, 509)


class FetchError(UserError):
    """One address kept failing. Others may work."""


@dataclass(frozen=True)
class Access:
    """Which server to read, and on what terms."""

    server: str
    requests_per_s: float
    contact: str | None = None
    has_agreement: bool = False

    def __post_init__(self) -> None:
        parts = urlsplit(self.server)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
            raise UserError("--server takes an address such as https://example.org, with no password or query")
        if not 0 < self.requests_per_s < float("inf"):
            raise UserError("--rate must be above zero")
        if self.contact and not (self.contact.isascii() and self.contact.isprintable()):
            raise UserError("--contact takes an email address or a URL, in ASCII")
        self.check_permission(self.server)

    def check_permission(self, url: str) -> None:
        is_osm = f".{urlsplit(url).hostname}".rstrip(".").endswith(_OSM_DOMAINS)
        if is_osm and not (self.has_agreement and re.search(r"\S@\S|https?://\S", self.contact or "")):
            raise UserError(
                "OpenStreetMap asks bulk readers to get agreement first. Ask its system administrators, the Operations "
                "Working Group (https://operations.osmfoundation.org), then pass --contact EMAIL and --osm-agreed. "
                "The other way is the 2013 dump, which `worldtrace ingest` reads: "
                "https://planet.openstreetmap.org/gps/gpx-planet-2013-04-09.tar.xz"
            )


@dataclass(frozen=True)
class Reply:
    url: str
    status: int
    headers: CaseInsensitiveDict[str]
    body: bytes

    @property
    def location(self) -> str | None:
        is_redirect = self.status in (301, 302, 303, 307, 308) and "Location" in self.headers
        return urljoin(self.url, self.headers["Location"]) if is_redirect else None

    @property
    def may_be_cut(self) -> bool:
        """With no stated length, a dropped connection looks like the end of the body."""
        return "Content-Length" not in self.headers and "Transfer-Encoding" not in self.headers


FaultFinder = Callable[[Reply], str | None]


class Client:
    """A block or a `Retry-After` is noted in the landing area, so that it binds the next run too."""

    def __init__(self, access: Access, landing: Landing, token: str = "") -> None:
        self._access, self._landing, self._token = access, landing, token.strip()
        if not re.fullmatch(r"[!-~]*", self._token):
            raise UserError("OSM_TOKEN holds spaces or characters that no token has")
        parts = urlsplit(access.server)
        if self._token and parts.scheme == "http" and parts.hostname not in ("127.0.0.1", "::1", "localhost"):
            raise UserError("OSM_TOKEN would travel unencrypted: give --server an https address")
        if block := landing.recall("block", None):
            raise UserError(_block_message(block))
        self._session = requests.Session()
        self._session.auth = self._authorize  # also keeps requests from sending what is in ~/.netrc
        contact = f" ({access.contact})" if access.contact else ""
        self._session.headers["User-Agent"] = f"WorldTrace/{version('worldtrace')}{contact}"
        self._session.headers["Accept-Language"] = "en"
        self._interval_s = 1 / access.requests_per_s
        self._next_request_at = 0.0
        self._pause(max(self._interval_s, landing.recall("not-before", 0) - time.time()))

    @property
    def has_token(self) -> bool:
        return bool(self._token)

    def get(self, path: str, find_fault: FaultFinder = lambda reply: None) -> Reply:
        """The reply at the end of any redirects. A 200 in which `find_fault` finds one is asked for again."""
        url = self._access.server + path
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._get_with_retries(url, find_fault)
            if reply.location is None:
                return reply
            url = reply.location
        raise FetchError(f"{path} redirects more than {MAX_REDIRECTS} times")

    def _get_with_retries(self, url: str, find_fault: FaultFinder) -> Reply:
        self._access.check_permission(url)
        for attempt in range(1, MAX_ATTEMPTS + 1):
            self._wait_for_turn()
            try:
                reply = self._request(url)
            except FetchError:
                raise
            except (requests.RequestException, ValueError) as error:  # the latter for a garbled Location
                status, fault = 0, f"the connection failed ({type(error).__name__})"
            else:
                self._stop_if_refused(reply)
                found = find_fault(reply) if reply.status == 200 else _passing_fault(reply)
                if found is None:
                    return reply
                status, fault = reply.status, found
                if wait_s := _retry_after_s(reply):
                    self._landing.remember("not-before", time.time() + wait_s)
                    self._pause(wait_s)
            self._pause(min(MAX_BACKOFF_S, self._interval_s * 2**attempt * random.uniform(1, 1.25)))
        if status in _THROTTLED:
            raise UserError(
                f"the server still answers {status} after {MAX_ATTEMPTS} tries: run later, at a lower --rate"
            )
        raise FetchError(f"{url.partition('?')[0]}: {fault}, {MAX_ATTEMPTS} times")

    def _wait_for_turn(self) -> None:
        wait_s = self._next_request_at - time.monotonic()
        if wait_s > max(MAX_PAUSE_S, self._interval_s):
            raise UserError(f"the server asked for a pause: run again in {wait_s / 60:.0f} minutes")
        if wait_s > max(10, self._interval_s):
            print(f"Backing off for {wait_s:.0f} s", file=sys.stderr)
        time.sleep(max(0, wait_s))

    def _request(self, url: str) -> Reply:
        try:
            response = self._session.get(url, allow_redirects=False, stream=True, timeout=TIMEOUT_S)
        finally:
            self._pause(self._interval_s)  # counted from the answer, so the rate holds by the server's clock too
        with response:
            body = bytearray()
            for chunk in response.iter_content(1 << 16):
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise FetchError(f"{url.partition('?')[0]} is larger than {MAX_BODY_BYTES >> 20} MB")
        return Reply(url, response.status_code, response.headers, bytes(body))

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token and self._is_api(request.url or ""):
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _is_api(self, url: str) -> bool:
        return url.startswith(f"{self._access.server}/api/")

    def _stop_if_refused(self, reply: Reply) -> None:
        if reply.status == 401:
            raise UserError("the server refused the token (401): set OSM_TOKEN to one with the read_gpx scope")
        is_hidden_trace = self._is_api(reply.url) and not reply.body.strip() and "Error" not in reply.headers
        is_from_storage = urlsplit(reply.url).netloc != urlsplit(self._access.server).netloc
        if reply.status == 403 and not is_hidden_trace and not is_from_storage:
            reason = reply.headers.get("Error", "Forbidden")
            reason = reason.replace(self._token, "[token]") if self._token else reason
            block = f"403 {reason[:200]!r} on {datetime.now(UTC):%Y-%m-%d}"
            self._landing.remember("block", block)
            raise UserError(_block_message(block))

    def _pause(self, seconds: float) -> None:
        self._next_request_at = max(self._next_request_at, time.monotonic() + seconds)


def _block_message(block: str) -> str:
    return (
        f"the server has blocked this crawler ({block}). Do not change address or agent: "
        "settle it with the server's administrators, then run once with --block-lifted"
    )


def _passing_fault(reply: Reply) -> str | None:
    if reply.status >= 500 or reply.status in (408, 429):
        return f"status {reply.status}"
    if urlsplit(reply.location or "").path == "/offline":
        return "the site is down for maintenance"
    return None


def _retry_after_s(reply: Reply) -> float:
    """Seconds, or a date, which is read against the server's own clock."""
    value = reply.headers.get("Retry-After", "")
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, TypeError):
        now = parsedate_to_datetime(reply.headers["Date"]) if "Date" in reply.headers else datetime.now(UTC)
        return max(0, (parsedate_to_datetime(value) - now).total_seconds())
    return 0
