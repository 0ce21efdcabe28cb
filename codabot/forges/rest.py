"""A forge's REST API: paging by `Link`, ETags, redirects for a renamed repo, and rate limits."""

import contextlib
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from codabot.config import ansi
from codabot.net.errors import ApiError, ApiRefused, ApiUnavailable
from codabot.net.http import HttpClient
from codabot.tasks.basics import Json

MOST_PAGES = 20
MOST_REDIRECTS = 3
LOG_TAIL_BYTES = 1 << 20
LONGEST_LOG_SECONDS = 30
REFUSALS_KEPT_SECONDS = 3600
_LOG_NOISE = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z |" + ansi.SEQUENCE + r"|\r", re.MULTILINE)


def plain_log(log: str) -> str:
    """An Actions job's log without its times and colours, and without the clean-up after its last error."""
    log = _LOG_NOISE.sub("", log)
    errors = list(re.finditer(r"^(##\[error\]|::error\b).*", log, re.MULTILINE))
    return log[: errors[-1].end()] if errors else log


class RestApi(HttpClient, ABC):
    """The token is sent only to addresses under `url`, wherever a link or a redirect points."""

    def __init__(self, name: str, setting: str, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(name, setting, headers)
        self.url = url
        self._token = ""
        self._token_in_doubt = True
        self._refusals: dict[str, tuple[ApiRefused, float]] = {}
        self._remembers_refusals = False
        self._limit: ApiUnavailable | None = None
        self._limited_until = 0.0
        self._recent: dict[str, httpx.Response] = {}
        self._older: dict[str, httpx.Response] = {}

    @abstractmethod
    def find_token(self) -> str:
        """Raises ApiRefused if the user has none."""

    @abstractmethod
    def failure(self, response: httpx.Response) -> ApiError:
        """The error for a 4xx response."""

    def get(self, path: str, **query: str) -> Any:
        return self._get(self._address(path, **query)).json()

    def paged(self, path: str, key: str | None = None, **query: str) -> Iterator[Json]:
        """The items of every page. `key` names the list, where a page is an object with a count.

        A full page keeps its ETag when the list grows past it, and so its old `Link`. So the page after
        one that may be full is asked for too.
        """
        url, previous = self._address(path, per_page="100", **query), None
        for number in range(1, MOST_PAGES + 1):
            page = self._get(url)
            if (items := page.json()[key] if key else page.json()) == previous:
                return
            yield from items
            if not (url := page.links.get("next", {}).get("url", "")):
                if key or len(items) < max(len(previous or ()), 2):
                    return
                url = self._address(path, per_page="100", **query, page=str(number + 1))
            previous = items

    def write(self, method: str, path: str, body: Json) -> Any:
        response = self._call(method, self._address(path), body)
        return response.json() if response.content else None

    @contextlib.contextmanager
    def remembering_refusals(self) -> Iterator[None]:
        """For reads that are polled. A refusal has no ETag, so asking again would use up the rate limit."""
        self._remembers_refusals = True
        try:
            yield
        finally:
            self._remembers_refusals = False

    def tail(self, path: str) -> str:
        """The end of a file that the API serves itself."""
        return self._tail(self._address(path), self._credentials())

    def download(self, path: str) -> str:
        """The end of a file that the API redirects to. The file's host gets no token."""
        url = self._authorized("GET", self._address(path)).headers.get("location", "")
        is_safe = url.startswith(("https://", f"{httpx.URL(self.url).scheme}://"))
        return self._tail(url, {}) if is_safe else ""

    def _tail(self, url: str, headers: Mapping[str, str]) -> str:
        end, deadline = b"", time.monotonic() + LONGEST_LOG_SECONDS
        with contextlib.suppress(httpx.HTTPError), self.stream(url, headers) as response:
            for chunk in response.raise_for_status().iter_bytes(1 << 18):
                end = (end + chunk)[-LOG_TAIL_BYTES:]
                if time.monotonic() > deadline:
                    break
        return end.decode("utf-8-sig", errors="replace")

    def age_cache(self) -> None:
        """Forget the answers that nothing has asked for since the last call."""
        self._recent, self._older = {}, self._recent
        self._refusals = {url: kept for url, kept in self._refusals.items() if kept[1] > time.monotonic()}

    def _address(self, path: str, **query: str) -> str:
        return str(httpx.URL(f"{self.url}/{path}", params=query or None))

    def _get(self, url: str) -> httpx.Response:
        known = self._recent.get(url) or self._older.get(url)
        refusal, until = self._refusals.get(url, (None, 0.0))
        if refusal and self._remembers_refusals and time.monotonic() < until:
            raise ApiRefused(refusal.cause, refusal.fix, refusal.status)
        try:
            response = self._call("GET", url, etag=known.headers["etag"] if known else "")
        except ApiRefused as error:
            if self._remembers_refusals and error.status in (403, 404):
                self._refusals[url] = error, time.monotonic() + REFUSALS_KEPT_SECONDS
            raise
        if known and response.status_code == 304:
            response = known
        if "etag" in response.headers:
            self._recent[url] = response
        return response

    def _call(self, method: str, url: str, body: Json | None = None, etag: str = "") -> httpx.Response:
        for _ in range(MOST_REDIRECTS):
            response = self._authorized(method, url, body, etag)
            if not response.has_redirect_location:
                return response
            url = str(response.url.join(response.headers["location"]))
        raise self.strange_answer()

    def _is_own(self, url: str) -> bool:
        return url.startswith(f"{self.url}/")

    def _credentials(self) -> dict[str, str]:
        if self._token_in_doubt:
            if not (token := self.find_token()).isascii() or not token.isprintable():
                fix = "Copy it again, with nothing around it."
                raise ApiRefused(f"The token for {self.name} has a character that no token has.", fix, 401)
            if token != self._token:
                self._refusals = {}
            self._token, self._token_in_doubt = token, False
        return {"Authorization": f"Bearer {self._token}"}

    def _authorized(self, method: str, url: str, body: Json | None = None, etag: str = "") -> httpx.Response:
        if not self._is_own(url):
            raise self.strange_answer()
        if self._limit and time.time() < self._limited_until:
            raise ApiUnavailable(self._limit.cause, self._limit.fix)
        headers = self._credentials()
        if etag:
            headers["If-None-Match"] = etag
        try:
            response = self.request(method, httpx.URL(url), body, headers)
            if response.is_error:
                self._token_in_doubt = True  # the user may replace it
                raise self.failure(response)
        except ApiUnavailable as error:
            self._keep_to(error)
            raise
        return response

    def _keep_to(self, limit: ApiUnavailable) -> None:
        if limit.wait:
            self._limit, self._limited_until = limit, time.time() + limit.wait.total_seconds()
