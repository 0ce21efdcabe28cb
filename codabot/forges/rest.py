"""A forge's REST API: paging by `Link`, ETags, redirects for a renamed repo, and rate limits."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from codabot.net.errors import ApiError, ApiUnavailable
from codabot.net.http import HttpClient
from codabot.tasks.basics import Json

MOST_PAGES = 20
MOST_REDIRECTS = 3
LOG_TAIL_BYTES = 1 << 20
LONGEST_LOG_SECONDS = 30


class RestApi(HttpClient, ABC):
    """The token is sent only to addresses under `url`, wherever a link or a redirect points."""

    def __init__(self, name: str, setting: str, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(name, setting, headers)
        self.url = url
        self._token = ""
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
        """The items of every page. `key` names the list, where a page is an object."""
        url = self._address(path, per_page="100", **query)
        for _ in range(MOST_PAGES):
            page = self._get(url)
            yield from page.json()[key] if key else page.json()
            if not (url := page.links.get("next", {}).get("url", "")):
                return

    def write(self, method: str, path: str, body: Json) -> Any:
        return self._call(method, self._address(path), body).json()

    def download(self, path: str) -> str:
        """The end of a file that the API redirects to. The file's host gets no token."""
        url = self._authorized("GET", self._address(path)).headers.get("location", "")
        end, deadline = b"", time.monotonic() + LONGEST_LOG_SECONDS
        if url.startswith(("https://", f"{httpx.URL(self.url).scheme}://")):
            with contextlib.suppress(httpx.HTTPError), self.stream(url) as response:
                for chunk in response.raise_for_status().iter_bytes(1 << 18):
                    end = (end + chunk)[-LOG_TAIL_BYTES:]
                    if time.monotonic() > deadline:
                        break
        return end.decode("utf-8-sig", errors="replace")

    def age_cache(self) -> None:
        """Forget the answers that nothing has asked for since the last call."""
        self._recent, self._older = {}, self._recent

    def _address(self, path: str, **query: str) -> str:
        return str(httpx.URL(f"{self.url}/{path}", params=query or None))

    def _get(self, url: str) -> httpx.Response:
        known = self._recent.get(url) or self._older.get(url)
        response = self._call("GET", url, etag=known.headers["etag"] if known else "")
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

    def _authorized(self, method: str, url: str, body: Json | None = None, etag: str = "") -> httpx.Response:
        if not url.startswith(f"{self.url}/"):
            raise self.strange_answer()
        if self._limit and time.time() < self._limited_until:
            raise ApiUnavailable(self._limit.cause, self._limit.fix)
        self._token = self._token or self.find_token()
        headers = {"Authorization": f"Bearer {self._token}"}
        if etag:
            headers["If-None-Match"] = etag
        try:
            response = self.request(method, httpx.URL(url), body, headers)
            if response.is_error:
                self._token = ""  # the user may replace it
                raise self.failure(response)
        except ApiUnavailable as error:
            if error.wait:
                self._limit, self._limited_until = error, time.time() + error.wait.total_seconds()
            raise
        return response
