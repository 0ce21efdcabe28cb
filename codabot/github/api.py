"""GitHub's REST API: paging, ETags and rate limits. It never retries or sleeps; the next poll does that."""

import contextlib
import shutil
import subprocess
import time
from collections.abc import Iterator
from typing import Any

import httpx

from codabot.config import paths, secrets
from codabot.github.remote import git_host
from codabot.tasks.basics import Json
from codabot.tasks.errors import CodaError

TIMEOUT = httpx.Timeout(20, connect=5)
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
USUAL_WAIT, LONGEST_WAIT = 60, 3600
MOST_PAGES = 20
MOST_REDIRECTS = 3
LOG_TAIL_BYTES = 1 << 20
LONGEST_LOG_SECONDS = 30


class Unavailable(CodaError):
    """Nothing is wrong with the request, and it is worth making again."""


class Refused(CodaError):
    def __init__(self, status: int, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.status = status


def find_token(api_url: str) -> str:
    if token := secrets.load().get("GITHUB_TOKEN", "").strip():
        return token
    host = git_host(api_url)
    if gh := shutil.which("gh"):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            token = subprocess.check_output(
                [gh, "auth", "token", "--hostname", host],
                env=secrets.child_environment(),
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                text=True,
                timeout=20,
            ).strip()
    if not token:
        fix = f"Put GITHUB_TOKEN in {paths.env_file()}, or run `gh auth login`."
        raise Refused(401, f"There is no token for {host}.", fix)
    secrets.remember([token])
    return token


class Api:
    def __init__(self, url: str) -> None:
        self.url = url
        self._client = httpx.Client(headers={"User-Agent": "codabot"}, timeout=TIMEOUT)
        self._token = ""
        self._limited_until = 0.0
        self._recent: dict[str, httpx.Response] = {}
        self._older: dict[str, httpx.Response] = {}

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

    def send(self, method: str, path: str, body: Json) -> Any:
        return self._call(method, self._address(path), body).json()

    def download(self, path: str) -> str:
        """The end of a file that the API redirects to. Its host is another, and gets no token."""
        url = self._request("GET", self._address(path)).headers.get("location", "")
        end, deadline = b"", time.monotonic() + LONGEST_LOG_SECONDS
        if url.startswith(("https://", f"{httpx.URL(self.url).scheme}://")):
            with contextlib.suppress(httpx.HTTPError), self._client.stream("GET", url) as response:
                for chunk in response.raise_for_status().iter_bytes(1 << 18):
                    end = (end + chunk)[-LOG_TAIL_BYTES:]
                    if time.monotonic() > deadline:
                        break
        return end.decode("utf-8-sig", errors="replace")

    def age_cache(self) -> None:
        """Forget the answers that nothing has asked for since the last call."""
        self._recent, self._older = {}, self._recent

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Around code that picks answers apart: a sign-in page or a proxy's reply is an outage."""
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            raise self._strange() from error

    def close(self) -> None:
        self._client.close()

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
        for _ in range(MOST_REDIRECTS):  # a renamed repo
            response = self._request(method, url, body, etag)
            if not response.has_redirect_location:
                return response
            url = str(response.url.join(response.headers["location"]))
        raise self._strange()

    def _request(self, method: str, url: str, body: Json | None = None, etag: str = "") -> httpx.Response:
        if not url.startswith(f"{self.url}/"):  # links and redirects can't take the token elsewhere
            raise self._strange()
        if time.time() < self._limited_until:
            raise self._rate_limited()
        self._token = self._token or find_token(self.url)
        headers = HEADERS | {"Authorization": f"Bearer {self._token}"}
        headers |= {"If-None-Match": etag} if etag else {}
        try:
            response = self._client.request(method, url, json=body, headers=headers)
        except httpx.HTTPError as error:
            raise Unavailable(f"GitHub did not answer ({type(error).__name__}).") from None
        if response.is_error:
            raise self._failure(response)
        return response

    def _failure(self, response: httpx.Response) -> CodaError:
        status, headers, said = response.status_code, response.headers, _message(response)
        if status >= 500:
            return Unavailable(f"GitHub is in trouble (HTTP {status}).")
        if status == 429 or (status == 403 and ("retry-after" in headers or "rate limit" in said.lower())):
            wait, reset = float(USUAL_WAIT), headers.get("x-ratelimit-reset", "")
            if headers.get("retry-after", "").isdecimal():
                wait = int(headers["retry-after"])
            elif headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
                wait = int(reset) - time.time()
            self._limited_until = time.time() + min(max(wait, 1), LONGEST_WAIT)
            return self._rate_limited()
        self._token = ""  # the user may replace it
        fixes = {401: "Renew GITHUB_TOKEN, or run `gh auth login`.", 422: "Put that right on GitHub."}
        fix = fixes.get(status, "See that the token may read this repo and write its pull requests.")
        return Refused(status, f"GitHub refused (HTTP {status}): {said.rstrip('.')}.", fix)

    def _rate_limited(self) -> Unavailable:
        until = time.strftime("%H:%M", time.localtime(self._limited_until))
        return Unavailable(f"GitHub's rate limit is used up until {until}.")

    def _strange(self) -> Unavailable:
        return Unavailable("The answer does not look like GitHub's API.", "Check `github.api_url`.")


def _message(response: httpx.Response) -> str:
    try:
        said = response.json()
        details = [
            error
            if isinstance(error, str)
            else error.get("message") or f"{error['field']} is {error['code']}"
            for error in said.get("errors", [])
        ]
        return ": ".join([said["message"], *details])[:300]
    except (ValueError, LookupError, TypeError, AttributeError):
        return response.reason_phrase
