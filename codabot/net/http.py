"""JSON over HTTP, for forges and trackers. It never retries or sleeps: the caller's next round does that."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import httpx

from codabot.net.errors import ApiUnavailable

TIMEOUT = httpx.Timeout(20, connect=5)
USUAL_WAIT = 60
LONGEST_WAIT = 3600
QUOTAS = {"x-ratelimit": 1, "x-ratelimit-requests": 1000, "x-ratelimit-complexity": 1000}
"""The headers that describe a quota (GitHub's, then Linear's two), and their clock's ticks per second."""

# Each sync has a client of its own, and loading these is most of what one costs.
_trusted_certificates = cache(httpx.create_ssl_context)


class HttpClient:
    """Turns an outage or a rate limit into ApiUnavailable. Any other status is the caller's to interpret.

    `setting` names where the user gives the service's address. Redirects are not followed, so a token goes
    only to that address.
    """

    def __init__(self, name: str, setting: str, headers: Mapping[str, str]) -> None:
        self.name = name
        self._setting = setting
        self._client = httpx.Client(
            headers={"Accept": "application/json", "User-Agent": "codabot", **headers},
            timeout=TIMEOUT,
            verify=_trusted_certificates(),
        )

    def request(
        self, method: str, url: httpx.URL, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> httpx.Response:
        try:
            response = self._client.request(method, url, json=body, headers=headers)
        except httpx.HTTPError as error:
            raise ApiUnavailable(f"{self.name} did not answer ({type(error).__name__}).") from None
        if response.status_code == 429:
            raise self.rate_limited(response)
        if response.status_code >= 500:
            wait = _wait(response) if "retry-after" in response.headers else None
            raise ApiUnavailable(f"{self.name} has a server error (HTTP {response.status_code}).", wait=wait)
        return response

    def send(self, method: str, url: str, body: Any = None, **query: str | int) -> httpx.Response:
        """A request to an API that never redirects."""
        response = self.request(method, httpx.URL(url, params=query), body)
        if response.is_redirect:
            raise self.strange_answer()
        return response

    def stream(self, url: str, headers: Mapping[str, str]) -> AbstractContextManager[httpx.Response]:
        return self._client.stream("GET", url, headers=headers)

    def rate_limited(self, response: httpx.Response) -> ApiUnavailable:
        wait = _wait(response)
        until = time.strftime("%H:%M:%S", time.localtime(time.time() + wait.total_seconds()))
        return ApiUnavailable(f"{self.name}'s rate limit is used up.", f"Try again after {until}.", wait)

    def strange_answer(self) -> ApiUnavailable:
        return ApiUnavailable(
            f"The answer does not look like {self.name}'s API.",
            f"Check the address under `{self._setting}` in your own config.yaml, and any proxy in between.",
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Use around code that parses an answer, so that a sign-in page or a proxy's reply is an outage."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self.strange_answer() from error

    def close(self) -> None:
        self._client.close()


def _wait(response: httpx.Response) -> timedelta:
    """The longest wait that the response asks for, by `Retry-After` or by a used-up quota's reset time."""
    headers = response.headers
    waits = [int(headers["retry-after"])] if headers.get("retry-after", "").isdecimal() else []
    for quota, ticks in QUOTAS.items():
        reset = headers.get(f"{quota}-reset", "")
        if reset.isdecimal() and headers.get(f"{quota}-remaining") == "0":
            waits.append(math.ceil(int(reset) / ticks - time.time()))
    return timedelta(seconds=min(max(*waits, 1) if waits else USUAL_WAIT, LONGEST_WAIT))
